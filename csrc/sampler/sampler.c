#define _GNU_SOURCE
#include "sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"

enum {
    SPARE_CGROUPS = 4 * MOST_CGROUPS, /* in one pass, for all large trees together */
    WAKES_PER_TICK = 16,              /* jobs at their memory limit signal without pause */
    EVENTS_PER_WAKE = 64,
    CACHE_LINE = 64,
    VMSTAT_PART = 512,
    FEWEST_TO_GATHER = 32,
    PRICING_STRIDE = 37,
};
#define SHORTEST_PAUSE (2 * SECOND)
/* It costs more than a small node's whole tick. In between, a job's own memory calls for a look. */
#define VMSTAT_PERIOD SECOND

uint64_t sampler_now(const struct sampler *sampler) {
    return sampler->fake_now ? sampler->fake_now : read_clock(CLOCK_MONOTONIC);
}

uint64_t sampler_ticks(const struct sampler *sampler) {
    return sampler->ticks;
}

uint64_t sampler_pauses(const struct sampler *sampler) {
    return sampler->pauses;
}

uint64_t sampler_shortages(const struct sampler *sampler) {
    return sampler->reader.shortages;
}

uint64_t sampler_interval(const struct sampler *sampler) {
    return sampler->interval;
}

uint64_t sampler_cpu_interval(const struct sampler *sampler) {
    return sampler->cpu_interval;
}

uint64_t sampler_stalled_for(const struct sampler *sampler) {
    uint64_t since = sampler->busy_since;
    return since ? read_clock(CLOCK_MONOTONIC) - since : 0;
}

double sampler_demand(const struct sampler *sampler) {
    return sampler->demand;
}

bool sampler_is_budget_spent(const struct sampler *sampler) {
    return sampler->is_budget_spent;
}

void sampler_set_budget(struct sampler *sampler, double share) {
    sampler->budget = share;
}

void sampler_lock(struct sampler *sampler) {
    pthread_mutex_lock(&sampler->lock);
}

void sampler_unlock(struct sampler *sampler) {
    pthread_mutex_unlock(&sampler->lock);
}

/* One read of the machine's count of OOM kills spares v1 a walk of every job's tree. */
static void watch_oom_kills(struct sampler *sampler) {
    static const struct key key = {"oom_kill", sizeof "oom_kill" - 1};
    if (sampler->vmstat < 0) return;
    char *buffer = sampler->reader.buffer;
    uint64_t kills = ABSENT;
    size_t length = 0;
    for (ssize_t more; kills == ABSENT; length += more) {
        /* The kernel formats only as much as is asked for. */
        size_t wanted =
            length < sampler->vmstat_needed ? sampler->vmstat_needed - length : VMSTAT_PART;
        if (length + wanted > sizeof sampler->reader.buffer) break;
        if ((more = pread(sampler->vmstat, buffer + length, wanted, length)) <= 0) break;
        const char *line = memmem(buffer, length + more, "\noom_kill ", key.length + 2);
        if (line) parse_keyed(line, buffer + length + more - line, false, &key, 1, &kills);
    }
    sampler->vmstat_needed = length;
    bool rose = kills != sampler->oom_kills;
    /* The kernel counts a kill for the machine before it does for the cgroup, so look twice. */
    sampler->oom_generation += rose || sampler->oom_kills_just_rose;
    sampler->oom_kills_just_rose = rose;
    sampler->oom_kills = kills;
}

static uint64_t oom_generation(const struct sampler *sampler) {
    return sampler->oom_kills == ABSENT ? 0 : sampler->oom_generation;
}

static struct moment begin_pass(struct sampler *sampler, bool may_allocate) {
    sampler->reader.may_allocate = may_allocate;
    sampler->reader.spare_cgroups = SPARE_CGROUPS;
    return (struct moment){sampler_now(sampler), oom_generation(sampler)};
}

void sampler_announce(struct sampler *sampler, const struct meter *meter) {
    if (!(meter->changed || meter->has_risen)) return;
    sampler->some_has_risen |= meter->has_risen;
    if (sampler->changes_signalled) return;
    sampler->changes_signalled = true;
    eventfd_write(sampler->changes, 1);
}

size_t sampler_take_changed(struct sampler *sampler, uint64_t *tokens, size_t room) {
    if (!sampler->changes_signalled) return 0;
    size_t count = 0;
    struct meter *meter;
    TAILQ_FOREACH(meter, &sampler->meters, link) {
        if (meter->changed) tokens[count++] = meter->token;
        meter->changed = false;
        if (count == room) return count;
    }
    eventfd_t ignored;
    eventfd_read(sampler->changes, &ignored);
    sampler->changes_signalled = false;
    return count;
}

size_t sampler_take_risen(struct sampler *sampler, uint64_t *serials, size_t room) {
    if (!sampler->some_has_risen) return 0;
    size_t count = 0;
    struct meter *meter;
    TAILQ_FOREACH(meter, &sampler->meters, link) {
        if (meter->has_risen) serials[count++] = meter->serial;
        meter->has_risen = false;
        if (count == room) return count;
    }
    sampler->some_has_risen = false;
    return count;
}

/* Forced inline, or GCC takes these for functions without effect and drops the calls. */
static inline __attribute__((always_inline)) void prefetch(const void *start, size_t length) {
    for (size_t at = 0; at < length; at += CACHE_LINE) __builtin_prefetch((const char *)start + at);
    __builtin_prefetch((const char *)start + length - 1);
}

/* Between ticks the jobs have pushed all of ours out of the caches. Fetching the next meter while
 * the kernel reads this one's files hides that wait. */
static inline __attribute__((always_inline)) void prefetch_after(const struct meter *meter) {
    const struct meter *next = TAILQ_NEXT(meter, link);
    if (!next) return;
    const struct meter *after_next = TAILQ_NEXT(next, link);
    if (after_next) prefetch(after_next, offsetof(struct meter, devices));
    if (!next->cgroup) return;
    prefetch(next->cgroup, offsetof(struct cgroup, descriptors[4]));
    prefetch(next->cgroup->errors, 4);
    prefetch(next->slots, ROLES * sizeof(uint64_t));
    if (next->trace) prefetch(next->trace, offsetof(struct trace, timeline.levels));
    prefetch(next->carried, ROLES * sizeof(uint64_t));
    prefetch(&next->history.steps[next->history.newest % HISTORY_STEPS],
             2 * sizeof(struct history_step));
}

static bool is_sampled(const struct meter *meter) {
    return meter->cgroup && !meter->cgroup->pace.dormant;
}

/* The kernel keeps a job's open files side by side, so those of a tick lie far apart. Opened again
 * in one pass they lie together, and cost 8% less to read. */
static void gather_files(struct sampler *sampler, size_t jobs) {
    struct reader *reader = &sampler->reader;
    /* A job has two such files, so this is each time that a quarter of the jobs are new. */
    if (reader->scattered < FEWEST_TO_GATHER || reader->scattered < jobs / 2) return;
    if (reader->kept_descriptors + 2 * jobs >= reader->plan->descriptor_budget) return;
    struct meter *meter;
    TAILQ_FOREACH(meter, &sampler->meters, link) {
        if (!is_sampled(meter)) continue;
        cgroup_set_aside(meter);
        cgroup_read(reader, meter, TICK_FILES);
        sampler_announce(sampler, meter);
    }
    TAILQ_FOREACH(meter, &sampler->meters, link) {
        if (is_sampled(meter)) cgroup_close_set_aside(reader, meter);
    }
    reader->scattered = 0;
}

/* Returns whether it has looked. */
static bool watch_oom_kills_if_due(struct sampler *sampler) {
    struct budget *budget = &sampler->reader.budget;
    if (sampler->vmstat < 0) return true;
    uint64_t period = VMSTAT_PERIOD * budget->reads[VMSTAT_READ].every;
    bool is_due = sampler->ticks * budget->interval % period < higher(budget->interval, 1);
    if (!is_due && !sampler->oom_kills_just_rose) return false;
    uint64_t began = budget->is_tight ? thread_cpu_time() : 0;
    watch_oom_kills(sampler);
    budget->reads[VMSTAT_READ].made += is_due;
    if (began) budget_note_price(budget, VMSTAT_READ, thread_cpu_time() - began);
    return true;
}

size_t sampler_tick(struct sampler *sampler) {
    struct reader *reader = &sampler->reader;
    bool has_watched = watch_oom_kills_if_due(sampler), wants_price = reader->budget.is_tight;
    struct moment moment = begin_pass(sampler, false);
    size_t count = 0;
    struct meter *meter;
    TAILQ_FOREACH(meter, &sampler->meters, link) {
        prefetch_after(meter);
        if (!is_sampled(meter)) continue;
        uint64_t usage_before = meter->slots[MEMORY_USAGE];
        bool is_priced = wants_price && count >= sampler->priced_job;
        bool has_cpu = pace_tick(reader, meter, moment.now, sampler->ticks, is_priced);
        wants_price &= !(is_priced && has_cpu);
        if (!has_watched && pace_suspects_kill(meter, usage_before)) {
            watch_oom_kills(sampler);
            moment.oom_generation = oom_generation(sampler);
            has_watched = true;
        }
        moment.now = sampler_now(sampler);
        if (!meter->changed || !cgroup_is_gone(meter->cgroup))
            meter_sample(meter, moment.now, true, has_cpu);
        pace_after_tick(reader, meter, moment);
        sampler_announce(sampler, meter);
        count++;
    }
    sampler->priced_job = count ? (sampler->priced_job + PRICING_STRIDE) % count : 0;
    gather_files(sampler, count);
    sampler->ticks += count > 0;
    return count;
}

/* A rate comes from ticks alone, so that a scrape changes no maximum; unless there are none. */
static void read_for_page(struct sampler *sampler, struct meter *meter, struct moment moment,
                          bool thorough) {
    pace_read_all(&sampler->reader, meter, moment, thorough);
    bool rate = !sampler->plan->interval || meter->rate_usage == ABSENT;
    if (!cgroup_is_gone(meter->cgroup)) meter_sample(meter, sampler_now(sampler), rate, rate);
    sampler_announce(sampler, meter);
}

void sampler_refresh(struct sampler *sampler, struct meter *meter) {
    if (meter->cgroup) watch_oom_kills(sampler);
    if (meter->cgroup) read_for_page(sampler, meter, begin_pass(sampler, true), true);
    meter_update_window(meter, sampler_now(sampler));
}

void sampler_read(struct sampler *sampler) {
    watch_oom_kills(sampler);
    struct moment moment = begin_pass(sampler, true);
    struct meter *meter;
    TAILQ_FOREACH(meter, &sampler->meters, link) {
        if (meter->cgroup) read_for_page(sampler, meter, moment, false);
    }
}

bool sampler_render(struct sampler *sampler, struct buffer *page) {
    const struct plan *plan = sampler->plan;
    uint64_t now = sampler_now(sampler);
    struct meter *meter;
    TAILQ_FOREACH(meter, &sampler->meters, link) meter_update_window(meter, now);
    for (size_t i = 0; i < plan->family_count; i++) {
        const struct family *family = &plan->families[i];
        if (!render_family(page, plan, family, &sampler->label_sets[family->label_set]))
            return false;
    }
    return true;
}

static void take_events(struct sampler *sampler) {
    struct epoll_event events[EVENTS_PER_WAKE];
    /* Asked under the lock, so that every meter named still exists. */
    int count = epoll_wait(sampler->reader.events, events, EVENTS_PER_WAKE, 0);
    struct moment moment = begin_pass(sampler, false);
    for (int i = 0; i < count; i++) {
        pace_event(&sampler->reader, events[i].data.ptr, moment);
        sampler_announce(sampler, events[i].data.ptr);
    }
}

/* After each tick. */
static void fit_to_budget(struct sampler *sampler) {
    struct budget *budget = &sampler->reader.budget;
    if (!budget_count_tick(budget) && !sampler->asleep) return;
    uint64_t total = thread_cpu_time(), cost = total - sampler->fitted_cpu_time;
    sampler->fitted_cpu_time = total;
    if (budget_wants_mark(budget, sampler->busy_since))
        budget_mark(budget, sampler->plan, sampler->busy_since,
                    read_clock(CLOCK_PROCESS_CPUTIME_ID) - total);
    /* Whatever the budget, the next job's first tick is prompt. */
    if (sampler->asleep) budget_reset(budget, sampler->plan);
    sampler->demand =
        sampler->asleep ? 0 : budget_fit(budget, sampler->plan, cost, sampler->budget);
    sampler->is_budget_spent = budget->is_spent;
    sampler->interval = budget->interval;
    sampler->cpu_interval = budget->interval * budget->reads[CPU_READ].every;
}

/* On the wall clock's grid, but kept on the monotonic one, which no step of time disturbs. */
static uint64_t next_tick(const struct sampler *sampler, uint64_t now) {
    uint64_t interval = sampler->interval;
    uint64_t delay = interval - read_clock(CLOCK_REALTIME) % interval;
    return now + (delay < interval / 16 ? delay + interval : delay);
}

/* Waits until `deadline`, or with 0 for ever. Returns whether cgroups have signalled. */
static bool wait_until(struct sampler *sampler, uint64_t deadline, bool heed_events) {
    uint64_t now = read_clock(CLOCK_MONOTONIC), left = deadline > now ? deadline - now : 0;
    struct timespec timeout = {left / SECOND, left % SECOND};
    struct pollfd waits[] = {{sampler->wake, POLLIN, 0}, {sampler->reader.events, POLLIN, 0}};
    /* Not libc's ppoll, which pays for being a cancellation point. */
    syscall(SYS_ppoll, waits, heed_events ? 2 : 1, deadline ? &timeout : NULL, NULL, 0);
    eventfd_t count;
    if (waits[0].revents) eventfd_read(sampler->wake, &count);
    return waits[1].revents;
}

static bool has_event_files(const struct plan *plan) {
    for (size_t i = 0; i < plan->file_count; i++) {
        if (plan->files[i].cadence == ON_EVENT) return true;
    }
    return false;
}

static void *run(void *argument) {
    struct sampler *sampler = argument;
    sampler->fitted_cpu_time = thread_cpu_time();
    uint64_t deadline = 0;
    int wakes = 0;
    bool has_events = has_event_files(sampler->plan);
    for (bool signalled = false;; wakes += signalled) {
        sampler->busy_since = read_clock(CLOCK_MONOTONIC);
        sampler_lock(sampler);
        if (sampler->stopping) break;
        if (signalled) take_events(sampler);
        bool is_due = deadline && sampler->busy_since >= deadline;
        if (is_due) {
            sampler->asleep = !sampler_tick(sampler);
            fit_to_budget(sampler);
        }
        /* One reading for both, so that a pause falls either in this tick or before the next. */
        uint64_t now = read_clock(CLOCK_MONOTONIC);
        if (is_due) {
            sampler->pauses += now - deadline >= SHORTEST_PAUSE;
            deadline = wakes = 0;
        }
        if (!deadline && !sampler->asleep) deadline = next_tick(sampler, now);
        sampler_unlock(sampler);
        sampler->busy_since = 0;
        signalled =
            wait_until(sampler, deadline, has_events && (!deadline || wakes < WAKES_PER_TICK));
        if (!deadline) wakes = 0;
    }
    sampler_unlock(sampler);
    sampler->busy_since = 0;
    return NULL;
}

int sampler_start(struct sampler *sampler) {
    if (sampler->started || !sampler->plan->interval) return 0;
    /* Signals are for Python's main thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&sampler->thread, NULL, run, sampler);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sampler->started = !error;
    return error;
}

void sampler_stop(struct sampler *sampler) {
    if (!sampler->started) return;
    sampler_lock(sampler);
    sampler->stopping = true;
    sampler_unlock(sampler);
    eventfd_write(sampler->wake, 1);
    pthread_join(sampler->thread, NULL);
    sampler->started = sampler->stopping = false;
}

struct meter *sampler_add(struct sampler *sampler, uint64_t token, bool history) {
    struct meter *meter = meter_new(sampler->plan, sampler_now(sampler), history);
    if (!meter) return NULL;
    meter->token = token;
    meter->serial = sampler->meters_added++;
    if (history) TAILQ_INSERT_TAIL(&sampler->meters, meter, link);
    return meter;
}

void sampler_remove(struct sampler *sampler, struct meter *meter) {
    cgroup_detach(&sampler->reader, meter);
    label_set_remove_from_all(meter);
    if (!meter_is_light(meter)) TAILQ_REMOVE(&sampler->meters, meter, link);
    meter_free(meter);
}

void sampler_set_pace(struct sampler *sampler, struct meter *meter, bool dormant, bool is_new) {
    if (!meter->cgroup) return;
    struct pace *pace = &meter->cgroup->pace;
    if (is_new) {
        pace->is_new = true;
        pace->born = pace->next_memory = pace->next_slow = pace->next_rare = sampler_now(sampler);
    }
    /* A rate across a pause would be no interval's. */
    if (pace->dormant && !dormant) meter->rate_usage = ABSENT;
    pace->dormant = dormant;
    if (dormant || !sampler->asleep) return;
    sampler->asleep = false;
    eventfd_write(sampler->wake, 1);
}

struct sampler *sampler_new(const struct plan *plan) {
    struct sampler *sampler =
        calloc(1, sizeof *sampler + plan->label_set_count * sizeof(struct label_set));
    if (!sampler) return NULL;
    sampler->label_sets = (struct label_set *)(sampler + 1);
    for (size_t i = 0; i < plan->label_set_count; i++) TAILQ_INIT(&sampler->label_sets[i]);
    sampler->plan = sampler->reader.plan = plan;
    sampler->interval = sampler->cpu_interval = plan->interval;
    budget_reset(&sampler->reader.budget, plan);
    sampler->budget = plan->budget;
    sampler->oom_kills = ABSENT;
    sampler->asleep = true;
    pthread_mutex_init(&sampler->lock, NULL);
    TAILQ_INIT(&sampler->meters);
    sampler->vmstat = plan->oom_source < 0 ? -1 : open(plan->vmstat_path, O_RDONLY | O_CLOEXEC);
    sampler->reader.events = plan->interval ? epoll_create1(EPOLL_CLOEXEC) : -1;
    sampler->changes = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sampler->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sampler->changes < 0 || sampler->wake < 0) {
        int error = errno;
        sampler_free(sampler);
        errno = error;
        return NULL;
    }
    watch_oom_kills(sampler);
    sampler->oom_kills_just_rose = false;
    return sampler;
}

void sampler_free(struct sampler *sampler) {
    sampler_stop(sampler);
    while (!TAILQ_EMPTY(&sampler->meters)) sampler_remove(sampler, TAILQ_FIRST(&sampler->meters));
    int descriptors[] = {sampler->vmstat, sampler->reader.events, sampler->changes, sampler->wake};
    for (size_t i = 0; i < sizeof descriptors / sizeof *descriptors; i++) {
        if (descriptors[i] >= 0) close(descriptors[i]);
    }
    pthread_mutex_destroy(&sampler->lock);
    free(sampler);
}
