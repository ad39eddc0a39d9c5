# Copies a `jobmeter.export.plan.Plan` into the structures of csrc/plan.h.

ROLES = {
    "cpu_usage": c.CPU_USAGE,
    "memory_usage": c.MEMORY_USAGE,
    "memory_limit": c.MEMORY_LIMIT,
    "memory_anon": c.MEMORY_ANON,
    "memory_shmem": c.MEMORY_SHMEM,
    "usable_cpus": c.USABLE_CPUS,
    "populated": c.POPULATED,
    "processes": c.PROCESSES,
    "threads": c.THREADS,
    "oom_kills": c.OOM_KILLS,
    "cpu_window_max": c.CPU_WINDOW_MAX,
    "memory_window_max": c.MEMORY_WINDOW_MAX,
    "memory_seen_peak": c.MEMORY_SEEN_PEAK,
    "resident_peak": c.RESIDENT_PEAK,
    "busy_sum": c.BUSY_SUM,
    **{f"busy_bucket_{i}": <int>c.BUSY_BUCKET + i for i in range(<int>c.BUSY_BOUNDS + 1)},
}

cdef dict KINDS = {"instant": c.INSTANT, "counter": c.COUNTER, "peak": c.PEAK, "setting": c.SETTING}
cdef dict FORMATS = {
    "number": c.NUMBER,
    "cpu_list": c.CPU_LIST,
    "keyed": c.KEYED,
    "pressure": c.PRESSURE,
    "devices": c.DEVICES,
}
cdef dict CADENCES = {
    "tick": c.EVERY_TICK,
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
    "otherwise": c.OTHERWISE,
    "when": c.WHEN,
}
cdef dict SPREADS = {None: c.SINGLE, "device": c.PER_DEVICE, "major": c.PER_MAJOR}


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
    cdef c.plan plan
    cdef c.step *steps  # of all formulas
    cdef size_t step_count
    cdef list strings
    cdef list files
    cdef dict slots

    def __cinit__(self, plan):
        self.strings = []
        self.slots = dict(plan.slots)
        self.plan.slot_count = at_most(len(plan.slots), c.MAX_SLOTS, "readings")
        for reading, slot in plan.slots.items():
            self.plan.kinds[slot] = KINDS[reading.kind]
        self.plan.source_count = at_most(len(plan.unified), c.MAX_SOURCES, "hierarchies")
        for source, unified in enumerate(plan.unified):
            self.plan.unified[source] = unified
        self.plan.oom_source = plan.oom_source
        steps = sum([len(row.value) for family in plan.families for row in family.rows])
        self.steps = <c.step *>zeroed(steps + len(plan.allocated_cpus), sizeof(c.step))
        self.copy_formula(&self.plan.allocated_cpus, plan.allocated_cpus)
        for i in range(<int>c.BUSY_BOUNDS):
            self.plan.busy_bounds[i] = round(plan.busy_bounds[i] * 1e6)
        self.copy_sampling(plan.sampling)
        self.copy_files(plan.files)
        self.copy_families(plan.families)
        self.mark_pushed_counters(plan.files)

    def __dealloc__(self):
        free(self.steps)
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
        at_most([f.cadence for f in files].count("tick"), c.MAX_TICK_FILES, "files in a tick")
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
