"""What is known of a job, other than its readings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from types import MappingProxyType

LONGEST_FACT = 4096  # bytes: a job's owner must not make us keep megabytes
_NOTHING: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True, slots=True)
class Facts:
    """None is unknown. Times are seconds, sizes are bytes, and shares are this node's."""

    run: int | None = None
    uid: int | None = None
    user: str | None = None
    account: str | None = None
    project: str | None = None
    queue: str | None = None
    name: str | None = None
    array_id: str | None = None
    array_index: str | None = None
    start_time: float | None = None
    time_limit: int | None = None
    cpus: int | None = None
    confines_cores: bool | None = None
    memory_requested: int | None = None
    suspended: bool | None = None
    exit_code: int | None = None
    cpu_time: tuple[float, float] | None = None  # user and system, by the scheduler's final count
    # Chosen values under the scheduler's own names, for GPUs, process mode and other schemas.
    details: Mapping[str, str] = field(default_factory=lambda: _NOTHING)

    def updated(self, newer: "Facts") -> "Facts":
        """These facts, overruled by what `newer` knows."""
        values = [
            getattr(self, name) if (value := getattr(newer, name)) is None else value
            for name in _PLAIN_FACTS
        ]
        details = {**self.details, **newer.details} if self.details else newer.details
        return Facts(*values, details=details)  # type: ignore[misc]


_PLAIN_FACTS = [fact.name for fact in fields(Facts) if fact.name != "details"]
UNKNOWN = Facts()
