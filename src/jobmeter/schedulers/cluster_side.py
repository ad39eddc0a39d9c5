"""What cluster mode asks of a scheduler."""

from collections.abc import Sequence
from typing import Protocol

from jobmeter.model.queue import ClusterInventory, QueuedJob, Statistics


class ClusterSide(Protocol):
    """A scheduler. It only reads.

    Each method raises `CommandError` without a whole answer, and `NotOffered` if this site has
    none to give. A bad record is skipped and counted. All but `version` may run at once.
    """

    name: str

    def version(self) -> str:
        """Raises `NotInstalled` for another scheduler, `UserError` for one too old to read."""

    def jobs(self) -> Sequence[QueuedJob]:
        """Waiting and running jobs, and any finished ones that come with them."""

    def finished(self, since: float) -> Sequence[QueuedJob]:
        """At least the jobs that ended after `since`."""

    def nodes(self) -> ClusterInventory: ...

    def health(self) -> Statistics: ...
