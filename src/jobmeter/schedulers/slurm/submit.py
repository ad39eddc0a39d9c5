"""A request as lines of a job script."""

from collections.abc import Iterator

from jobmeter.model.request import ResourceRequest
from jobmeter.schedulers.submit_side import SubmitSide, clock, size


class SlurmSubmitSide(SubmitSide):
    def directives(self, request: ResourceRequest) -> Iterator[str]:
        # A node cannot see how cores were split between tasks, so only a change is spelled out.
        if request.changed & {"nodes", "cpus"}:
            yield f"#SBATCH --nodes={request.nodes}"
        if "cpus" in request.changed:
            tasks, each = (request.cpus, 1) if request.uses_processes else (1, request.cpus)
            yield f"#SBATCH --ntasks-per-node={tasks} --cpus-per-task={each}"
        if "gpus" in request.changed and request.gpus:
            yield f"#SBATCH --gres=gpu:{request.gpus}"
        if request.memory:
            yield f"#SBATCH --mem={size(request.memory, 'M', 'G')}"
        if request.seconds:
            yield f"#SBATCH --time={clock(request.seconds)}"
