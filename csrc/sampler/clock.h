#ifndef JOBMETER_CLOCK_H
#define JOBMETER_CLOCK_H

#include <time.h>

#include "plan.h"

static inline uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline uint64_t thread_cpu_time(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

#endif
