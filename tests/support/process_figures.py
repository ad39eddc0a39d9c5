"""What some processes add up to, worked out from their files in plain Python."""

import os

TICK = 1 / os.sysconf("SC_CLK_TCK")
ONLY_FROM_CGROUPS = (
    "cpu_throttled_seconds_total",
    "memory_limit_bytes",
    "memory_cache_bytes",
    "memory_working_set_bytes",
    "oom_kills_total",
    "pressure_stall_seconds_total",
    "io_read_bytes_total",
    "io_written_bytes_total",
)


def stat_of(proc, pid):
    """The fields by their numbers in proc(5)."""
    fields = (proc / f"{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    return {number: int(field) for number, field in enumerate(fields[1:], start=4)}


def sizes_of(proc, pid):
    lines = (line.split() for line in (proc / f"{pid}/status").read_bytes().splitlines())
    return {line[0].decode()[:-1]: int(line[1]) * 1024 for line in lines if line[-1] == b"kB"}


def figures_of(proc, pids, starters=()):
    """Of a starter, only what it has reaped counts."""
    stats, sizes = [stat_of(proc, pid) for pid in pids], [sizes_of(proc, pid) for pid in pids]
    reapers = stats + [stat_of(proc, pid) for pid in starters]

    def total(own, reaped):
        return sum(stat[own] for stat in stats) + sum(stat[reaped] for stat in reapers)

    anon = sum(size.get("RssAnon", 0) for size in sizes)
    shmem = max(size.get("RssShmem", 0) for size in sizes)
    return {
        "cpu_usage_seconds_total": (total(14, 16) + total(15, 17)) * TICK,
        "cpu_user_seconds_total": total(14, 16) * TICK,
        "cpu_system_seconds_total": total(15, 17) * TICK,
        "memory_major_faults_total": total(12, 13),
        "memory_usage_bytes": anon + shmem,
        "memory_anon_bytes": anon,
        "memory_shmem_bytes": shmem,
        "memory_swap_bytes": sum(size.get("VmSwap", 0) for size in sizes),
        "processes": len(pids),
        "threads": sum(stat[20] for stat in stats),
    }
