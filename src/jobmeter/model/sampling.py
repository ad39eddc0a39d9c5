"""How often, and at what cost, the agent samples."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sampling:
    """Times are seconds."""

    interval: float = 0.1
    window: float = 60
    budget: float = 0.02
    shortest_rate_span: float = 0.05
    longest_look: float = 32  # between two looks at a job's processes; a power of two
    look_share: float = 1 / 16  # of the budget, for one collector's looks
    least_look_share: float = 1 / 64  # in its place, while the whole budget is spent
    descriptors: int = 512  # how many files may stay open
    node_cpus: int = 1 << 16
    cores: Sequence[int | None] = ()  # for each CPU, the first CPU of its core
    block_devices: str = "/sys/dev/block"
    vmstat: str = "/proc/vmstat"
