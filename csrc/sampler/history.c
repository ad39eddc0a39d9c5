#include "history.h"

static const struct point EMPTY = {ABSENT, ABSENT};

static void raise_to(struct point *point, struct point other) {
    point->cpu = higher(point->cpu, other.cpu);
    point->memory = higher(point->memory, other.memory);
}

static size_t position(const struct history *history, size_t age) {
    return (history->newest + HISTORY_STEPS - age) % HISTORY_STEPS;
}

void history_clear(struct history *history, uint64_t step) {
    history->newest = step;
    for (size_t i = 0; i < HISTORY_STEPS; i++) history->points[i] = EMPTY;
}

void history_advance(struct history *history, uint64_t step) {
    if (step >= history->newest + HISTORY_STEPS) history_clear(history, step);
    while (history->newest < step) history->points[++history->newest % HISTORY_STEPS] = EMPTY;
}

void history_note(struct history *history, struct point point, uint64_t steps) {
    for (size_t age = 0; age < steps && age < HISTORY_STEPS; age++)
        raise_to(&history->points[position(history, age)], point);
}

struct point history_at(const struct history *history, size_t age) {
    return history->points[position(history, age)];
}

struct point history_window_max(const struct history *history) {
    struct point highest = EMPTY;
    /* The newest step has only begun, so a whole window takes one more. */
    for (size_t age = 0; age <= STEPS_PER_WINDOW; age++)
        raise_to(&highest, history_at(history, age));
    return highest;
}

void history_merge(struct history *history, const struct history *other) {
    for (size_t i = 0; i < HISTORY_STEPS; i++) raise_to(&history->points[i], other->points[i]);
}
