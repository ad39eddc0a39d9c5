"""What one poll learned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from jobmeter.base.commands import Runner
from jobmeter.cluster.job_events import JobEvents
from jobmeter.cluster.tally import Tally, tally
from jobmeter.model.queue import AnyJob, AnyNode, ClusterInventory, Statistics
from jobmeter.model.request import QueueLimits

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Query(Generic[Answer]):
    """A command that a schema adds to each poll. It fails as a cluster side's methods do."""

    collector: str  # its label on `jobmeter_collector_success`
    run: Callable[[Runner], Answer]


@dataclass
class Snapshot(Generic[AnyJob, AnyNode]):
    """The scheduler's answers, in its own classes of job and node. One that failed is `None`."""

    time: float
    events: JobEvents[AnyJob]
    scheduler: str = ""
    version: str = ""
    jobs: Sequence[AnyJob] | None = None
    finished: Sequence[AnyJob] | None = None
    inventory: ClusterInventory[AnyNode] | None = None
    statistics: Statistics | None = None
    limits: Mapping[str, QueueLimits] = field(default_factory=dict)  # by queue
    answers: dict[Query[Any], Any] = field(default_factory=dict)
    # Each collector that this site offers, with the cause if it failed.
    failures: dict[str, str] = field(default_factory=dict)
    timed_out: set[str] = field(default_factory=set)  # those of them that missed a deadline
    hides_jobs: bool | None = None  # the scheduler does, from other users. None is unknown
    skipped_jobs: bool = False  # some record of the listing could not be read
    # With this poll, all jobs that ended in this span have been told. Later ones may still come.
    finished_span: tuple[float, float] | None = None
    records_lag: bool = True  # the scheduler may hold back records of any age

    @cached_property
    def tallies(self) -> list[Tally[AnyJob]]:
        return tally(self.jobs or ())

    def queues(self) -> list[str]:
        named = {alike.example.queue for alike in self.tallies}
        return sorted(named.union(self.inventory.queues if self.inventory else ()))

    def answer(self, query: Query[Answer]) -> Answer | None:
        return self.answers.get(query)


# For code that serves every scheduler.
AnySnapshot = Snapshot[Any, Any]
