"""What cluster mode asks of a scheduler."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jobmeter.base.commands import CommandEnvironment, Runner
from jobmeter.base.findings import Finding
from jobmeter.base.health import Health
from jobmeter.model.queue import ClusterInventory, ClusterNode, QueuedJob, Statistics
from jobmeter.model.request import QueueLimits
from jobmeter.model.verdict import Verdict
from jobmeter.schedulers.verdicts import common_verdict


class ClusterSide(ABC):
    """Reads a scheduler's jobs, nodes and statistics through its client commands.

    Each method raises `CommandError` without a complete answer, and `NotOffered` if this site has
    none to give. An answer of which the scheduler hides a part from us is not complete: the error
    then names the setting and its cure. A bad record is skipped and counted. All but `version` may
    run at once.
    """

    name: str
    environment = CommandEnvironment()  # of its commands
    # What `doctor` advises when `finished` raises `NotOffered`.
    finished_jobs_fix = ""

    def __init__(self, runner: Runner, health: Health) -> None:
        # A runner serves one scheduler at a time.
        runner.environment = self.environment
        self._runner = runner
        self._health = health

    @abstractmethod
    def version(self) -> str:
        """The scheduler's version, which also shows that it is this scheduler.

        Raises `NotInstalled` for another scheduler, and `UserError` for one too old to read.
        """

    def cluster_name(self) -> str:
        """What the scheduler calls this cluster. The history knows it by that for years."""
        return self.name

    def controller_account(self) -> tuple[str, int] | None:
        """The name and uid as which its controller runs, if not root's. It runs no command."""
        return None

    def hides_jobs(self) -> bool | None:
        """Whether it last hid jobs from other users; None if it never told. It runs no command."""
        return False

    @abstractmethod
    def jobs(self) -> Sequence[QueuedJob]:
        """Waiting and running jobs, and any finished ones that come with them."""

    @abstractmethod
    def finished(self, since: float, until: float | None = None) -> Sequence[QueuedJob]:
        """At least the jobs that ended from `since` to `until`, or to now.

        The runs after which a job was requeued are among them, marked `runs_again`.
        A long outage is made up for in slices, so the work should follow the span's length.
        """

    @abstractmethod
    def nodes(self) -> ClusterInventory[ClusterNode]:
        """All nodes and queues."""

    @abstractmethod
    def statistics(self) -> Statistics:
        """The values of the `hpc_scheduler_` series."""

    def queue_limits(self, inventory: ClusterInventory[ClusterNode]) -> Mapping[str, QueueLimits]:
        """The most that each queue grants. It is asked only every few minutes."""
        memory = {queue: node.memory_bytes for queue, node in inventory.largest_nodes().items()}
        return {queue: QueueLimits(None, memory.get(queue) or None) for queue in inventory.queues}

    def combine(  # noqa: B027
        self, jobs: Sequence[Any], inventory: ClusterInventory[Any] | None
    ) -> None:
        """Adds to a poll's jobs what only its nodes tell. It runs no command."""

    def verdicts(self, job: Any) -> Sequence[Verdict]:  # noqa: ANN401
        """For the history, from one of its jobs that has started or ended. It runs no command.

        A node's record joins only a verdict that names the node, which this default cannot.
        """
        return [common_verdict(self.name, job)]

    def findings(self) -> Iterable[Finding]:
        """For `doctor --cluster`: the scheduler's settings that cost series or distort them."""
        return ()
