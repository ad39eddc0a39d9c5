/* Runs the budget against a node whose reads have the given prices, and prints where it settles.
 * Arguments: jobs, then the microseconds of a job's memory, of its CPU time and of /proc/vmstat,
 * then the percent of a core that the other threads take. */
#include <stdio.h>
#include <stdlib.h>

#include "sampler/budget.h"
#include "sampler/history.h"

enum { SETTLING_SECONDS = 120, SECONDS = 180 };

int main(int count, char *words[]) {
    if (count != 6) return 2;
    unsigned jobs = atoi(words[1]), changes = 0;
    double memory = 1e3 * atof(words[2]), others = atof(words[5]) / 100, spent = 0, unfitted = 0;
    double prices[DEAR_READS] = {[CPU_READ] = 1e3 * atof(words[3]),
                                 [VMSTAT_READ] = 1e3 * atof(words[4])};
    struct plan plan = {.interval = SECOND / 10, .budget = 0.02};
    struct budget budget = {0};
    budget_reset(&budget, &plan);
    const unsigned *every = &budget.reads[CPU_READ].every;
    for (uint64_t now = 0, tick = 0; now < SECONDS * SECOND; now += budget.interval, tick++) {
        unsigned made[DEAR_READS] = {[VMSTAT_READ] = tick % budget.reads[VMSTAT_READ].every == 0};
        for (unsigned job = 0; job < jobs; job++) made[CPU_READ] += (tick + job) % *every == 0;
        double cost = jobs * memory;
        for (int kind = 0; kind < DEAR_READS; kind++) {
            cost += made[kind] * prices[kind];
            budget.reads[kind].made += made[kind];
            if (budget.is_tight && made[kind]) budget_note_price(&budget, kind, prices[kind]);
        }
        if (budget_wants_mark(&budget, now)) budget_mark(&budget, &plan, now, others * now);
        uint64_t before = *every * budget.interval;
        unfitted += cost;
        if (budget_count_tick(&budget)) {
            budget_fit(&budget, &plan, unfitted, plan.budget);
            unfitted = 0;
        }
        if (now < SETTLING_SECONDS * SECOND) continue;
        spent += cost;
        changes += *every * budget.interval != before;
    }
    printf("%g %g %g %u %d\n", budget.interval / 1e9, *every * budget.interval / 1e9,
           100 * (others + spent / ((SECONDS - SETTLING_SECONDS) * SECOND)), changes,
           budget.is_spent);
}
