"""What the tracker and process mode ask of a scheduler on a compute node."""

import math
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from jobmeter.base.findings import Finding
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.model.job import JobView

LISTED = float("inf")


@dataclass(frozen=True, slots=True)
class Record:
    """What the spool says of a job."""

    facts: Facts
    live_until: float = LISTED  # the time of day until which this alone keeps the job live
    ending: Facts | None = None  # set once the scheduler has closed the run
    complete: bool = True  # false asks to be read again soon, without an inotify event
    good_for: float = math.inf  # seconds, where it can change with no inotify event
    is_last: bool = False  # with `ending`: the scheduler will write no more of this run
    over_by: float | None = None  # with `ending`: a time of day by which its own work had ended
    # With `ending`, for an agent that was away: when it was written, and how the run began.
    closed_time: float | None = None
    opening: Facts | None = None


@dataclass(frozen=True, slots=True)
class Sighting:
    """A claimed cgroup, and what is known around it."""

    path: str
    directories: Sequence[str]  # in each hierarchy that has it, the best for processes first
    listed: Collection[str]  # the ids in the scheduler's spool
    is_young: bool  # the scheduler may still be setting it up
    jobid: str | None = None  # once it is identified
    spool_is_readable: bool = True


@dataclass(frozen=True, slots=True)
class Origin:
    """Where the processes of a job with no cgroup come from. Only root may have chosen it."""

    # A starter is root's process, from which they descend. A shepherd is a starter that has
    # children of its own before the job. A subreaper is a starter that orphans come back to, so
    # that descent alone tells the job's processes. A session has the pid as its id.
    kind: Literal["starter", "shepherd", "subreaper", "session"]
    pid: int
    noted_at: float | None = None  # a time of day at which the pid was in this use
    group: int | None = None  # the supplementary group that a starter gives them
    strangers: Container[int] = field(default=(), compare=False)  # its children that are no job's


@dataclass(frozen=True, slots=True)
class Spool:
    directory: Path
    expected: bool  # whether the node's configuration says that it should be readable
    has_job_directories: bool = False  # a file that comes or goes in one of them changes its job


class NodeSide:
    """Override what applies. Calls that read files run under a deadline and may raise `OSError`."""

    name: str
    cluster: str | None = None
    has_steps = False
    hides_jobs: bool | None = None  # from other users. None while the node cannot tell
    # How long a new job may wait for its run number, where a spool is readable.
    patience: float = 0
    has_new_spools = False  # `record` has learnt something that changes the answer of `spools`

    def claims(self, path: str) -> bool:
        """Whether a cgroup, by its path in a hierarchy, should be a job's. Reads no file."""
        return False

    def holds_jobs(self, path: str) -> bool:
        """Whether jobs' cgroups, or their parents, can appear directly below one. Reads no file.

        Those, and the slices and services at the top, are watched. A job elsewhere is found too,
        but the first one there can be a rescan late.
        """
        return False

    def leads_on(self, path: str) -> bool:
        """Whether to search below a cgroup even if it is a job's, or is not root's."""
        return False

    def step_of(self, name: str) -> str | None:
        """The step that a directory directly below a job's stands for."""
        return None

    def step_directory(self, step: str) -> str:
        """The reverse of `step_of`."""
        return step

    def step_tasks(self, step: str) -> str:
        """On v2, the cgroup below a job's that has a step's tasks and its limits."""
        return self.step_directory(step)

    def identify(self, sighting: Sighting) -> str | None:
        """The job's id. After None the question is asked again, ever less often."""
        return None

    def inspect(
        self, sighting: Sighting, files: Sequence[Path], known: Facts
    ) -> tuple[Facts, bool]:
        """What a job's cgroup and processes add to `known`, and whether that is all to come."""
        return UNKNOWN, True

    def suspends_by_freezing(self) -> bool:
        """Whether to ask for `frozen_parts`. Reads no file."""
        return False

    def frozen_parts(self, directory: str, is_v2: bool) -> Iterable[str]:
        """The cgroups below a job's that are all frozen while it is suspended, the oldest first."""
        return ()

    def awaits_answer(self, inspected: Facts) -> bool:
        """Whether `inspect` could add to these though the cgroup stays as it is. Reads no file."""
        return False

    def spools(self) -> Sequence[Spool]:
        """The directories whose entries stand for jobs. Asked at every rescan."""
        return ()

    def job_of(self, directory: Path, entry: str) -> str | None:
        """The job that an entry of a spool belongs to. Reads no file."""
        return None

    def jobs_of(self, directory: Path, entry: str) -> Sequence[str]:
        """In place of `job_of`, where only an entry's content tells which of some ids is right."""
        jobid = self.job_of(directory, entry)
        return (jobid,) if jobid else ()

    def record(self, jobid: str, files: Sequence[Path]) -> Record | None:
        """Read a job's entries, of which there is at least one."""
        return None

    def continues(self, earlier: Facts, later: Facts, listed: bool) -> bool | None:
        """Whether a new cgroup or record goes on with the run of one that is gone.

        `listed` says that the spool never gave the run up. None means that it is too early to say.
        """
        return False

    def may_continue(self, facts: Facts) -> bool:
        """Whether `continues` could say yes of a run that has ended, and is not listed."""
        return False

    def may_have_processes(self, facts: Facts) -> bool:
        """Whether `origins` could tell anything of a job with no cgroup. Reads no file."""
        return False

    def expects_cgroup(self, facts: Facts) -> bool:
        """Whether a job that is known without a cgroup is likely to get one. Reads no file."""
        return True

    def origins(
        self, jobid: str, files: Sequence[Path], known: Facts
    ) -> tuple[Collection[Origin], Facts]:
        """Asked only of a job with no cgroup, on another thread. The facts add to `known`."""
        return (), UNKNOWN

    def ask_processes(self, pids: Sequence[int]) -> Facts | None:
        """What some processes of a job with no cgroup tell. None if later ones might tell more."""
        return UNKNOWN

    def findings(self, cgroups: int, jobs: Sequence[JobView]) -> Iterable[Finding]:
        """For `doctor`, given its count of cgroups and its jobs. Nothing if it is not here."""
        return ()
