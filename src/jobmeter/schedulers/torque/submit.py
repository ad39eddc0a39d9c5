"""How Torque's users write requests. Its job ids are written as PBS's are."""

from collections.abc import Iterator

from jobmeter.model.request import ResourceRequest
from jobmeter.schedulers.pbs.submit import PbsSubmitSide, walltime
from jobmeter.schedulers.submit_side import format_memory


class TorqueSubmitSide(PbsSubmitSide):
    def directives(self, request: ResourceRequest) -> Iterator[str]:
        if request.changed:
            gpus = f":gpus={request.gpus}" if request.gpus else ""
            yield f"#PBS -l nodes={request.nodes}:ppn={request.cpus or 1}{gpus}"
        if request.memory:  # for the whole job
            yield f"#PBS -l mem={format_memory(request.memory * request.nodes, 'mb', 'gb')}"
        yield from walltime(request)
