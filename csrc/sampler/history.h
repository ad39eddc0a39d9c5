/* The highest reading in each of the last steps of time. Callers number the steps. */
#ifndef JOBMETER_HISTORY_H
#define JOBMETER_HISTORY_H

#include "text/parse.h"

enum { STEPS_PER_WINDOW = 60, HISTORY_STEPS = 2 * STEPS_PER_WINDOW };

struct point {
    uint64_t cpu, memory;
};

struct history {
    uint64_t newest;
    struct point *points; /* HISTORY_STEPS of them */
};

static inline uint64_t higher(uint64_t one, uint64_t other) {
    return one + 1 > other + 1 ? one : other; /* ABSENT wraps to the lowest */
}

void history_clear(struct history *history, uint64_t step);

/* Makes `step` the newest, and empties the steps that this skips. */
void history_advance(struct history *history, uint64_t step);

/* Raises the newest `steps` steps to `point`. */
void history_note(struct history *history, struct point point, uint64_t steps);

/* `age` 0 is the newest step. */
struct point history_at(const struct history *history, size_t age);

struct point history_window_max(const struct history *history);

/* Both must be at the same step. */
void history_merge(struct history *history, const struct history *other);

#endif
