"""A job's CPU counters, from its processes and from its scheduler's final count."""

from jobmeter.cgroup import readings
from jobmeter.jobs.job import Job


def push_cpu_time(job: Job, user: int, system: int) -> None:
    """In nanoseconds. The processes miss the last interval, and the scheduler misses daemons."""
    if counted := job.facts.cpu_time:
        user, system = max(user, round(counted[0] * 1e9)), max(system, round(counted[1] * 1e9))
    job.meter.push(
        {readings.CPU_USER: user, readings.CPU_SYSTEM: system, readings.CPU_USAGE: user + system}
    )
