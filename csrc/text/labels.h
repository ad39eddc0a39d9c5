/* Labels as Prometheus's text format wants them. Values are valid UTF-8. */
#ifndef JOBMETER_LABELS_H
#define JOBMETER_LABELS_H

#include "buffer.h"
#include "parse.h"

enum { LONGEST_LABEL_VALUE = 256 };

/* As many whole characters as fit in LONGEST_LABEL_VALUE bytes. */
struct key label_cut(struct key value);

/* Appends ,name="value" with the value escaped, and leaves room for a closing brace.
 * False without memory. */
bool label_append(struct buffer *labels, struct key name, struct key value);

#endif
