/* Decides which of a cgroup's files are worth reading now, and has them read. */
#ifndef JOBMETER_PACE_H
#define JOBMETER_PACE_H

#include "cgroup.h"

struct moment {
    uint64_t now;
    /* Rises whenever the kernel has killed for memory anywhere. 0 if that cannot be known. */
    uint64_t oom_generation;
};

/* Reads memory's usage, and CPU time if that is due in the tick of this number. Returns whether
 * it was. One job in each tick `is_priced`. */
bool pace_tick(struct reader *reader, struct meter *meter, uint64_t now, uint64_t tick,
               bool is_priced);

/* Whether the job may have had an OOM kill since its usage was `before`. */
bool pace_suspects_kill(const struct meter *meter, uint64_t before);

/* What follows a tick's own readings. */
void pace_after_tick(struct reader *reader, struct meter *meter, struct moment moment);

void pace_event(struct reader *reader, struct meter *meter, struct moment moment);

/* Everything that a page shows. `thorough` adds what seldom changes. */
void pace_read_all(struct reader *reader, struct meter *meter, struct moment moment, bool thorough);

#endif
