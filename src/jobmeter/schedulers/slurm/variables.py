"""A job's facts from Slurm's variables, as a Prolog or a task is given them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from jobmeter.base.files import whole_number
from jobmeter.model.facts import Facts
from jobmeter.schedulers.slurm import hostlist
from jobmeter.schedulers.slurm.allocation import GpuVariables, SlurmAllocation

_UNLIMITED = 365 * 86400  # how far off Slurm puts the end of a job with no time limit
_MOST_NODES = 1 << 17


def owners_facts(variables: Mapping[str, str]) -> Facts:
    """What no trusted file tells, and what does no harm if the job's owner lies."""
    array_id = whole_number(variables.get("SLURM_ARRAY_JOB_ID"))
    array_index = whole_number(variables.get("SLURM_ARRAY_TASK_ID"))
    in_array = array_id is not None and array_index is not None
    return Facts(
        name=variables.get("SLURM_JOB_NAME"),
        array_id=str(array_id) if in_array else None,
        array_index=str(array_index) if in_array else None,
    )


def task_facts(variables: Mapping[str, str]) -> Facts:
    """What only a site that trusts its users takes from a task's environment."""
    names = (name for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS") if name in variables)
    gpus = next((GpuVariables(name, variables[name]) for name in names), None)
    return _trusted_facts(variables, whole_number(variables.get("SLURM_RESTART_COUNT", "0")), gpus)


def prolog_facts(variables: Mapping[str, str]) -> Facts:
    # Empty says that the job has no GPU, and overrules whatever a task's environment claims.
    indices, visible = (variables.get(n, "") for n in ("SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"))
    restarts = whole_number(variables.get("SLURM_JOB_RESTART_COUNT"))
    return replace(
        _trusted_facts(variables, restarts, GpuVariables("SLURM_JOB_GPUS", indices, visible)),
        uid=whole_number(variables.get("SLURM_JOB_UID")),
        user=variables.get("SLURM_JOB_USER") or None,
    )


def _trusted_facts(
    variables: Mapping[str, str], restarts: int | None, gpus: GpuVariables | None
) -> Facts:
    start = whole_number(variables.get("SLURM_JOB_START_TIME")) or None
    end = whole_number(variables.get("SLURM_JOB_END_TIME"))
    return Facts(
        run=None if restarts is None else restarts + 1,
        account=variables.get("SLURM_JOB_ACCOUNT") or None,
        queue=variables.get("SLURM_JOB_PARTITION") or None,
        start_time=start,
        time_limit=end - start if start and end and 0 < end - start < _UNLIMITED else None,
        allocation=SlurmAllocation(
            cpus=_cpus_here(variables),
            node_name=variables.get("SLURMD_NODENAME"),
            gpu_variables=gpus,
        ),
    )


def exit_code(variables: Mapping[str, str]) -> int | None:
    """As a shell reports it: 128 plus the signal for a job that was killed."""
    if match := re.fullmatch(
        r"([0-9]{1,3}):([0-9]{1,3})", variables.get("SLURM_JOB_EXIT_CODE2", "")
    ):
        code, signal = int(match[1]), int(match[2])
    elif (status := whole_number(variables.get("SLURM_JOB_EXIT_CODE"))) is not None:
        code, signal = status >> 8 & 0xFF, status & 0x7F
    else:
        return None
    return 128 + signal if signal else code


def _cpus_here(variables: Mapping[str, str]) -> int | None:
    """This node's entry in a list such as `72(x2),36`."""
    groups = []
    for group in variables.get("SLURM_JOB_CPUS_PER_NODE", "").split(","):
        if not (match := re.fullmatch(r"([0-9]{1,6})(?:\(x([0-9]{1,6})\))?", group)):
            return None
        groups.append((int(match[1]), int(match[2] or 1)))
    if len({cpus for cpus, _ in groups}) == 1:
        return groups[0][0]
    try:
        nodes = list(islice(hostlist.expand(variables.get("SLURM_JOB_NODELIST", "")), _MOST_NODES))
        position = nodes.index(variables.get("SLURMD_NODENAME", ""))
    except (ValueError, RecursionError):
        return None
    for cpus, count in groups:
        if (position := position - count) < 0:
            return cpus
    return None
