/* Text that grows as it is written. Its owner frees `bytes`. */
#ifndef JOBMETER_BUFFER_H
#define JOBMETER_BUFFER_H

#include <stdlib.h>

enum { BUFFER_SLACK = 256 }; /* so that a short text takes one allocation */

struct buffer {
    char *bytes;
    size_t length, room;
};

/* Where to write up to `length` more bytes, or NULL without memory. */
static inline char *buffer_reserve(struct buffer *buffer, size_t length) {
    if (buffer->room - buffer->length < length) {
        size_t room = buffer->room + buffer->room / 2 + length + BUFFER_SLACK;
        char *bytes = realloc(buffer->bytes, room);
        if (!bytes) return NULL;
        buffer->bytes = bytes;
        buffer->room = room;
    }
    return buffer->bytes + buffer->length;
}

#endif
