"""A request as lines of a job script."""

from collections.abc import Iterator

from jobmeter.model.request import ResourceRequest
from jobmeter.schedulers.submit_side import SubmitSide, clock, size


class PbsSubmitSide(SubmitSide):
    def directives(self, request: ResourceRequest) -> Iterator[str]:
        if request.memory or request.changed:
            chunk = {
                "ncpus": request.cpus,
                "mpiprocs": request.uses_processes and request.cpus,
                "mem": request.memory and size(request.memory, "mb", "gb"),
                "ngpus": request.gpus,
            }
            amounts = "".join(f":{name}={amount}" for name, amount in chunk.items() if amount)
            yield f"#PBS -l select={request.nodes}{amounts}"
        yield from walltime(request)


def walltime(request: ResourceRequest) -> Iterator[str]:
    if request.seconds:
        yield f"#PBS -l walltime={clock(request.seconds)}"
