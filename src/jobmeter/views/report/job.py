"""A job as its report sees it: runs, each made of its nodes' shares."""

from dataclasses import dataclass, field

from jobmeter.views.node_usage import Gpu, NodeUsage, highest, known, mean, ratio, total


@dataclass
class Run:
    shares: list[NodeUsage]

    @property
    def number(self) -> str:
        return max(share.run for share in self.shares)

    @property
    def labels(self) -> dict[str, str]:
        return {key: value for share in self.shares for key, value in share.labels.items()}

    @property
    def start(self) -> float:
        return min(share.start for share in self.shares)

    @property
    def end(self) -> float:
        return max(share.end for share in self.shares)

    @property
    def elapsed(self) -> float:
        return max(0.0, self.end - self.start)

    @property
    def running(self) -> bool:
        return any(share.running for share in self.shares)

    @property
    def lost(self) -> bool:
        return all(share.lost for share in self.shares)

    @property
    def time_limit(self) -> float | None:
        return highest(share.time_limit for share in self.shares)

    @property
    def time_efficiency(self) -> float | None:
        return ratio(self.elapsed, self.time_limit)

    @property
    def timed_out(self) -> bool:
        """Exit code 0 is no proof against it: that is what Slurm tells a node after a time-out."""
        enough = 1 if self.exit_code == 0 else 0.99
        return (self.time_efficiency or 0) >= enough and not self.running

    @property
    def exit_code(self) -> int | None:
        codes = known(share.figures.get("exit_code") for share in self.shares)
        return int(max(codes, key=abs)) if codes else None

    @property
    def oom_kills(self) -> int:
        return sum(share.oom_kills for share in self.shares)

    @property
    def finished_work(self) -> bool:
        """As far as the nodes know. Most schedulers do not tell them an exit code."""
        return self.state in ("completed", "ended")

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        if self.lost:
            return "lost"
        if self.oom_kills and self.exit_code != 0:
            return "out of memory"
        if self.timed_out:
            return "out of time"
        if self.exit_code == 0 and self.labels.get("scheduler") == "slurm":
            return "ended"  # a cancelled or requeued job has 0 too
        return {None: "ended", 0: "completed"}.get(self.exit_code, "failed")

    @property
    def cpus(self) -> float | None:
        return total(share.cpus for share in self.shares)

    @property
    def cpu_seconds(self) -> float | None:
        return total(share.cpu_seconds for share in self.shares)

    @property
    def mean_cores(self) -> float | None:
        return total(share.mean_cores for share in self.shares)

    @property
    def allocated_cpu_seconds(self) -> float | None:
        return total(share.cpus * share.elapsed for share in self.shares if share.cpus)

    @property
    def cpu_efficiency(self) -> float | None:
        used = total(share.cpu_seconds for share in self.shares if share.cpus and share.elapsed)
        return ratio(used, self.allocated_cpu_seconds)

    @property
    def memory_needed(self) -> float | None:
        return total(share.memory_needed for share in self.shares)

    @property
    def memory_allocated(self) -> float | None:
        return total(share.memory_allocated for share in self.shares)

    @property
    def memory_efficiency(self) -> float | None:
        needed = total(share.memory_needed for share in self.shares if share.memory_allocated)
        return ratio(needed, self.memory_allocated)

    @property
    def gpus(self) -> list[Gpu]:
        return [gpu for share in self.shares for gpu in share.gpus]

    @property
    def gpu_efficiency(self) -> float | None:
        return mean(gpu.utilization for gpu in self.gpus)


@dataclass
class Job:
    runs: list[Run]  # oldest first
    cluster: str = ""
    scheduler_facts: dict[str, str] = field(default_factory=dict)  # from cluster mode
    notes: list[str] = field(default_factory=list)  # what the figures leave out

    @property
    def labels(self) -> dict[str, str]:
        return {**self.runs[-1].labels, **self.scheduler_facts}

    @property
    def title(self) -> str:
        raw = self.labels["jobid"]
        shown = self.labels.get("display_id", raw)
        return f"Job {raw}" if shown == raw else f"Job {shown} (raw id {raw})"


def same_owner(one: dict[str, str], other: dict[str, str]) -> bool:
    """A fact that one side lacks is no difference: an idle node may not know the owner."""
    return all(one[key] == other[key] for key in {"scheduler", "uid"} & one.keys() & other.keys())


def precedes(earlier: Run, later: Run) -> bool:
    """Whether these are two runs of one job, and not two jobs that were given the same id."""
    numbered = earlier.number.isdecimal() and later.number.isdecimal()
    return (
        numbered
        and int(earlier.number) < int(later.number)
        and same_owner(earlier.labels, later.labels)
    )
