"""The sampler and its meters, from csrc/sampler/, and the search for jobs' cgroups.

The sampler's lock is taken and given back within one `nogil` block, so that the sampling thread
never waits for Python.
"""

import os

cimport cython
from libc.errno cimport errno
from libc.math cimport NAN, isnan
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset
from posix.stat cimport S_ISDIR, struct_stat

from . cimport _csrc as c
from ._dirent cimport DIR, DT_DIR, DT_UNKNOWN, closedir, dirent, dirfd, opendir, readdir
from ._helpers cimport raise_errno


cdef extern from "Python.h":
    str PyUnicode_DecodeFSDefault(const char *)
    object PyByteArray_FromStringAndSize(const char *, Py_ssize_t)
    char *PyByteArray_AsString(object)
    int PyByteArray_Resize(object, Py_ssize_t) except -1


cdef extern from "malloc.h":
    """
    #ifdef M_ARENA_MAX
    #define use_one_arena() mallopt(M_ARENA_MAX, 1)
    #define trim_heap() malloc_trim(0)
    #else
    #define use_one_arena() 0
    #define trim_heap() 0
    #endif
    """
    int use_one_arena()
    int trim_heap()


cdef extern from "fcntl.h" nogil:
    enum:
        AT_SYMLINK_NOFOLLOW

    int fstatat(int, const char *, struct_stat *, int)


cdef enum:
    TOKENS_AT_ONCE = 256

ROLES = {
    "cpu_usage": c.CPU_USAGE,
    "memory_usage": c.MEMORY_USAGE,
    "memory_limit": c.MEMORY_LIMIT,
    "memory_swap": c.MEMORY_SWAP,
    "memory_needed": c.MEMORY_NEEDED,
    "limit_hits": c.LIMIT_HITS,
    "usable_cpus": c.USABLE_CPUS,
    "populated": c.POPULATED,
    "processes": c.PROCESSES,
    "threads": c.THREADS,
    "oom_kills": c.OOM_KILLS,
    "cpu_window_max": c.CPU_WINDOW_MAX,
    "memory_window_max": c.MEMORY_WINDOW_MAX,
    "memory_seen_peak": c.MEMORY_SEEN_PEAK,
    "resident_peak": c.RESIDENT_PEAK,
    "needed_peak": c.NEEDED_PEAK,
    "mean_gpu_utilization": c.GPU_UTILIZATION,
    "suspended": c.SUSPENDED,
    "suspended_time": c.SUSPENDED_TIME,
    "busy_sum": c.BUSY_SUM,
    **{f"busy_bucket_{i}": <int>c.BUSY_BUCKET + i for i in range(<int>c.BUSY_BOUNDS + 1)},
}

cdef dict KINDS = {
    "instant": c.INSTANT,
    "counter": c.COUNTER,
    "total": c.SETTING,
    "peak": c.PEAK,
    "setting": c.SETTING,
}
cdef dict FORMATS = {
    "number": c.NUMBER,
    "cpu_list": c.CPU_LIST,
    "keyed": c.KEYED,
    "pressure": c.PRESSURE,
    "devices": c.DEVICES,
}
cdef dict CADENCES = {
    "tick": c.EVERY_TICK,
    "cpu": c.CPU_TICK,
    "event": c.ON_EVENT,
    "memory": c.ON_MEMORY,
    "slow": c.SLOW,
    "rare": c.RARE,
}
cdef dict OPERATIONS = {
    "load": c.LOAD,
    "load_device": c.LOAD_DEVICE,
    "constant": c.CONSTANT,
    "limited": c.LIMITED,
    "add": c.ADD,
    "subtract": c.SUBTRACT,
    "higher": c.HIGHER,
    "lower": c.LOWER,
    "otherwise": c.OTHERWISE,
    "when": c.WHEN,
}
cdef dict SPREADS = {None: c.SINGLE, "device": c.PER_DEVICE, "major": c.PER_MAJOR}


cdef mean_cores(double cores, double most):
    return None if isnan(cores) else <uint64_t>(min(cores, most) * 1000 + 0.5) / 1000.0


cdef optional(uint64_t value):
    return None if value == c.ABSENT else value


cdef scaled(uint64_t value, int decimals):
    if value == c.ABSENT:
        return None
    return <object>value / 10 ** <object>decimals if decimals else value


cdef size_t at_most(size_t count, size_t limit, str what) except? 0:
    if count > limit:
        raise ValueError(f"a plan holds at most {limit} {what}, not {count}")
    return count


cdef void *zeroed(size_t count, size_t size) except NULL:
    cdef void *memory = calloc(count + 1, size)
    if not memory:
        raise MemoryError
    return memory


cdef uint64_t nanoseconds(double seconds) noexcept:
    return <uint64_t>(seconds * 1e9 + 0.5)


@cython.final
cdef class CompiledPlan:
    """A plan, copied into the structures of csrc/sampler/plan.h."""

    cdef c.plan plan
    cdef c.step *steps  # of all formulas
    cdef size_t step_count
    cdef uint16_t *cores
    cdef list strings
    cdef list files
    cdef dict slots
    cdef dict lasting  # the slots of all but the instants, by their readings' names
    cdef dict columns  # of a device, by the same

    def __cinit__(self, plan):
        self.strings = []
        self.slots = dict(plan.slots)
        self.lasting = {r.name: slot for r, slot in plan.slots.items() if r.kind != "instant"}
        self.columns = {reading.name: column for reading, column in plan.columns.items()}
        self.plan.slot_count = at_most(len(plan.slots), c.MAX_SLOTS, "readings")
        for reading, slot in plan.slots.items():
            self.plan.kinds[slot] = KINDS[reading.kind]
        self.plan.source_count = at_most(len(plan.unified), c.MAX_SOURCES, "hierarchies")
        for source, unified in enumerate(plan.unified):
            self.plan.unified[source] = unified
        self.plan.oom_source = plan.oom_source
        steps = sum([len(row.value) for family in plan.families for row in family.rows])
        steps += sum([len(value) for value in plan.derived.values()])
        self.steps = <c.step *>zeroed(steps + len(plan.allocated_cpus), sizeof(c.step))
        self.copy_formula(&self.plan.allocated_cpus, plan.allocated_cpus)
        for i in range(<int>c.BUSY_BOUNDS):
            self.plan.busy_bounds[i] = round(plan.busy_bounds[i] * 1e6)
        self.copy_derived(plan.derived)
        self.copy_sampling(plan.sampling)
        self.copy_files(plan.files)
        self.copy_families(plan.families)
        self.mark_pushed_counters(plan.files)

    def __dealloc__(self):
        free(self.steps)
        free(self.cores)
        free(self.plan.files)
        free(self.plan.rows)
        free(self.plan.families)

    cdef c.key keep(self, text) except *:
        cdef bytes encoded = os.fsencode(text)
        self.strings.append(encoded)
        return c.key(encoded, len(encoded))

    cdef copy_sampling(self, sampling):
        self.plan.interval = nanoseconds(sampling.interval)
        self.plan.window = max(nanoseconds(sampling.window), <uint64_t>c.STEPS_PER_WINDOW)
        self.plan.shortest_rate_span = nanoseconds(sampling.shortest_rate_span) + 1
        self.plan.budget = sampling.budget
        self.plan.descriptor_budget = sampling.descriptors
        self.plan.node_cpus = sampling.node_cpus
        self.plan.block_devices_path = self.keep(sampling.block_devices).name
        self.plan.vmstat_path = self.keep(sampling.vmstat).name
        self.cores = <uint16_t *>zeroed(len(sampling.cores), sizeof(uint16_t))
        for cpu, core in enumerate(sampling.cores):
            self.cores[<size_t>cpu] = c.MOST_CORES if core is None else min(core, c.MOST_CORES)
        self.plan.topology = c.topology(len(sampling.cores), self.cores)

    cdef copy_derived(self, derived):
        self.plan.derived_count = at_most(len(derived), c.MAX_DERIVED, "derived readings")
        for i, (slot, value) in enumerate(derived.items()):
            self.plan.derived[<size_t>i].slot = slot
            self.copy_formula(&self.plan.derived[<size_t>i].value, value)

    cdef copy_formula(self, c.formula *formula, steps):
        formula.length = at_most(len(steps), c.MAX_STEPS, "steps in a formula")
        formula.steps = &self.steps[self.step_count]
        for operation, operand in steps:
            if operation == "load_device":
                at_most(operand + 1, c.DEVICE_COLUMNS, "readings per device")
            self.steps[self.step_count] = c.step(OPERATIONS[operation], operand)
            self.step_count += 1

    cdef copy_files(self, files):
        cdef c.file *file
        self.files = [
            files[i] for _, i in sorted([(CADENCES[f.cadence], i) for i, f in enumerate(files)])
        ]
        self.plan.file_count = at_most(len(files), c.MAX_FILES, "files")
        in_a_tick = [f for f in files if f.cadence in ("tick", "cpu")]
        at_most(len(in_a_tick), c.MAX_TICK_FILES, "files in a tick")
        self.plan.files = <c.file *>zeroed(len(files), sizeof(c.file))
        for i, planned in enumerate(self.files):
            file = &self.plan.files[<size_t>i]
            file.name = self.keep(planned.name).name
            if planned.other_name:
                file.other_name = self.keep(planned.other_name).name
            file.source = planned.source
            file.unless_source = planned.unless_source
            file.format = FORMATS[planned.format]
            file.cadence = CADENCES[planned.cadence]
            file.key_count = at_most(len(planned.fields), c.MAX_KEYS, "keys in a file")
            for k, (name, slot, multiplier) in enumerate(planned.fields):
                file.keys[k] = self.keep(name)
                file.slots[k] = slot
                file.multipliers[k] = multiplier

    cdef mark_pushed_counters(self, files):
        """A counter that no file feeds holds a whole run's total, so it merges as a peak does."""
        fed = {field[1] for file in files if file.format != "devices" for field in file.fields}
        for slot in range(<size_t>c.ROLES, self.plan.slot_count):
            if self.plan.kinds[slot] == c.COUNTER and slot not in fed:
                self.plan.kinds[slot] = c.PEAK

    cdef copy_families(self, families):
        cdef c.row *row
        cdef c.family *family
        self.plan.rows = <c.row *>zeroed(sum([len(f.rows) for f in families]), sizeof(c.row))
        self.plan.families = <c.family *>zeroed(len(families), sizeof(c.family))
        for planned in families:
            family = &self.plan.families[self.plan.family_count]
            self.plan.family_count += 1
            family.header = self.keep(planned.header)
            family.label_set = planned.label_set
            self.plan.label_set_count = max(self.plan.label_set_count, family.label_set + 1)
            family.first_row = self.plan.row_count
            family.row_count = len(planned.rows)
            for line in planned.rows:
                row = &self.plan.rows[self.plan.row_count]
                self.plan.row_count += 1
                row.name = self.keep(line.name)
                row.labels = self.keep(line.labels)
                row.spread = SPREADS[line.spread]
                row.decimals = at_most(line.decimals, 18, "decimals")
                self.copy_formula(&row.value, line.value)


@cython.final
@cython.no_gc_clear
cdef class Sampler:
    """All meters of a node, and the thread that samples them."""

    cdef CompiledPlan compiled
    cdef c.sampler *sampler
    cdef size_t page_size

    def __cinit__(self, plan):
        self.compiled = CompiledPlan(plan)
        self.sampler = c.sampler_new(&self.compiled.plan)
        if not self.sampler:
            raise_errno(errno, None)

    def __dealloc__(self):
        if self.sampler:
            with nogil:
                c.sampler_free(self.sampler)

    def start(self):
        if error := c.sampler_start(self.sampler):
            raise_errno(error, None)

    def stop(self):
        with nogil:
            c.sampler_stop(self.sampler)

    def fileno(self):
        """Readable once `take_changed`, or after it `take_risen`, has something to say."""
        return self.sampler.changes

    @property
    def ticks(self):
        return c.sampler_ticks(self.sampler)

    @property
    def pauses(self):
        return c.sampler_pauses(self.sampler)

    @property
    def shortages(self):
        return c.sampler_shortages(self.sampler)

    @property
    def interval(self):
        return c.sampler_interval(self.sampler) / 1e9

    @property
    def cpu_interval(self):
        return c.sampler_cpu_interval(self.sampler) / 1e9

    @property
    def stalled_for(self):
        return c.sampler_stalled_for(self.sampler) / 1e9

    @property
    def demand(self):
        """The share of one core that ticks would cost at the plan's interval; 0 while asleep."""
        return c.sampler_demand(self.sampler)

    @property
    def is_budget_spent(self):
        """Whether the whole process needs more, though the sampler has slowed all that it can."""
        return c.sampler_is_budget_spent(self.sampler)

    def set_budget(self, double share):
        """The share of one core that ticks may cost, from the next one on. Takes no lock."""
        c.sampler_set_budget(self.sampler, share)

    def set_clock(self, double seconds):
        """From now on time stands at `seconds`, which must be above zero and never fall."""
        self.sampler.fake_now = nanoseconds(seconds)

    def tick(self):
        """What the thread does in each interval."""
        with nogil:
            c.sampler_lock(self.sampler)
            c.sampler_tick(self.sampler)
            c.sampler_unlock(self.sampler)

    def read(self):
        """Read every cgroup, for a page."""
        with nogil:
            c.sampler_lock(self.sampler)
            c.sampler_read(self.sampler)
            c.sampler_unlock(self.sampler)

    def take_changed(self):
        """The tokens of the meters whose cgroups have filled, emptied, gone, failed or had a kill.
        """
        cdef uint64_t tokens[TOKENS_AT_ONCE]
        cdef size_t count = TOKENS_AT_ONCE
        cdef list changed = []
        while count == TOKENS_AT_ONCE:
            with nogil:
                c.sampler_lock(self.sampler)
                count = c.sampler_take_changed(self.sampler, tokens, TOKENS_AT_ONCE)
                c.sampler_unlock(self.sampler)
            changed += [tokens[i] for i in range(count)]
        return changed

    def take_risen(self):
        """The serials of the meters whose memory has risen to about its peak or near its limit."""
        cdef uint64_t serials[TOKENS_AT_ONCE]
        cdef size_t count = TOKENS_AT_ONCE
        cdef set risen = set()
        while count == TOKENS_AT_ONCE:
            with nogil:
                c.sampler_lock(self.sampler)
                count = c.sampler_take_risen(self.sampler, serials, TOKENS_AT_ONCE)
                c.sampler_unlock(self.sampler)
            risen.update([serials[i] for i in range(count)])
        return risen

    def render(self):
        """The page, with window maxima that cover every reading on it."""
        # Written where it is returned, or the page would be in memory twice.
        page = PyByteArray_FromStringAndSize(NULL, self.page_size)
        cdef c.buffer text = c.buffer(PyByteArray_AsString(page), 0, self.page_size, True)
        cdef bint whole
        with nogil:
            c.sampler_lock(self.sampler)
            whole = c.sampler_render(self.sampler, &text)
            c.sampler_unlock(self.sampler)
        try:
            if not whole:
                raise MemoryError
            self.page_size = text.length + text.length // 16
            if not text.borrowed:
                return PyByteArray_FromStringAndSize(text.bytes, text.length)
            PyByteArray_Resize(page, text.length)
            return page
        finally:
            if not text.borrowed:
                free(text.bytes)


@cython.final
@cython.no_gc_clear
cdef class Meter:
    """The readings, history and labels of one job or step.

    Without `history` it is a light meter, for a labelled line such as a GPU's or a mount's: it
    holds what is pushed, and has no cgroup, samples or window maxima.
    """

    cdef Sampler owner
    cdef c.sampler *sampler
    cdef c.meter *meter
    cdef readonly dict details  # keys of the job's JSON, which collectors replace whole

    def __cinit__(self, Sampler owner not None, uint64_t token=0, bint history=True):
        self.details = {}
        self.owner = owner
        self.sampler = owner.sampler
        with nogil:
            c.sampler_lock(self.sampler)
            self.meter = c.sampler_add(self.sampler, token, history)
            c.sampler_unlock(self.sampler)
        if not self.meter:
            raise MemoryError

    def __dealloc__(self):
        if self.meter:
            with nogil:
                c.sampler_lock(self.sampler)
                c.sampler_remove(self.sampler, self.meter)
                c.sampler_unlock(self.sampler)

    @property
    def serial(self):
        return self.meter.serial

    cdef require_history(self):
        if c.meter_is_light(self.meter):
            raise ValueError("a meter without history only holds what is pushed")

    def attach(self, int source, str path not None, uint64_t inode, bint is_root=False):
        cdef bytes encoded = os.fsencode(path)
        cdef const char *name = encoded
        cdef bint done
        self.require_history()
        if not 0 <= source < <int>self.owner.compiled.plan.source_count:
            raise IndexError(source)
        with nogil:
            c.sampler_lock(self.sampler)
            done = c.cgroup_attach(&self.sampler.reader, self.meter, source, name, inode, is_root)
            c.sampler_unlock(self.sampler)
        if not done:
            raise MemoryError

    def detach(self):
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_update_window(self.meter, c.sampler_now(self.sampler))
            c.cgroup_detach(&self.sampler.reader, self.meter)
            c.sampler_unlock(self.sampler)

    def set_pace(self, bint dormant, bint is_new=False):
        """A dormant cgroup gets no ticks. A new one is read in full more often."""
        with nogil:
            c.sampler_lock(self.sampler)
            c.sampler_set_pace(self.sampler, self.meter, dormant, is_new)
            c.sampler_unlock(self.sampler)

    def refresh(self):
        with nogil:
            c.sampler_lock(self.sampler)
            c.sampler_refresh(self.sampler, self.meter)
            c.sampler_unlock(self.sampler)

    def finish(self):
        """Keep totals, peaks and window maxima for good, and drop what describes an instant."""
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_finish(self.meter, c.sampler_now(self.sampler))
            c.cgroup_detach(&self.sampler.reader, self.meter)
            c.sampler_unlock(self.sampler)

    def absorb(self, Meter earlier not None, bint same_cgroup):
        """Add what the job's earlier meter holds. What both have read counts once."""
        if earlier.sampler != self.sampler or earlier is self:
            raise ValueError("a meter follows another meter of its own sampler")
        self.require_history()
        earlier.require_history()
        self.details.update(earlier.details)
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_absorb(self.meter, earlier.meter, same_cgroup, c.sampler_now(self.sampler))
            c.meter_update_window(self.meter, c.sampler_now(self.sampler))
            c.sampler_unlock(self.sampler)

    def label(self, int label_set, bytes text):
        """Show it in the families of a label set under rendered labels, or with None no longer."""
        cdef c.key labels = c.key(NULL, 0)
        cdef bint done = True
        if not 0 <= label_set < <int>self.owner.compiled.plan.label_set_count:
            raise IndexError(label_set)
        if text is not None:
            labels = c.key(text, len(text))
        with nogil:
            c.sampler_lock(self.sampler)
            if labels.name:
                done = c.label_set_put(&self.sampler.label_sets[label_set], self.meter, labels)
            else:
                c.label_set_remove(&self.sampler.label_sets[label_set], self.meter)
            c.sampler_unlock(self.sampler)
        if not done:
            raise MemoryError

    def push(self, readings, bint sample=False, bint rate=True):
        """Take readings that no cgroup gives. With `sample` they enter the history, as a tick's.

        Without `rate` only memory does, and CPU time waits for a later sample. A counter is the
        total of the job's whole run, and never falls. A finished meter ignores instants.
        """
        cdef int slots[c.MAX_SLOTS]
        cdef uint64_t values[c.MAX_SLOTS]
        cdef size_t i, count = 0
        cdef bint is_light = c.meter_is_light(self.meter)
        for reading, value in readings.items():
            if (slot := self.owner.compiled.slots.get(reading)) is None:
                continue
            slots[count] = slot
            values[count] = value if value is not None and 0 <= value < 1 << 63 else c.ABSENT
            count += 1
        with nogil:
            c.sampler_lock(self.sampler)
            if not is_light:
                c.meter_count_suspension(self.meter, c.sampler_now(self.sampler))
            for i in range(count):
                c.meter_push(self.meter, slots[i], values[i])
            if not is_light:
                c.meter_derive(self.meter)
                if sample and not self.meter.finished:
                    c.meter_sample(self.meter, c.sampler_now(self.sampler), rate, rate)
                if not self.meter.cgroup:
                    c.meter_note_kills(self.meter, c.sampler_now(self.sampler))
                c.sampler_announce(self.sampler, self.meter)
            c.sampler_unlock(self.sampler)

    def get(self, reading):
        """The reading's value; None if it has none, or is not in the plan."""
        cdef int slot = self.owner.compiled.slots.get(reading, -1)
        cdef uint64_t value
        if slot < 0:
            return None
        with nogil:
            c.sampler_lock(self.sampler)
            value = self.meter.slots[slot]
            c.sampler_unlock(self.sampler)
        return optional(value)

    @property
    def populated(self):
        cdef bint populated
        with nogil:
            c.sampler_lock(self.sampler)
            populated = self.meter.cgroup != NULL and self.meter.cgroup.populated
            c.sampler_unlock(self.sampler)
        return populated

    def take_faults(self):
        """The planned file, or None for the tree below, and the errno of each new failure."""
        cdef uint8_t errors[c.MAX_FILES + 1]
        cdef c.cgroup *cgroup
        cdef int i
        with nogil:
            c.sampler_lock(self.sampler)
            cgroup = self.meter.cgroup
            for i in range(c.MAX_FILES + 1):
                errors[i] = cgroup.errors[i] if cgroup and not cgroup.reported[i] else 0
                if cgroup:
                    cgroup.reported[i] = True
            c.sampler_unlock(self.sampler)
        files = self.owner.compiled.files
        return [
            (files[i] if i < c.MAX_FILES else None, errors[i])
            for i in range(c.MAX_FILES + 1)
            if errors[i]
        ]

    def figures(self):
        """For each row of the plan its value, or None; for a spread row, the values by device."""
        cdef const c.plan *plan = &self.owner.compiled.plan
        cdef uint64_t slots[c.MAX_SLOTS]
        cdef c.device *devices
        cdef const c.row *row
        cdef size_t count, r, d
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_update_window(self.meter, c.sampler_now(self.sampler))
            memcpy(slots, self.meter.slots, plan.slot_count * sizeof(uint64_t))
            count = self.meter.device_count
            devices = copy_of_devices(self.meter)
            c.sampler_unlock(self.sampler)
        if not devices:
            raise MemoryError
        figures = []
        try:
            for r in range(plan.row_count):
                row = &plan.rows[r]
                if row.spread == c.SINGLE:
                    figures.append(scaled(c.evaluate(&row.value, slots, NULL), row.decimals))
                    continue
                figures.append({
                    devices[d].name.decode():
                        scaled(c.evaluate(&row.value, slots, devices[d].columns), row.decimals)
                    for d in range(count)
                })
        finally:
            free(devices)
        return figures

    def history(self):
        """The length of a step, the seconds since the last one ended, and the recent cores.

        Then for each step the mean cores, the most cores and the most bytes.
        """
        cdef c.point points[c.HISTORY_STEPS]
        cdef double means[c.HISTORY_STEPS]
        cdef uint64_t step = self.owner.compiled.plan.window // c.STEPS_PER_WINDOW
        cdef double age, recent, most
        cdef int i
        self.require_history()
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_update_window(self.meter, c.sampler_now(self.sampler))
            for i in range(c.HISTORY_STEPS):
                points[i] = c.history_at(&self.meter.history, c.HISTORY_STEPS - 1 - i)
                means[i] = c.history_mean_at(&self.meter.history, c.HISTORY_STEPS - 1 - i)
            if not self.meter.finished:  # the newest step has only begun
                means[c.HISTORY_STEPS - 1] = NAN
            recent = NAN if self.meter.finished else c.history_recent_mean(&self.meter.history)
            most = c.meter_most_cores(self.meter)
            age = <double>c.sampler_now(self.sampler) - (self.meter.history.newest + 1) * step
            c.sampler_unlock(self.sampler)
        return (
            step / 1e9,
            age / 1e9,
            mean_cores(recent, most),
            [mean_cores(means[i], most) for i in range(c.HISTORY_STEPS)],
            [scaled(points[i].cpu, 6) for i in range(c.HISTORY_STEPS)],
            [optional(points[i].memory) for i in range(c.HISTORY_STEPS)],
        )

    def lasting_values(self):
        """By name, all but the instants: each value, with any part of it from earlier cgroups.

        Also a list of major, minor and the same for each block device.
        """
        cdef uint64_t slots[c.MAX_SLOTS]
        cdef uint64_t carried[c.MAX_SLOTS]
        cdef size_t size = self.owner.compiled.plan.slot_count * sizeof(uint64_t), count, d
        cdef c.device *devices
        self.require_history()
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_update_window(self.meter, c.sampler_now(self.sampler))
            memcpy(slots, self.meter.slots, size)
            memcpy(carried, self.meter.carried, size)
            count = self.meter.device_count
            devices = copy_of_devices(self.meter)
            c.sampler_unlock(self.sampler)
        if not devices:
            raise MemoryError
        columns = self.owner.compiled.columns
        try:
            return named_values(self.owner.compiled.lasting, slots, carried), [
                (
                    devices[d].major,
                    devices[d].minor,
                    named_values(columns, devices[d].columns, devices[d].carried),
                )
                for d in range(count)
            ]
        finally:
            free(devices)

    def restore_values(self, dict values not None, devices):
        """For a new meter: take up what `lasting_values` gave. Unknown names are passed over."""
        cdef uint64_t slots[c.MAX_SLOTS]
        cdef uint64_t carried[c.MAX_SLOTS]
        cdef size_t count = self.owner.compiled.plan.slot_count
        cdef c.device saved
        cdef c.device *device
        self.require_history()
        fill_values(self.owner.compiled.lasting, values, slots, carried, count)
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_count_suspension(self.meter, c.sampler_now(self.sampler))
            memcpy(self.meter.slots, slots, count * sizeof(uint64_t))
            memcpy(self.meter.carried, carried, count * sizeof(uint64_t))
            c.sampler_unlock(self.sampler)
        for saved.major, saved.minor, columns in devices:
            fill_values(
                self.owner.compiled.columns, columns, saved.columns, saved.carried, c.DEVICE_COLUMNS
            )
            with nogil:
                c.sampler_lock(self.sampler)
                device = c.meter_device(self.meter, saved.major, saved.minor, True)
                if device:
                    memcpy(device.columns, saved.columns, sizeof(saved.columns))
                    memcpy(device.carried, saved.carried, sizeof(saved.carried))
                c.sampler_unlock(self.sampler)

    def timeline(self):
        """The seconds since its start, the length of a step, and the steps as 32-bit floats.

        A step has the mean and the maximum of each channel of csrc/sampler/trace.h.
        """
        cdef c.timeline copy
        cdef double now = 0
        copy.count = copy.start = copy.step = 0
        with nogil:
            c.sampler_lock(self.sampler)
            if self.meter.trace:
                now = c.sampler_now(self.sampler) / 1e9
                copy = self.meter.trace.timeline
            c.sampler_unlock(self.sampler)
        c.timeline_read(&copy, copy.levels)
        levels = (<char *>copy.levels)[:copy.count * sizeof(copy.levels[0])]
        return now - copy.start, copy.step, levels

    def restore_timeline(self, double age, double step, bytes levels not None):
        """For a new meter: take up what `timeline` gave."""
        cdef c.timeline copy
        memset(&copy, 0, sizeof(copy))
        copy.count, rest = divmod(len(levels), sizeof(copy.levels[0]))
        if rest or copy.count > c.TIMELINE_STEPS or not (1 <= step < 1e12 and abs(age) < 1e12):
            raise ValueError("not a timeline")
        memcpy(copy.levels, <const char *>levels, len(levels))
        copy.step = step
        with nogil:
            c.sampler_lock(self.sampler)
            copy.start = c.sampler_now(self.sampler) / 1e9 - age
            if self.meter.trace:
                self.meter.trace.timeline = copy
            c.sampler_unlock(self.sampler)

    def kills(self):
        """For each of the first OOM kills, the seconds since it and the samples before it.

        A sample is three 32-bit floats: the seconds before the kill, cores and bytes.
        """
        cdef c.kill kills[c.MOST_KILLS]
        cdef size_t i, count
        cdef double now
        with nogil:
            c.sampler_lock(self.sampler)
            now = c.sampler_now(self.sampler) / 1e9
            count = self.meter.trace.kill_count if self.meter.trace else 0
            for i in range(count):
                kills[i] = self.meter.trace.kills[i][0]
            c.sampler_unlock(self.sampler)
        size = sizeof(c.kill_sample)
        return [
            (now - kills[i].time, (<char *>kills[i].samples)[:kills[i].count * size])
            for i in range(count)
        ]

    def restore_kill(self, double age, bytes samples not None):
        """Take up one of those that `kills` gave."""
        cdef c.kill kill
        kill.count, rest = divmod(len(samples), sizeof(c.kill_sample))
        if rest or kill.count > c.RECENT_SAMPLES:
            raise ValueError("not the samples before a kill")
        memcpy(kill.samples, <const char *>samples, len(samples))
        with nogil:
            c.sampler_lock(self.sampler)
            kill.time = c.sampler_now(self.sampler) / 1e9 - age
            if self.meter.trace:
                c.trace_add_kill(self.meter.trace, &kill)
            c.sampler_unlock(self.sampler)

    def drop_trace(self):
        """Give back the memory of its timeline and its kills."""
        with nogil:
            c.sampler_lock(self.sampler)
            c.trace_free(self.meter.trace)
            self.meter.trace = NULL
            c.sampler_unlock(self.sampler)


cdef c.device *copy_of_devices(const c.meter *meter) noexcept nogil:
    cdef c.device *devices = <c.device *>calloc(meter.device_count + 1, sizeof(c.device))
    if devices and meter.device_count:
        memcpy(devices, meter.devices, meter.device_count * sizeof(c.device))
    return devices


cdef dict named_values(dict positions, const uint64_t *values, const uint64_t *carried):
    cdef size_t at
    cdef dict named = {}
    for name, at in positions.items():
        if values[at] != c.ABSENT:
            named[name] = [values[at], carried[at]] if carried[at] else <object>values[at]
    return named


cdef fill_values(dict positions, dict named, uint64_t *values, uint64_t *carried, size_t count):
    cdef size_t at
    for at in range(count):
        values[at], carried[at] = c.ABSENT, 0
    for name in named.keys() & positions.keys():
        at = positions[name]
        told = named[name]
        values[at], carried[at] = (told, 0) if isinstance(told, int) else told


cdef list subdirectories(str path):
    """Name, inode, owner and count of links of each."""
    cdef bytes encoded = os.fsencode(path)
    cdef DIR *directory = opendir(encoded)
    cdef dirent *entry
    cdef struct_stat status
    cdef list found = []
    if not directory:
        raise_errno(errno, path)
    try:
        while (entry := readdir(directory)):
            if entry.d_type != DT_DIR and entry.d_type != DT_UNKNOWN:
                continue
            name = <bytes>entry.d_name
            if name == b"." or name == b"..":
                continue
            if fstatat(dirfd(directory), entry.d_name, &status, AT_SYMLINK_NOFOLLOW):
                continue
            if S_ISDIR(status.st_mode):
                text = PyUnicode_DecodeFSDefault(name)
                found.append((text, status.st_ino, status.st_uid, status.st_nlink))
    finally:
        closedir(directory)
    return found


def walk(str root, str start, is_wanted, leads_on, enter, on_error):
    """The inodes of the wanted directories below `start`, by their paths relative to `root`.

    A wanted directory is searched too only if it `leads_on`. `enter(path, owner, links)` is asked
    before a directory is listed, so that it can watch it first.
    """
    cdef dict found = {}
    cdef list pending = [start]
    cdef str parent, path
    while pending:
        parent = pending.pop()
        try:
            children = subdirectories(f"{root}/{parent}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(error)
            continue
        for name, inode, owner, links in children:
            path = f"{parent}/{name}" if parent else name
            if is_wanted(path):
                found[path] = inode
                if not leads_on(path):
                    continue
            if enter(path, owner, links):
                pending.append(path)
    return found


def list_members(str path, size_t most_bytes):
    """The pids in a cgroup and in all below it, as text."""
    cdef bytes encoded = os.fsencode(path)
    cdef const char *top = encoded
    cdef char *buffer = <char *>malloc(most_bytes)
    cdef size_t length
    if not buffer:
        raise MemoryError
    try:
        with nogil:
            length = c.list_members(top, buffer, most_bytes)
        # What follows the last line break was cut.
        return buffer[:length].split(b"\n")[:-1]
    finally:
        free(buffer)


def share_one_heap():
    """glibc would give each thread a heap, and with the GIL they never allocate at once."""
    use_one_arena()


def release_free_memory():
    trim_heap()


def drop_inheritable_capabilities():
    """Keep this thread's capabilities from the programs that it starts."""
    if error := c.drop_inheritable_capabilities():
        raise_errno(error, None)


# The parsers of cgroup files, which only the sampler runs, so that tests can reach them.

cdef size_t fill_keys(c.key *keys, list names) except? 0:
    cdef bytes name
    at_most(len(names), c.MAX_KEYS, "keys in a file")
    for i, name in enumerate(names):
        keys[<size_t>i] = c.key(name, len(name))
    return len(names)


def parse_number(bytes text not None):
    return optional(c.parse_number(text, len(text)))


def parse_cpu_list(bytes text not None):
    return optional(c.parse_cpu_list(text, len(text)))


def count_ids(bytes text not None):
    return c.count_ids(text, len(text), b"\n")


def parse_keyed(bytes text not None, list names not None, bint pressure=False):
    """Whether the text is sound, and the value of each name."""
    cdef c.key keys[c.MAX_KEYS]
    cdef uint64_t values[c.MAX_KEYS]
    cdef size_t count = fill_keys(keys, names)
    cdef bint sound = c.parse_keyed(text, len(text), pressure, keys, count, values)
    return sound, [optional(values[i]) for i in range(count)]


cdef void append_device(
    void *found, uint32_t major, uint32_t minor, size_t key, uint64_t value
) noexcept with gil:
    (<list>found).append((major, minor, key, value))


def parse_devices(bytes text not None, list names not None):
    """Whether the text is sound, and each major, minor, position in `names` and value."""
    cdef c.key keys[c.MAX_KEYS]
    cdef list found = []
    cdef size_t count = fill_keys(keys, names)
    cdef bint sound = c.parse_devices(text, len(text), keys, count, append_device, <void *>found)
    return sound, found
