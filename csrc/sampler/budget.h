/* Fits the sampler's reads to a share of one core, by what each kind of read is found to cost.
 * Nothing here reads a clock. Times are nanoseconds. */
#ifndef JOBMETER_BUDGET_H
#define JOBMETER_BUDGET_H

#include "plan.h"

/* The reads whose price grows with the node's CPUs. They are slowed before memory's usage is. */
enum dear_read {
    CPU_READ,
    SPIKE_LOOK, /* memory.stat, where usage may hide a spike */
    VMSTAT_READ,
    DEAR_READS,
};

enum { SPENDING_MARKS = 13 };

struct priced_reads {
    double price;   /* of one */
    double wanted;  /* in a tick, if none were slowed */
    unsigned made;  /* since the last fit */
    unsigned every; /* one in so many is made */
};

struct budget {
    struct priced_reads reads[DEAR_READS];
    double tick_cost; /* without those */
    uint64_t interval;
    unsigned ticks; /* since the last fit */
    bool is_tight;  /* only then are prices taken */
    bool is_spent;  /* the whole process needs more, though the dear reads are at their least */

    /* The CPU time of the process's other threads, at moments some seconds apart. */
    struct {
        uint64_t at, spent;
    } marks[SPENDING_MARKS];
    size_t mark_count;
    double others; /* the share of a core that they have lately taken */
};

/* As for a sampler with no job. */
void budget_reset(struct budget *budget, const struct plan *plan);

void budget_note_price(struct budget *budget, enum dear_read kind, uint64_t cost);

bool budget_wants_mark(const struct budget *budget, uint64_t now);
void budget_mark(struct budget *budget, const struct plan *plan, uint64_t now,
                 uint64_t spent_by_others);

/* Returns whether a fit is due. With room to spare it is not each time: it costs a system call. */
bool budget_count_tick(struct budget *budget);

/* Given all the sampler's CPU time since the last fit, and the share of a core that the collectors
 * leave it. Returns the share that it would take if nothing were slowed. */
double budget_fit(struct budget *budget, const struct plan *plan, uint64_t cost, double share);

#endif
