/* The meters that a family shows, each with its labels. A meter can be in any number of sets. */
#ifndef JOBMETER_LABEL_SET_H
#define JOBMETER_LABEL_SET_H

#include "meter.h"

struct membership {
    TAILQ_ENTRY(membership) link;
    struct label_set *set;
    const struct meter *meter;
    struct membership *next_of_meter;
    size_t length;
    char labels[]; /* rendered, without braces */
};

/* In the order of the meters' serial numbers, so that new labels do not move a line. */
TAILQ_HEAD(label_set, membership);

/* Puts the meter in the set, or changes its labels there. False without memory. */
bool label_set_put(struct label_set *set, struct meter *meter, struct key labels);

void label_set_remove(struct label_set *set, struct meter *meter);
void label_set_remove_from_all(struct meter *meter);

#endif
