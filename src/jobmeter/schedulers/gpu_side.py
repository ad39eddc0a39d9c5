"""What the GPU collector asks of a scheduler."""

from collections.abc import Sequence

from jobmeter.model.gpu_names import Claim
from jobmeter.model.gpus import Card
from jobmeter.model.job import JobView


class GpuSide:
    fix: str  # for `doctor`: what would make the scheduler tell a job's GPUs
    is_polled = False  # its answer can change though `clues` has not

    def clues(self, job: JobView) -> object:
        """What `claims` goes by: a job is asked about again when this changes. Reads no file."""
        raise NotImplementedError

    def claims(self, job: JobView, cards: Sequence[Card]) -> list[Claim]:
        """Spellings of the job's GPUs, the best first, or none if the scheduler has not told.

        Runs under a deadline. Raises `OSError` and `ValueError`.
        """
        raise NotImplementedError

    def forget_configuration(self) -> None:
        """Called now and then, for changes that no file's time shows."""
