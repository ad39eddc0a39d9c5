# cython: auto_pickle=False, binding=False
"""A thin face over csrc/.

The sampler's lock is taken and given back within one `nogil` block, so that the sampling thread
never waits for Python.
"""

import os

cimport cython
from libc.errno cimport errno
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy
from posix.stat cimport S_ISDIR, struct_stat

from . cimport _csrc as c

include "_core_plan.pxi"
include "_core_walk.pxi"
include "_core_parsers.pxi"
include "_core_processes.pxi"
include "_core_rows.pxi"
include "_core_labels.pxi"

cdef enum:
    TOKENS_AT_ONCE = 256


cdef raise_errno(int number, path=None):
    raise OSError(number, os.strerror(number), path)


cdef optional(uint64_t value):
    return None if value == c.ABSENT else value


cdef scaled(uint64_t value, int decimals):
    if value == c.ABSENT:
        return None
    return <object>value / 10 ** <object>decimals if decimals else value


def drop_inheritable_capabilities():
    if error := c.drop_inheritable_capabilities():
        raise_errno(error)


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
            raise_errno(errno)

    def __dealloc__(self):
        if self.sampler:
            with nogil:
                c.sampler_free(self.sampler)

    def start(self):
        if error := c.sampler_start(self.sampler):
            raise_errno(error)

    def stop(self):
        with nogil:
            c.sampler_stop(self.sampler)

    def fileno(self):
        """Readable once `take_changed` has something to say."""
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
    def stalled_for(self):
        return c.sampler_stalled_for(self.sampler) / 1e9

    @property
    def demand(self):
        """The share of one core that ticks would cost at the plan's interval; 0 while asleep."""
        return c.sampler_demand(self.sampler)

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
        """The tokens of the meters whose cgroups have filled, emptied, gone or failed."""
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

    def render(self):
        """The page, with window maxima that cover every reading on it."""
        cdef c.buffer text = c.buffer(<char *>malloc(self.page_size + 1), 0, self.page_size)
        cdef bint whole = text.bytes != NULL
        with nogil:
            c.sampler_lock(self.sampler)
            whole = whole and c.sampler_render(self.sampler, &text)
            c.sampler_unlock(self.sampler)
        try:
            if not whole:
                raise MemoryError
            self.page_size = text.length + text.length // 16
            return text.bytes[:text.length]
        finally:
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

    def __cinit__(self, Sampler owner not None, uint64_t token=0, bint history=True):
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
        for reading, value in readings.items():
            if (slot := self.owner.compiled.slots.get(reading)) is None:
                continue
            slots[count] = slot
            values[count] = value if value is not None and 0 <= value < 1 << 63 else c.ABSENT
            count += 1
        with nogil:
            c.sampler_lock(self.sampler)
            for i in range(count):
                c.meter_push(self.meter, slots[i], values[i])
            if not c.meter_is_light(self.meter):
                c.meter_derive(self.meter)
                if sample and not self.meter.finished:
                    c.meter_sample(self.meter, c.sampler_now(self.sampler), rate)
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
            devices = <c.device *>calloc(count + 1, sizeof(c.device))
            if devices and count:
                memcpy(devices, self.meter.devices, count * sizeof(c.device))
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
        """The length of a step, the seconds since the last one ended, cores and bytes."""
        cdef c.point points[c.HISTORY_STEPS]
        cdef uint64_t step = self.owner.compiled.plan.window // c.STEPS_PER_WINDOW
        cdef double age
        cdef int i
        self.require_history()
        with nogil:
            c.sampler_lock(self.sampler)
            c.meter_update_window(self.meter, c.sampler_now(self.sampler))
            for i in range(c.HISTORY_STEPS):
                points[i] = c.history_at(&self.meter.history, c.HISTORY_STEPS - 1 - i)
            age = <double>c.sampler_now(self.sampler) - (self.meter.history.newest + 1) * step
            c.sampler_unlock(self.sampler)
        return (
            step / 1e9,
            age / 1e9,
            [scaled(points[i].cpu, 6) for i in range(c.HISTORY_STEPS)],
            [optional(points[i].memory) for i in range(c.HISTORY_STEPS)],
        )
