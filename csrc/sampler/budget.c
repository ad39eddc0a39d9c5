#include "budget.h"

#include <string.h>

#include "history.h"

#define LONGEST_INTERVAL (10 * SECOND)
/* The marks span a minute, which is a whole number of the usual scrape intervals. */
#define MARK_PERIOD (5 * SECOND)
#define MARKED_SPAN (MARK_PERIOD * (SPENDING_MARKS - 1))
/* Of the budget: what the other threads are taken to use, until a whole span has shown it. */
#define GUESS_FOR_OTHERS 0.5
/* What the other threads use comes in bursts, and is known only afterwards. */
#define MARGIN 0.8
/* Of the sampler's share. However busy the rest is, as in a flood of requests, these remain. */
#define LEAST_FOR_DEAR_READS 0.125

enum { TICKS_AVERAGED = 16, PRICES_AVERAGED = 32, MOST_TICKS_IN_A_FIT = 8 };

void budget_reset(struct budget *budget, const struct plan *plan) {
    memset(budget->reads, 0, sizeof budget->reads);
    for (int kind = 0; kind < DEAR_READS; kind++) budget->reads[kind].every = 1;
    budget->tick_cost = 0;
    budget->interval = plan->interval;
    budget->ticks = 0;
    budget->is_tight = budget->is_spent = false;
}

void budget_note_price(struct budget *budget, enum dear_read kind, uint64_t cost) {
    double *price = &budget->reads[kind].price;
    /* One read that an interrupt fell into must not slow them all. */
    *price += *price ? ((cost < 4 * *price ? cost : 4 * *price) - *price) / PRICES_AVERAGED : cost;
}

bool budget_wants_mark(const struct budget *budget, uint64_t now) {
    size_t count = budget->mark_count;
    return !count || now >= budget->marks[(count - 1) % SPENDING_MARKS].at + MARK_PERIOD;
}

void budget_mark(struct budget *budget, const struct plan *plan, uint64_t now,
                 uint64_t spent_by_others) {
    size_t newest = budget->mark_count++;
    budget->marks[newest % SPENDING_MARKS].at = now;
    budget->marks[newest % SPENDING_MARKS].spent = spent_by_others;
    /* Between the first two falls the agent's start. */
    size_t oldest = newest < SPENDING_MARKS ? newest > 0 : newest - SPENDING_MARKS + 1;
    uint64_t span = now - budget->marks[oldest % SPENDING_MARKS].at;
    int64_t spent = spent_by_others - budget->marks[oldest % SPENDING_MARKS].spent;
    uint64_t unseen = span < MARKED_SPAN ? MARKED_SPAN - span : 0;
    budget->others = (spent + GUESS_FOR_OTHERS * plan->budget * unseen) / (span + unseen);
}

/* The most that any kind gets: the cheap get what they ask, and the others share the rest. */
static double fair_limit(const double demands[DEAR_READS], double total) {
    double limit = total / DEAR_READS;
    for (int round = 1; round < DEAR_READS; round++) {
        double left = total;
        int unmet = 0;
        for (int kind = 0; kind < DEAR_READS; kind++) {
            unmet += demands[kind] > limit;
            left -= demands[kind] > limit ? 0 : demands[kind];
        }
        if (!unmet) return total;
        limit = left / unmet;
    }
    return limit;
}

/* A whole multiple, which falls only when there is clearly room. */
static uint64_t refit(uint64_t multiple, double needed, uint64_t most) {
    if (needed <= multiple && needed >= 0.8 * (multiple - 1) && multiple <= most) return multiple;
    return needed >= most ? higher(most, 1) : (uint64_t)needed + 1;
}

bool budget_count_tick(struct budget *budget) {
    return ++budget->ticks == MOST_TICKS_IN_A_FIT || budget->is_tight || !budget->tick_cost;
}

double budget_fit(struct budget *budget, const struct plan *plan, uint64_t cost, double share) {
    double plain = cost, demands[DEAR_READS], demand = 0, ticks = budget->ticks;
    budget->ticks = 0;
    for (int kind = 0; kind < DEAR_READS; kind++) {
        struct priced_reads *read = &budget->reads[kind];
        plain -= read->made * read->price;
        read->wanted += ((double)read->made * read->every - ticks * read->wanted) / TICKS_AVERAGED;
        read->made = 0;
        demand += demands[kind] = read->wanted * read->price;
    }
    budget->tick_cost += ((plain > 0 ? plain : 0) - ticks * budget->tick_cost) / TICKS_AVERAGED;
    demand += budget->tick_cost;

    /* Whole multiples of the interval keep the ticks of all nodes at the same moments. */
    double for_ticks = (1 - LEAST_FOR_DEAR_READS) * share * plan->interval;
    uint64_t multiple = budget->interval / plan->interval;
    multiple = refit(multiple, budget->tick_cost / for_ticks, LONGEST_INTERVAL / plan->interval);
    budget->interval = multiple * plan->interval;

    double unspent = MARGIN * plan->budget - budget->others;
    double allowed = unspent < share ? unspent : share;
    double left = allowed * budget->interval - budget->tick_cost;
    double least = LEAST_FOR_DEAR_READS * share * budget->interval;
    double limit = fair_limit(demands, left > least ? left : least);
    for (int kind = 0; kind < DEAR_READS; kind++) {
        unsigned *every = &budget->reads[kind].every;
        *every = refit(*every, demands[kind] / limit, LONGEST_INTERVAL / budget->interval);
    }
    budget->is_tight = 2 * demand > allowed * plan->interval;
    budget->is_spent = unspent * budget->interval < budget->tick_cost + least;
    return demand / plan->interval;
}
