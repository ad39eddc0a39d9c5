/* Meters as Prometheus text. */
#ifndef JOBMETER_RENDER_H
#define JOBMETER_RENDER_H

#include "label_set.h"
#include "text/buffer.h"

enum { LONGEST_NUMBER = 24 };

/* Writes `value` / 10^`decimals` exactly, and returns the end. */
char *render_number(char *out, uint64_t value, int decimals);

/* Appends a family, or nothing if it has no sample. False without memory. */
bool render_family(struct buffer *text, const struct plan *plan, const struct family *family,
                   const struct label_set *set);

#endif
