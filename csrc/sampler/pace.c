#define _GNU_SOURCE
#include "pace.h"

#include "clock.h"

/* Just off the usual scrape intervals, so that a scrape mostly does this work instead. */
#define MEMORY_PERIOD (8 * SECOND)
#define SLOW_PERIOD (32 * SECOND)
#define RARE_PERIOD (50 * SECOND)

/* Where usage can hide a spike. At intervals of up to 0.4 s, this catches one of a second. */
#define LOOK_PERIOD (SECOND * 3 / 4)

/* A job whose memory never rests gets a burst of extra reads, then one in each such span. */
#define EXTRA_READ_SPAN (4 * SECOND)
#define EXTRA_CPU_READ_SPAN (2 * SECOND)
enum { EXTRA_READ_BURST = 8, NOTABLE_BYTES = 1 << 20 };

/* A young job is read often, so that its last reading is fair however soon it ends. */
static uint64_t due(const struct pace *pace, uint64_t now, uint64_t period) {
    uint64_t share_of_age = (now - pace->born) / 4;
    return now + (pace->is_new && share_of_age < period ? share_of_age : period);
}

static bool is_near_limit(const struct meter *meter, uint64_t one_part_in) {
    uint64_t usage = meter->slots[MEMORY_USAGE], limit = meter->slots[MEMORY_LIMIT];
    return usage != ABSENT && usage >= limit - limit / one_part_in;
}

static bool is_notably_above(uint64_t value, uint64_t before) {
    return value != ABSENT && before != ABSENT && value > before + before / 64 + NOTABLE_BYTES;
}

static bool may_have_oom_kills(const struct reader *reader, const struct meter *meter,
                               struct moment moment, unsigned work) {
    int source = reader->plan->oom_source;
    if (source < 0) return false;
    bool machine_had_one = meter->cgroup->pace.oom_generation != moment.oom_generation;
    bool is_suspect = work & ON_MEMORY || is_near_limit(meter, 4);
    /* Mostly both say no, which spares a look at memory that a tick has no other use for. */
    if (machine_had_one == is_suspect) return is_suspect;
    return moment.oom_generation && meter->cgroup->directories[source].real ? machine_had_one
                                                                            : is_suspect;
}

static void perform(struct reader *reader, struct meter *meter, struct moment moment,
                    unsigned work) {
    struct pace *pace = &meter->cgroup->pace;
    if (work & SLOW && moment.now >= pace->next_rare) work |= RARE;
    if (may_have_oom_kills(reader, meter, moment, work)) work |= COUNT_OOM_KILLS;
    if (!work) return;
    uint64_t needed_before = meter->slots[MEMORY_NEEDED];
    cgroup_read(reader, meter, work);
    meter_note_kills(meter, moment.now);
    if (work & COUNT_OOM_KILLS) pace->oom_generation = moment.oom_generation;
    if (work & RARE) pace->next_rare = due(pace, moment.now, RARE_PERIOD);
    if (work & SLOW) pace->next_slow = due(pace, moment.now, SLOW_PERIOD);
    if (work & ON_MEMORY) {
        pace->next_memory = due(pace, moment.now, MEMORY_PERIOD);
        pace->next_look = moment.now + LOOK_PERIOD * reader->budget.reads[SPIKE_LOOK].every;
        pace->is_signalled = cgroup_signals_events(reader, meter->cgroup);
        pace->is_rising = is_notably_above(meter->slots[MEMORY_NEEDED], needed_before);
        pace->limit_hits_at_stat = meter->slots[LIMIT_HITS];
        pace->usage_at_stat = meter->slots[MEMORY_USAGE];
        pace->highest_usage_at_stat = higher(pace->highest_usage_at_stat, pace->usage_at_stat);
    }
}

static bool spend(uint64_t *spent_until, uint64_t span, uint64_t now) {
    uint64_t from = higher(*spent_until, now);
    if (from - now >= EXTRA_READ_BURST * span) return false;
    *spent_until = from + span;
    return true;
}

static bool spend_extra_read(struct pace *pace, uint64_t now) {
    return spend(&pace->extra_reads_spent_until, EXTRA_READ_SPAN, now);
}

static bool has_fallen(uint64_t usage, uint64_t before, uint64_t by) {
    return before != ABSENT && usage != ABSENT && usage + by < before;
}

/* A job that ends gives back memory first, and its cgroup may be gone soon after. */
static bool may_be_ending(const struct meter *meter, uint64_t before) {
    return has_fallen(meter->slots[MEMORY_USAGE], before, before / 256 + NOTABLE_BYTES / 16);
}

bool pace_suspects_kill(const struct meter *meter, uint64_t before) {
    return has_fallen(meter->slots[MEMORY_USAGE], before, NOTABLE_BYTES) ||
           may_be_ending(meter, before) || is_near_limit(meter, 4);
}

bool pace_tick(struct reader *reader, struct meter *meter, uint64_t now, uint64_t tick,
               bool is_priced) {
    struct pace *pace = &meter->cgroup->pace;
    struct priced_reads *reads = &reader->budget.reads[CPU_READ];
    uint64_t cpu_before = meter->slots[CPU_USAGE], usage_before = meter->slots[MEMORY_USAGE];
    /* The jobs take turns, so that every tick costs the same. */
    bool is_due = reads->every == 1 || (tick + meter->serial) % reads->every == 0;
    reads->made += is_due;
    if (is_due && !is_priced) {
        cgroup_read(reader, meter, TICK_FILES);
    } else {
        cgroup_read(reader, meter, EVERY_TICK);
        bool is_young = pace->is_new && now - pace->born < reads->every * reader->budget.interval;
        if (!is_due && !is_young &&
            !(may_be_ending(meter, usage_before) &&
              spend(&pace->cpu_reads_spent_until, EXTRA_CPU_READ_SPAN, now)))
            return false;
        uint64_t began = is_priced ? thread_cpu_time() : 0;
        cgroup_read(reader, meter, CPU_TICK);
        if (is_priced) budget_note_price(&reader->budget, CPU_READ, thread_cpu_time() - began);
        is_due |= is_young;
    }
    pace->used_cpu = meter->slots[CPU_USAGE] != cpu_before;
    return is_due;
}

static unsigned work_for_memory_change(struct pace *pace, uint64_t usage, uint64_t now) {
    uint64_t before = pace->usage_at_stat, highest = pace->highest_usage_at_stat;
    if (usage == ABSENT || before == ABSENT) return 0;
    /* New heights set the resident peak. Each is 1.5% above the last, so they cannot be many. */
    if (is_notably_above(usage, highest)) return ON_MEMORY;
    uint64_t change = usage > before ? usage - before : before - usage;
    if (change < before / 8 + NOTABLE_BYTES || !spend_extra_read(pace, now)) return 0;
    /* A steep fall is often the job's exit, and the last chance to read its totals. */
    return usage < before / 2 ? ON_MEMORY | SLOW : ON_MEMORY;
}

/* Memory can take the place of page cache, or push other memory into swap, and leave usage flat. */
static bool may_hide_a_spike(const struct meter *meter) {
    const uint64_t *slots = meter->slots;
    if (slots[LIMIT_HITS] != meter->cgroup->pace.limit_hits_at_stat) return true;
    /* v1's failcnt will not do: it misses a hit of the step's limit, which is mostly the same. */
    uint64_t usage = slots[MEMORY_USAGE], peak = slots[RESIDENT_PEAK], swap = slots[MEMORY_SWAP];
    if (usage == ABSENT || peak == ABSENT) return false;
    return usage > peak + higher(peak / 16, 4 * NOTABLE_BYTES) || (swap && swap != ABSENT) ||
           is_near_limit(meter, 16);
}

/* A rise is followed to its top, tick by tick. Only one to new heights is free, as above. */
static bool follow_rise(struct meter *meter, uint64_t now) {
    struct pace *pace = &meter->cgroup->pace;
    if (!pace->is_rising) return false;
    pace->is_rising = false;
    return meter->slots[MEMORY_NEEDED] == meter->slots[NEEDED_PEAK] || spend_extra_read(pace, now);
}

void pace_after_tick(struct reader *reader, struct meter *meter, struct moment moment) {
    struct pace *pace = &meter->cgroup->pace;
    unsigned work = work_for_memory_change(pace, meter->slots[MEMORY_USAGE], moment.now);
    if (!work && (moment.now >= pace->next_memory || follow_rise(meter, moment.now)))
        work = ON_MEMORY;
    if (moment.now >= pace->next_slow) work |= ON_MEMORY | SLOW;
    if (work & SLOW) work |= ON_EVENT | (pace->used_cpu ? 0 : FIND_MEMBER);
    bool is_look = !work && moment.now >= pace->next_look && may_hide_a_spike(meter);
    if (is_look) work = ON_MEMORY;
    /* Where descriptors ran short nothing signals a kill. */
    if (reader->plan->oom_source < 0 && !pace->is_signalled && is_near_limit(meter, 4))
        work |= ON_EVENT;
    struct budget *budget = &reader->budget;
    uint64_t began = is_look && budget->is_tight ? thread_cpu_time() : 0;
    perform(reader, meter, moment, work);
    budget->reads[SPIKE_LOOK].made += is_look;
    if (began) budget_note_price(budget, SPIKE_LOOK, thread_cpu_time() - began);
}

void pace_event(struct reader *reader, struct meter *meter, struct moment moment) {
    bool was_populated = meter->cgroup->populated;
    cgroup_read(reader, meter, ON_EVENT);
    meter_note_kills(meter, moment.now);
    if (was_populated && !meter->cgroup->populated)
        perform(reader, meter, moment, TICK_FILES | ON_MEMORY | SLOW);
}

void pace_read_all(struct reader *reader, struct meter *meter, struct moment moment,
                   bool thorough) {
    perform(reader, meter, moment, (thorough ? ALL_FILES : ALL_FILES & ~RARE) | COUNT_MEMBERS);
}
