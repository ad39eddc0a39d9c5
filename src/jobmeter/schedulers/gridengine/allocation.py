"""What Grid Engine alone tells of a job's allocation."""

from dataclasses import dataclass

from jobmeter.model.allocation import Allocation


@dataclass(frozen=True, slots=True)
class GridEngineAllocation(Allocation):
    systemd_scope: str | None = None  # Open Cluster Scheduler puts the job in one
