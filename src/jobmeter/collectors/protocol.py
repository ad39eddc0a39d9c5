"""What a collector declares, what it is handed, and what it returns.

Every other module or package here has a `DECLARATION`, but `common`, the registry and the runner.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jobmeter.base.background import BackgroundCall
from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.findings import Finding
from jobmeter.base.flags import Flag
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.model.facts import Facts
from jobmeter.model.job import JobKey, JobView
from jobmeter.model.node import Node
from jobmeter.model.readings import Reading
from jobmeter.model.sampling import Sampling
from jobmeter.model.series import Family, Sample
from jobmeter.schedulers.node_side import NodeSide


class Surroundings(NamedTuple):
    """What all collectors know of the node and of the command that reads it."""

    node: Node
    hierarchies: Sequence[Hierarchy]
    schedulers: Mapping[str, NodeSide]
    sampling: Sampling
    once: bool  # the command takes one look, so nothing can be counted over time


class Services(NamedTuple):
    """What the runner does for one collector. Their CPU time counts against the budget."""

    # For calls that may hang, where the rest of a round is of use without them.
    calls: DeadlineRunner
    # Given a name and a timeout: for a call that no round should wait for.
    background: Callable[[str, float], BackgroundCall[Any]]
    # A job's latest value of a reading that some series in use needs.
    read: Callable[[JobView, Reading], int | None]
    # The job of a process, if some collector has told it in `Report.processes`.
    job_of_process: Callable[[int], JobKey | None]
    # The pids of a live job, from its cgroup or as some collector has told them.
    processes_of: Callable[[JobView], list[int]]
    # A job's `Report.details` so far, which may come from an earlier agent.
    details: Callable[[JobView], Mapping[str, Any]]
    # The last `Report.memo` that an earlier agent has saved, and whether since the node's boot.
    memo: Callable[[], tuple[Mapping[str, Any], bool]]


class Round(NamedTuple):
    """One call of a collector."""

    # All but the final. One that has just ceased to be live gets its last reading in this round.
    jobs: Sequence[JobView]
    now: float  # on the monotonic clock
    time: float  # of day
    is_tick: bool  # its interval has passed, or it has been idle
    at_scrape: bool  # a page is waiting for it
    risen: Collection[JobKey] = ()  # with `on_rise`, those that have since the last round
    is_budget_spent: bool = False  # by the whole agent, so what can wait should


@dataclass(slots=True)
class Report:
    """What a round has found."""

    # In place of the job's earlier ones. A job that is left out keeps those. Instant readings go
    # when the job ends, or when the collector raises or hangs.
    samples: dict[JobKey, Sequence[Sample]] = field(default_factory=dict)
    node_samples: Sequence[Sample] | None = None  # of label sets that are `of_node`
    # Keys for the job's JSON and record, in place of the earlier. Their values are shared.
    details: dict[JobKey, Mapping[str, Any]] = field(default_factory=dict)
    facts: dict[JobKey, Facts] = field(default_factory=dict)
    sources: dict[JobKey, str] = field(default_factory=dict)  # the jobs' `source` labels
    processes: Mapping[int, JobKey] | None = None  # by pid, for other collectors; None is as before
    memo: Mapping[str, Any] | None = None  # JSON for the next agent; None is as before

    success: bool = True
    is_idle: bool = False  # it needs no ticks until a job changes
    wake_at: float = math.inf  # it wants a round by then, tick or not
    # False makes the agent's start, and the jobs that have just ended, wait for a later round.
    is_complete: bool = True


class Collector:
    """Takes the readings. The runner calls it from one thread, and loads it only if needed."""

    def collect(self, round: Round) -> Report:
        """If this raises, the failure is counted, and it is called again ever more rarely."""
        raise NotImplementedError

    def findings(self, jobs: Sequence[JobView]) -> Iterable[Finding]:
        """For `doctor`, after one complete round."""
        return ()


class Declaration:
    """All that must be known of a source on a node that lacks it. Every agent imports this.

    A subclass's docstring goes into the series reference.
    """

    name: str  # gives --[no-]collector.NAME, and the `collector` label
    summary: str  # ends the sentence "It reads ...", for --help and the series reference
    families: Sequence[Family] = ()
    flags: Sequence[Flag[Any]] = ()
    # Readings of no series that it pushes, so as to `read` them again after the agent's restart.
    kept: Sequence[Reading] = ()

    # Seconds between ticks, which the budget can stretch; 0 for none. There are none while no job
    # is live, unless a family is `of_node`.
    interval: float = 0
    wakes_for_ticks = True  # or else its next round counts as the tick that is due
    is_sampler = False  # its ticks count in `jobmeter_sampler_*`
    on_change = False  # a round whenever a job changes, not only when it ends or the first comes
    reads_only_live_jobs = False  # a round whenever one of those changes, and no last reading
    on_rise = False  # a round when a job's memory has risen to about its peak or near its limit
    at_scrape = False  # a round before each page that shows what it reads; the page waits for it
    has_only_details = False  # for the JSON and the record, so /metrics needs no round of it
    # Of each of `Services.calls`. A round with no progress for twice as long counts as hanging.
    timeout: float = 2
    knows_all_jobs = False  # it must, so a command that runs inside one goes without it
    need_depends_on_jobs = True  # or else a job's later changes do not ask `is_needed` again
    order = 0  # the lower takes its first round earlier

    def __init__(self, surroundings: Surroundings) -> None:
        """Raises `UserError` for flags that cannot work."""
        self.surroundings = surroundings

    def is_needed(self, jobs: Sequence[JobView]) -> bool:
        """Whether the node has the source, or one of `jobs` calls for it. It must not hang.

        Asked at the start, at each scrape and as jobs change, until it says yes.
        """
        return True

    def load(self, services: Services) -> Collector:
        """Imports and opens what the source needs, on the collector's own thread."""
        raise NotImplementedError

    def findings_when_unneeded(self) -> Iterable[Finding]:
        return ()
