#define _GNU_SOURCE
#include "pbs_records.h"

#include <stdint.h>
#include <string.h>

enum {
    END_MARKER = -711,
    STRINGS_OFFSET = 24, /* four lengths, flags and a reference count */
    LONGEST_HEADER = 16384,
    LONGEST_NAME = 256,
    LONGEST_PADDING = 256,
    MOST_STEPS = 1 << 20, /* for the whole search, so that no file makes it quadratic */
};

static bool is_end_marker(const char *file, size_t size, size_t offset) {
    int32_t total;
    if (offset > size || size - offset < sizeof total) return false;
    memcpy(&total, file + offset, sizeof total);
    return total == END_MARKER;
}

static bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

bool pbs_read_record(const char *file, size_t size, size_t offset, struct pbs_record *record) {
    struct {
        int32_t total, name, resource, value;
    } lengths;
    if (offset > size || size - offset < STRINGS_OFFSET) return false;
    memcpy(&lengths, file + offset, sizeof lengths);
    if (lengths.name < 2 || lengths.name > LONGEST_NAME || lengths.resource < 0 ||
        lengths.value < 0)
        return false;
    int64_t used = (int64_t)STRINGS_OFFSET + lengths.name + lengths.resource + lengths.value;
    if (lengths.total < used || lengths.total - used > LONGEST_PADDING ||
        (uint64_t)used > size - offset)
        return false;

    record->name = file + offset + STRINGS_OFFSET;
    record->resource = record->name + lengths.name;
    record->value = record->resource + lengths.resource;
    record->name_length = strnlen(record->name, lengths.name);
    record->resource_length = strnlen(record->resource, lengths.resource);
    record->value_length = strnlen(record->value, lengths.value);
    record->next = offset + lengths.total;
    return is_letter(record->name[0]);
}

ptrdiff_t pbs_first_record(const char *file, size_t size) {
    size_t steps = 0;
    for (size_t start = 0; start < size && start < LONGEST_HEADER; start += 4) {
        struct pbs_record record;
        size_t offset = start;
        for (; pbs_read_record(file, size, offset, &record); offset = record.next) {
            if (++steps > MOST_STEPS) return -1;
        }
        if (offset > start && is_end_marker(file, size, offset)) return start;
    }
    return -1;
}
