"""What the kernel's cgroup files hold, with one meaning on v1 and v2. Times are nanoseconds."""

import os

from jobmeter.model.readings import CgroupFile, Field, Reading

MICROSECOND = 1000
CLOCK_TICK = 10**9 // os.sysconf("SC_CLK_TCK")

CPUACCT_STAT = CgroupFile("cpuacct.stat", "keyed")
CPU_STAT_V1 = CgroupFile("cpu.stat", "keyed")
CPU_STAT = CgroupFile("cpu.stat", "keyed", "tick")
MEMORY_STAT = CgroupFile("memory.stat", "keyed", "memory")
MEMORY_EVENTS = CgroupFile("memory.events", "keyed", "event")
IO_STAT = CgroupFile("io.stat", "devices")
BLKIO_BYTES = CgroupFile(
    "blkio.throttle.io_service_bytes_recursive",
    "devices",
    other_name="blkio.throttle.io_service_bytes",
)


def number(name: str) -> Field:
    return CgroupFile(name).field()


def memory_stat(v1: str, v2: str) -> dict[str, Field]:
    return {"v1": MEMORY_STAT.field(v1), "v2": MEMORY_STAT.field(v2)}


CPU_USAGE = Reading(
    "cpu_usage",
    "counter",
    v1=CgroupFile("cpuacct.usage", cadence="tick").field(),
    v2=CPU_STAT.field("usage_usec", MICROSECOND),
)
CPU_USER = Reading(
    "cpu_user",
    "counter",
    v1=CPUACCT_STAT.field("user", CLOCK_TICK),
    v2=CPU_STAT.field("user_usec", MICROSECOND),
)
CPU_SYSTEM = Reading(
    "cpu_system",
    "counter",
    v1=CPUACCT_STAT.field("system", CLOCK_TICK),
    v2=CPU_STAT.field("system_usec", MICROSECOND),
)
CPU_THROTTLED = Reading(
    "cpu_throttled",
    "counter",
    v1=CPU_STAT_V1.field("throttled_time"),
    v2=CPU_STAT.field("throttled_usec", MICROSECOND),
)

_CPUSET = CgroupFile("cpuset.cpus", "cpu_list").field()
CPUSET = Reading("cpuset", v1=_CPUSET, v2=_CPUSET)
PARENT_CPUSET = Reading(
    "parent_cpuset", v1=CgroupFile("../cpuset.cpus", "cpu_list", "rare").field()
)
USABLE_CPUS = Reading(
    "usable_cpus",
    v1=CgroupFile("cpuset.effective_cpus", "cpu_list", "rare", "cpuset.cpus").field(),
    v2=CgroupFile("cpuset.cpus.effective", "cpu_list", "rare", "cpuset.cpus").field(),
)

MEMORY_USAGE = Reading(
    "memory_usage",
    "instant",
    v1=CgroupFile("memory.usage_in_bytes", cadence="tick").field(),
    v2=CgroupFile("memory.current", cadence="tick").field(),
)
MEMORY_LIMIT = Reading("memory_limit", v1=number("memory.limit_in_bytes"), v2=number("memory.max"))
MEMORY_PEAK = Reading(
    "memory_peak",
    "peak",
    v1=CgroupFile("memory.max_usage_in_bytes", cadence="memory").field(),
    v2=CgroupFile("memory.peak", cadence="memory").field(),
)
MEMORY_ANON = Reading("memory_anon", "instant", **memory_stat("total_rss", "anon"))
MEMORY_SHMEM = Reading("memory_shmem", "instant", **memory_stat("total_shmem", "shmem"))
MEMORY_FILE = Reading("memory_file", "instant", **memory_stat("total_cache", "file"))
MEMORY_INACTIVE_FILE = Reading(
    "memory_inactive_file", "instant", **memory_stat("total_inactive_file", "inactive_file")
)
MEMORY_SWAP = Reading(
    "memory_swap", "instant", v1=MEMORY_STAT.field("total_swap"), v2=number("memory.swap.current")
)
MAJOR_FAULTS = Reading("major_faults", "counter", **memory_stat("total_pgmajfault", "pgmajfault"))
# On v1 the sampler sums memory.oom_control over the job's tree.
OOM_KILLS = Reading("oom_kills", "counter", v2=MEMORY_EVENTS.field("oom_kill"))

STALLS = {
    (resource, kind): Reading(
        f"{resource}_{kind}_stall",
        "counter",
        v2=CgroupFile(f"{resource}.pressure", "pressure").field(kind, MICROSECOND),
    )
    for resource in ("cpu", "memory", "io")
    for kind in ("some", "full")
}
IO_READ = Reading("io_read", "counter", v1=BLKIO_BYTES.field("Read"), v2=IO_STAT.field("rbytes"))
IO_WRITTEN = Reading(
    "io_written", "counter", v1=BLKIO_BYTES.field("Write"), v2=IO_STAT.field("wbytes")
)

POPULATED = Reading(
    "populated", "instant", v2=CgroupFile("cgroup.events", "keyed", "event").field("populated")
)

# Kept by the sampler. Cores and ratios are in millionths.
PROCESSES = Reading("processes", "instant")
THREADS = Reading("threads", "instant")
CPU_WINDOW_MAX = Reading("cpu_window_max")
MEMORY_WINDOW_MAX = Reading("memory_window_max")
MEMORY_SEEN_PEAK = Reading("memory_seen_peak", "peak")
RESIDENT_PEAK = Reading("resident_peak", "peak")
# Between the shares that real jobs keep to (none, a quarter, half, all), so noise crosses none.
BUSY_BOUNDS = (0.1, 0.35, 0.65, 0.9, 1.1)
BUSY_SUM = Reading("busy_sum", "counter")
BUSY_BUCKETS = tuple(Reading(f"busy_bucket_{i}", "counter") for i in range(len(BUSY_BOUNDS) + 1))

# csrc/ knows these by name, and reads them whatever the schemas ask for.
SAMPLERS_OWN = (
    CPU_USAGE,
    MEMORY_USAGE,
    MEMORY_LIMIT,
    MEMORY_ANON,
    MEMORY_SHMEM,
    USABLE_CPUS,
    POPULATED,
    PROCESSES,
    THREADS,
    OOM_KILLS,
    CPU_WINDOW_MAX,
    MEMORY_WINDOW_MAX,
    MEMORY_SEEN_PEAK,
    RESIDENT_PEAK,
    BUSY_SUM,
    *BUSY_BUCKETS,
)
