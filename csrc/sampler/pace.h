/* Decides which of a cgroup's files are worth reading now, and has them read. */
#ifndef JOBMETER_PACE_H
#define JOBMETER_PACE_H

#include "cgroup.h"

struct moment {
    uint64_t now;
    /* Rises whenever the kernel has killed for memory anywhere. 0 if that cannot be known. */
    uint64_t oom_generation;
};

/* What follows a tick's own two readings. */
void pace_after_tick(struct reader *reader, struct meter *meter, struct moment moment,
                     bool used_cpu);

void pace_event(struct reader *reader, struct meter *meter, struct moment moment);

/* Everything that a page shows. `thorough` adds what seldom changes. */
void pace_read_all(struct reader *reader, struct meter *meter, struct moment moment, bool thorough);

#endif
