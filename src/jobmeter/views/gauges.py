"""Use against allocation: the headline figures of a node."""

from collections.abc import Sequence
from dataclasses import dataclass

from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage, mean, ratio, total


@dataclass(frozen=True)
class Gauge:
    title: str
    ratio: float | None
    detail: str


def node_summary(shares: Sequence[NodeUsage]) -> str:
    running = sum(share.running for share in shares)
    parts = [f"{formatting.counted(running, 'job')} running"]
    if ended := len(shares) - running:
        parts.append(f"{ended} just ended")
    if kills := sum(share.oom_kills for share in shares):
        parts.append(formatting.counted(kills, "OOM kill"))
    return ", ".join(parts)


def node_gauges(shares: Sequence[NodeUsage]) -> list[Gauge]:
    """A ratio counts only the jobs whose allocation is known."""
    live = [share for share in shares if share.running]
    cpu = [(share.shown_cores, share.cpus) for share in live]
    memory = [(share.shown_memory, share.memory_allocated) for share in live]
    gauges = []
    for title, pairs, form, unit in (
        ("CPU", cpu, formatting.cores, " cores"),
        ("Memory", memory, formatting.size, ""),
    ):
        bounded = [pair for pair in pairs if pair[1]]
        used = total(used for used, _ in bounded or pairs)
        allocated = total(allocated for _, allocated in bounded)
        detail = f"{form(used)} of {form(allocated)}" if bounded else form(used or 0)
        gauges.append(Gauge(title, ratio(used, allocated), detail + unit))
    if gpus := {gpu.name: gpu for share in live for gpu in share.gpus}:
        busy = mean(gpu.utilization for share in live for gpu in share.gpus)
        gauges.append(Gauge("GPU", busy, f"of {formatting.counted(len(gpus), 'GPU')}"))
    return gauges
