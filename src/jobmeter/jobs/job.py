"""One run of a job on this node."""

from dataclasses import dataclass, field

from jobmeter._native.sampler import Meter
from jobmeter.jobs.cgroups import Cgroup
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.model.gpus import Gpu


@dataclass(eq=False, slots=True)
class Job:
    scheduler: str
    jobid: str
    meter: Meter
    found_at: float  # on the monotonic clock
    found_time: float | None  # the time of day, unless it was there before the agent
    facts: Facts = UNKNOWN
    recorded_run: int | None = None  # as the spool tells it
    closed: bool = False  # the scheduler has said that this run is over

    cgroup: Cgroup | None = None
    cgroup_path: str | None = None  # of the last one that it had
    steps: dict[str, Cgroup] = field(default_factory=dict)
    source: str = "cgroup"
    gpus: tuple[Gpu, ...] = ()

    exported: bool = False
    run: int | None = None  # the label, fixed when it is first exported
    shown: bool = False  # exported, and not hidden by another job with the same labels
    ended_at: float | None = None
    end_time: float | None = None

    @property
    def live(self) -> bool:
        return self.ended_at is None

    @property
    def start_time(self) -> float | None:
        return self.facts.start_time or self.found_time

    @property
    def user(self) -> str | None:
        return self.facts.user or (None if self.facts.uid is None else str(self.facts.uid))


class JobObserver:
    """Called under `Roster.lock`, so it must not block."""

    def job_changed(self, job: Job) -> None:
        """The job may be new, or differ in any way. It need not be exported yet."""

    def job_dropped(self, job: Job) -> None:
        """Nothing more will be said of the job."""
