"""What a job should request."""

from dataclasses import dataclass, field


@dataclass
class ResourceRequest:
    """The advised resources, for each node. None is unknown, and is left as it was."""

    nodes: int
    cpus: int | None
    gpus: int | None
    memory: int | None = None
    seconds: int | None = None
    uses_processes: bool = False  # rather than threads
    changed: set[str] = field(default_factory=set)  # of `nodes`, `cpus` and `gpus`
    memory_need_known: bool = True
    reasons: list[str] = field(default_factory=list)
