/* The search for a PBS job file's records. */
#include <assert.h>
#include <stdint.h>

#include "text/pbs_records.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *file = (const char *)data;
    ptrdiff_t first = pbs_first_record(file, size);
    if (first < 0) return 0;
    struct pbs_record record;
    size_t offset = first;
    for (; pbs_read_record(file, size, offset, &record); offset = record.next) {
        assert(record.next > offset && record.name > file + offset);
        assert(record.name + record.name_length <= record.resource);
        assert(record.resource + record.resource_length <= record.value);
        assert(record.value + record.value_length <= file + size);
    }
    assert(offset > (size_t)first);
    return 0;
}
