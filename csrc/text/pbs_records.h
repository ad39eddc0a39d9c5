/* The attribute records of a PBS job file (.JB), found by their structure: the sizes of the file's
 * header and of a record's differ between releases and vendors. */
#ifndef JOBMETER_PBS_RECORDS_H
#define JOBMETER_PBS_RECORDS_H

#include <stdbool.h>
#include <stddef.h>

/* Each string is cut at its first NUL, and is not terminated. */
struct pbs_record {
    const char *name, *resource, *value;
    size_t name_length, resource_length, value_length;
    size_t next;
};

/* The offset of the first chain of records that reaches the end marker, or -1. */
ptrdiff_t pbs_first_record(const char *file, size_t size);

/* False at the end marker, and wherever there is no record. */
bool pbs_read_record(const char *file, size_t size, size_t offset, struct pbs_record *record);

#endif
