"""How Grid Engine's users write requests and job ids."""

import re
from collections.abc import Iterator

from jobmeter.model.request import ResourceRequest
from jobmeter.schedulers.submit_side import SubmitSide, format_memory, format_time_limit

_TASK = re.compile(r"([0-9]+)\..+")


class GridEngineSubmitSide(SubmitSide):
    id_examples = ("77.3",)

    def array_id(self, typed: str) -> str:
        # `bare_id` keeps what follows the dot, since task 77.4 is not job 77.
        return task[1] if (task := _TASK.fullmatch(typed)) else typed

    def directives(self, request: ResourceRequest) -> Iterator[str]:
        slots = request.cpus or 1
        if request.changed & {"nodes", "cpus"}:
            # Each site names its parallel environments; these are the usual names.
            yield f"#$ -pe {'mpi' if request.nodes > 1 else 'smp'} {slots * request.nodes}"
        if "gpus" in request.changed and request.gpus:
            yield f"#$ -l gpu={request.gpus}"
        if request.memory:  # for each slot
            yield f"#$ -l mem_free={format_memory(request.memory / slots, 'M', 'G')}"
        if request.seconds:
            yield f"#$ -l h_rt={format_time_limit(request.seconds)}"
