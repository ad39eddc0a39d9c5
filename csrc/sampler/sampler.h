/* All meters of a node, and the thread that samples them.
 * Callers hold the lock for every use of a meter, and for the functions marked "Locked". */
#ifndef JOBMETER_SAMPLER_H
#define JOBMETER_SAMPLER_H

#include <pthread.h>
#include <stdatomic.h>

#include "pace.h"
#include "render.h"

struct sampler {
    const struct plan *plan;
    pthread_mutex_t lock;
    struct meters meters; /* without the light ones, which only their label sets know */
    struct label_set *label_sets;
    uint64_t meters_added;
    int changes; /* an eventfd, readable once some meter has `changed` or `has_risen` */
    bool changes_signalled, some_has_risen;
    uint64_t fake_now; /* 0 for the real clock */

    int vmstat;
    size_t vmstat_needed; /* bytes, to reach its count of OOM kills */
    uint64_t oom_kills, oom_generation;
    bool oom_kills_just_rose;
    size_t priced_job; /* whose read of CPU time is timed, among those that a tick reads */

    pthread_t thread;
    bool started, stopping, asleep;
    int wake;
    uint64_t fitted_cpu_time; /* the thread's, when it was last fitted to the budget */
    _Atomic uint64_t ticks, pauses, interval, cpu_interval, busy_since;
    _Atomic double budget, demand; /* shares of one core */
    _Atomic bool is_budget_spent;

    struct reader reader;
};

/* NULL, with errno set, on failure. */
struct sampler *sampler_new(const struct plan *plan);
/* Light meters must have been removed. */
void sampler_free(struct sampler *sampler);

/* Returns an errno, or 0. With an interval of zero there is no thread. */
int sampler_start(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);

void sampler_lock(struct sampler *sampler);
void sampler_unlock(struct sampler *sampler);

uint64_t sampler_now(const struct sampler *sampler);
uint64_t sampler_ticks(const struct sampler *sampler);
uint64_t sampler_interval(const struct sampler *sampler);
uint64_t sampler_cpu_interval(const struct sampler *sampler);
/* How often a tick came seconds late, and how often descriptors ran short. */
uint64_t sampler_pauses(const struct sampler *sampler);
uint64_t sampler_shortages(const struct sampler *sampler);
/* For how long the present tick has been running. */
uint64_t sampler_stalled_for(const struct sampler *sampler);
/* The share of one core that ticks would cost at the plan's interval, and the share they may. */
double sampler_demand(const struct sampler *sampler);
void sampler_set_budget(struct sampler *sampler, double share);
/* As `is_spent` in budget.h. */
bool sampler_is_budget_spent(const struct sampler *sampler);

/* Locked. */
struct meter *sampler_add(struct sampler *sampler, uint64_t token, bool history);
void sampler_remove(struct sampler *sampler, struct meter *meter);
/* Locked. Starts or ends the ticks of a meter that has a cgroup. */
void sampler_set_pace(struct sampler *sampler, struct meter *meter, bool dormant, bool is_new);
/* Locked. Reads everything of one meter. */
void sampler_refresh(struct sampler *sampler, struct meter *meter);
/* Locked. What the thread does in each interval. Returns how many meters it read. */
size_t sampler_tick(struct sampler *sampler);
/* Locked. Reads every cgroup, for a page. */
void sampler_read(struct sampler *sampler);
/* Locked. Appends the page, with the window maxima of this moment. False without memory. */
bool sampler_render(struct sampler *sampler, struct buffer *page);
/* Locked. Gives the tokens of up to `room` meters that have changed, and returns how many. */
size_t sampler_take_changed(struct sampler *sampler, uint64_t *tokens, size_t room);
/* Locked. The same with the serials of those that have risen. Call it after that one. */
size_t sampler_take_risen(struct sampler *sampler, uint64_t *serials, size_t room);
/* Locked. Tells the owner of what a push has done to a meter. */
void sampler_announce(struct sampler *sampler, const struct meter *meter);

#endif
