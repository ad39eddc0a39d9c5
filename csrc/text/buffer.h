/* Text that grows as it is written. Its owner frees `bytes`, unless they are still `borrowed`. */
#ifndef JOBMETER_BUFFER_H
#define JOBMETER_BUFFER_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_SLACK = 256 }; /* so that a short text takes one allocation */

struct buffer {
    char *bytes;
    size_t length, room;
    bool borrowed; /* to grow, the text must move out */
};

/* Where to write up to `length` more bytes, or NULL without memory. */
static inline char *buffer_reserve(struct buffer *buffer, size_t length) {
    if (buffer->room - buffer->length < length) {
        size_t room = buffer->room + buffer->room / 2 + length + BUFFER_SLACK;
        char *bytes = realloc(buffer->borrowed ? NULL : buffer->bytes, room);
        if (!bytes) return NULL;
        if (buffer->borrowed) memcpy(bytes, buffer->bytes, buffer->length);
        buffer->borrowed = false;
        buffer->bytes = bytes;
        buffer->room = room;
    }
    return buffer->bytes + buffer->length;
}

#endif
