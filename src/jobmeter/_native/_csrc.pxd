from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stddef cimport ptrdiff_t


cdef extern from "stdbool.h":
    ctypedef bint cbool "bool"


cdef extern from "text/parse.h" nogil:
    const uint64_t ABSENT
    const int MOST_CORES

    struct key:
        const char *name
        size_t length

    struct topology:
        size_t cpu_count
        const uint16_t *cores

    ctypedef void device_visitor(void *, uint32_t, uint32_t, size_t, uint64_t) noexcept

    uint64_t parse_number(const char *, size_t)
    uint64_t parse_cpu_list(const char *, size_t)
    bint parse_keyed(const char *, size_t, bint, const key *, size_t, uint64_t *)
    bint parse_devices(const char *, size_t, const key *, size_t, device_visitor *, void *)
    size_t count_ids(const char *, size_t, char)


cdef extern from "text/buffer.h" nogil:
    struct buffer:
        char *bytes
        size_t length, room
        bint borrowed


cdef extern from "text/labels.h" nogil:
    key label_cut(key)
    bint label_append(buffer *, key, key)


cdef extern from "sampler/subtree.h" nogil:
    size_t list_members(const char *, char *, size_t)


cdef extern from "text/pbs_records.h" nogil:
    struct pbs_record:
        const char *name
        const char *resource
        const char *value
        size_t name_length, resource_length, value_length, next

    ptrdiff_t pbs_first_record(const char *, size_t)
    bint pbs_read_record(const char *, size_t, size_t, pbs_record *)


cdef extern from "sampler/plan.h" nogil:
    enum:
        MAX_SOURCES, MAX_FILES, MAX_TICK_FILES, MAX_KEYS, MAX_SLOTS, MAX_STEPS
        MAX_DERIVED, DEVICE_COLUMNS, BUSY_BOUNDS
    enum role:
        CPU_USAGE, MEMORY_USAGE, MEMORY_LIMIT, MEMORY_SWAP, MEMORY_NEEDED, LIMIT_HITS, USABLE_CPUS
        POPULATED, PROCESSES, THREADS, OOM_KILLS, CPU_WINDOW_MAX, MEMORY_WINDOW_MAX
        MEMORY_SEEN_PEAK, RESIDENT_PEAK, NEEDED_PEAK, GPU_UTILIZATION, SUSPENDED, SUSPENDED_TIME
        BUSY_SUM, BUSY_BUCKET, ROLES
    enum kind:
        INSTANT, COUNTER, PEAK, SETTING
    enum format:
        NUMBER, CPU_LIST, KEYED, PRESSURE, DEVICES
    enum cadence:
        EVERY_TICK, CPU_TICK, ON_EVENT, ON_MEMORY, SLOW, RARE
    enum operation:
        LOAD, LOAD_DEVICE, CONSTANT, LIMITED, ADD, SUBTRACT, HIGHER, LOWER, OTHERWISE, WHEN
    enum spread:
        SINGLE, PER_DEVICE, PER_MAJOR

    struct file:
        const char *name
        const char *other_name
        int source, unless_source
        format format
        cadence cadence
        size_t key_count
        key keys[MAX_KEYS]
        int slots[MAX_KEYS]
        uint64_t multipliers[MAX_KEYS]

    struct step:
        operation op
        uint64_t operand

    struct formula:
        size_t length
        const step *steps

    struct derived:
        int slot
        formula value

    struct row:
        key name, labels
        int decimals
        spread spread
        formula value

    struct family:
        key header
        size_t label_set, first_row, row_count

    struct plan:
        size_t source_count, slot_count, file_count, row_count, family_count, label_set_count
        cbool unified[MAX_SOURCES]
        int oom_source
        kind kinds[MAX_SLOTS]
        file *files
        row *rows
        family *families
        size_t derived_count
        derived derived[MAX_DERIVED]
        formula allocated_cpus
        topology topology
        uint64_t busy_bounds[BUSY_BOUNDS]
        uint64_t interval, window, shortest_rate_span, node_cpus
        double budget
        size_t descriptor_budget
        const char *block_devices_path
        const char *vmstat_path

    uint64_t evaluate(const formula *, const uint64_t *, const uint64_t *)


cdef extern from "sampler/sampler.h" nogil:
    enum:
        STEPS_PER_WINDOW, HISTORY_STEPS, TIMELINE_STEPS, CHANNELS, MOST_KILLS, RECENT_SAMPLES

    struct level:
        float mean, max

    struct timeline:
        double start, step
        size_t count
        level levels[TIMELINE_STEPS][CHANNELS]

    struct kill_sample:
        float seconds_before, cores, memory

    struct kill:
        double time
        size_t count
        kill_sample samples[RECENT_SAMPLES]

    struct trace:
        timeline timeline
        size_t kill_count
        kill *kills[MOST_KILLS]

    struct point:
        uint64_t cpu, memory

    struct history:
        uint64_t newest

    struct device:
        uint32_t major, minor
        char name[32]
        uint64_t columns[DEVICE_COLUMNS]
        uint64_t carried[DEVICE_COLUMNS]

    struct cgroup:
        bint populated
        uint8_t errors[MAX_FILES + 1]
        cbool reported[MAX_FILES + 1]

    struct meter:
        cgroup *cgroup
        uint64_t *slots
        uint64_t *carried
        trace *trace
        bint finished
        device *devices
        size_t device_count
        history history
        uint64_t serial

    struct label_set:
        pass

    struct reader:
        pass

    struct sampler:
        label_set *label_sets
        int changes
        uint64_t fake_now
        reader reader

    point history_at(const history *, size_t)
    double history_mean_at(const history *, size_t)
    double history_recent_mean(const history *)
    uint64_t meter_most_cores(const meter *)

    void timeline_read(const timeline *, level (*)[CHANNELS])
    void trace_add_kill(trace *, const kill *)
    void trace_free(trace *)

    bint label_set_put(label_set *, meter *, key)
    void label_set_remove(label_set *, meter *)

    bint meter_is_light(const meter *)
    void meter_push(meter *, int, uint64_t)
    device *meter_device(meter *, uint32_t, uint32_t, bint)
    void meter_derive(meter *)
    void meter_count_suspension(meter *, uint64_t)
    void meter_note_kills(meter *, uint64_t)
    void meter_sample(meter *, uint64_t, bint, bint)
    void meter_update_window(meter *, uint64_t)
    void meter_finish(meter *, uint64_t)
    void meter_absorb(meter *, meter *, bint, uint64_t)

    bint cgroup_attach(reader *, meter *, int, const char *, uint64_t, bint)
    void cgroup_detach(reader *, meter *)

    sampler *sampler_new(const plan *)
    void sampler_free(sampler *)
    int sampler_start(sampler *)
    void sampler_stop(sampler *)
    void sampler_lock(sampler *)
    void sampler_unlock(sampler *)
    uint64_t sampler_now(const sampler *)
    uint64_t sampler_ticks(const sampler *)
    uint64_t sampler_pauses(const sampler *)
    uint64_t sampler_shortages(const sampler *)
    uint64_t sampler_interval(const sampler *)
    uint64_t sampler_cpu_interval(const sampler *)
    uint64_t sampler_stalled_for(const sampler *)
    double sampler_demand(const sampler *)
    bint sampler_is_budget_spent(const sampler *)
    void sampler_set_budget(sampler *, double)
    meter *sampler_add(sampler *, uint64_t, bint)
    void sampler_remove(sampler *, meter *)
    void sampler_set_pace(sampler *, meter *, bint, bint)
    void sampler_refresh(sampler *, meter *)
    size_t sampler_tick(sampler *)
    void sampler_read(sampler *)
    bint sampler_render(sampler *, buffer *)
    size_t sampler_take_changed(sampler *, uint64_t *, size_t)
    size_t sampler_take_risen(sampler *, uint64_t *, size_t)
    void sampler_announce(sampler *, const meter *)


cdef extern from "launcher/privilege.h":
    int drop_inheritable_capabilities()


cdef extern from "proc/proc.h" nogil:
    enum:
        PROGRAM_NAME_ROOM

    struct spent:
        uint64_t user, system, major_faults

    struct proc_stat:
        char state
        uint64_t parent, session, threads, start
        spent own, reaped

    struct proc_status:
        uint64_t uid, parent, anon, shmem, files, swap, hugetlb
        key name, groups

    struct proc_io:
        uint64_t read_bytes, written_bytes, reads, writes

    struct proc:
        pass

    struct process:
        int pid
        proc_stat stat
        uint64_t anon, shmem, files, swap

    int proc_open(proc *, const char *, int)
    void proc_close(proc *)
    int proc_read_stat(proc *, int, proc_stat *)
    int proc_read_status(proc *, int, proc_status *)
    int proc_read_program(proc *, int, proc_status *, char *, uint64_t *)
    int proc_read_io(proc *, int, proc_io *)
    void process_init(process *, int, uint64_t)
    int process_read(proc *, process *)
    void process_doubt(process *process)
    void process_close_files(process *)


cdef extern from "proc/threads.h" nogil:
    enum:
        MASK_BYTES

    struct thread_times:
        uint64_t id, ran, waited

    struct threads:
        thread_times *items
        size_t count

    int threads_add(threads *, proc *, int)
    void threads_sort(threads *)
    thread_times threads_gain(const threads *, thread_times)
    size_t thread_mask(int, char *)


cdef extern from "text/replies.h" nogil:
    enum:
        MOST_FIELDS

    struct picker:
        key mark
        size_t count

    struct picked:
        const char *text
        size_t length
        cbool escaped

    ctypedef const char *record_reader(
        const picker *, const char *, const char *, picked *
    ) noexcept

    bint picker_add(picker *, key, key)
    const char *pick_pbs_entry(const picker *, const char *, const char *, picked *)
    const char *pick_xml_record(const picker *, const char *, const char *, picked *)
    const char *split_slurm_line(key, const char *, const char *, picked *, size_t *)


cdef extern from "text/timestamps.h" nogil:
    uint64_t parse_digits(const char *, size_t)
    uint64_t parse_timestamp(const char *, size_t)
