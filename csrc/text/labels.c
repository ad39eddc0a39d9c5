#define _GNU_SOURCE
#include "labels.h"

#include <string.h>

static bool continues_character(char byte) {
    return (byte & 0xC0) == 0x80;
}

struct key label_cut(struct key value) {
    if (value.length <= LONGEST_LABEL_VALUE) return value;
    value.length = LONGEST_LABEL_VALUE;
    while (value.length && continues_character(value.name[value.length])) value.length--;
    return value;
}

bool label_append(struct buffer *labels, struct key name, struct key value) {
    char *out = buffer_reserve(labels, name.length + 2 * value.length + strlen(",=\"\"}"));
    if (!out) return false;
    *out++ = ',';
    out = mempcpy(mempcpy(out, name.name, name.length), "=\"", 2);
    for (const char *c = value.name; c < value.name + value.length; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n') *out++ = '\\';
        *out++ = *c == '\n' ? 'n' : *c;
    }
    *out++ = '"';
    labels->length = out - labels->bytes;
    return true;
}
