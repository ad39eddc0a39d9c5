"""A request as lines of a job script."""

from collections.abc import Iterator

from jobmeter.model.request import ResourceRequest
from jobmeter.schedulers.submit_side import SubmitSide, clock, size


class GridEngineSubmitSide(SubmitSide):
    def directives(self, request: ResourceRequest) -> Iterator[str]:
        slots = request.cpus or 1
        if request.changed & {"nodes", "cpus"}:
            # Each site names its parallel environments; these are the usual names.
            yield f"#$ -pe {'mpi' if request.nodes > 1 else 'smp'} {slots * request.nodes}"
        if "gpus" in request.changed and request.gpus:
            yield f"#$ -l gpu={request.gpus}"
        if request.memory:  # for each slot
            yield f"#$ -l mem_free={size(request.memory / slots, 'M', 'G')}"
        if request.seconds:
            yield f"#$ -l h_rt={clock(request.seconds)}"
