"""A job's facts from Slurm's variables, as a Prolog or a task is given them."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from jobmeter.base.files import whole_number
from jobmeter.model import gpu_names
from jobmeter.model.facts import Facts
from jobmeter.schedulers.slurm import hostlist
from jobmeter.schedulers.slurm.allocation import GpuVariables, SlurmAllocation
from jobmeter.schedulers.slurm.config import Config

_UNLIMITED = 365 * 86400  # how far off Slurm puts the end of a job with no time limit
_CPU_GROUP = re.compile(r"([0-9]{1,6})(?:\(x([0-9]{1,6})\))?")


class _Share(NamedTuple):
    """This node's place in a job."""

    cpus: int | None
    nodes: int | None
    position: int | None  # among the job's nodes
    has_node_list: bool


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
    share = _share(variables)
    names = ["SLURM_JOB_GPUS", "SLURM_STEP_GPUS"]
    if (share.nodes or 1) > 1 and "SLURM_STEP_ID" in variables:
        del names[0]  # srun carries the batch host's to every node
    gpus = next((GpuVariables(name, variables[name]) for name in names if name in variables), None)
    restarts = whole_number(variables.get("SLURM_RESTART_COUNT", "0"))
    return _trusted_facts(variables, restarts, share, gpus)


def prolog_facts(variables: Mapping[str, str], config: Config) -> Facts:
    share = _share(variables)
    restarts = whole_number(variables.get("SLURM_JOB_RESTART_COUNT"))
    facts = _trusted_facts(variables, restarts, share, _prologs_gpus(variables, share, config))
    tasks = whole_number(variables.get("SLURM_JOB_NTASKS")) or 0
    own = SlurmAllocation(
        slurm_conf=slurm_conf(variables),
        # For a range of nodes, Slurm works it out from the fewest.
        tasks=tasks if tasks >= (share.nodes or 1) else None,
        is_exclusive=_is_exclusive(variables),
    )
    return replace(
        facts,
        uid=whole_number(variables.get("SLURM_JOB_UID")),
        user=variables.get("SLURM_JOB_USER") or None,
        allocation=facts.allocation.overruled_by(own),
    )


def _is_exclusive(variables: Mapping[str, str]) -> bool | None:
    """Until 26.05 brought a variable for it, no oversubscription meant exclusive."""
    shares = variables.get("SLURM_JOB_OVERSUBSCRIBE")
    if variables.get("SLURM_JOB_EXCLUSIVE", "NODE" if shares == "NO" else "") == "NODE":
        return True
    return False if shares == "YES" else None


def slurm_conf(variables: Mapping[str, str]) -> str | None:
    """An absolute path without `..`, which therefore stays under the rootfs."""
    path = variables.get("SLURM_CONF", "")
    return sys.intern(os.path.normpath(path)) if path.startswith("/") else None


def _prologs_gpus(
    variables: Mapping[str, str], share: _Share, config: Config
) -> GpuVariables | None:
    """None where they may be another node's. Empty says that the job has no GPU here."""
    indices, visible = (variables.get(n, "") for n in ("SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"))
    if (share.nodes or 1) > 1 and share.position != 0:
        # slurmd looks this node's position in a step's list up in the job's table of GPUs.
        if share.position is None and (share.has_node_list or not config.runs_prolog_at_allocation):
            return None
        # With RunInJob only the first node is told its GPUs, until 25.11, which brought SLUIDs.
        may_run_in_job = config.runs_hooks_in_job or not config.file
        if may_run_in_job and not indices and "SLURM_JOB_SLUID" not in variables:
            return None
    return GpuVariables("SLURM_JOB_GPUS", indices, visible)


def _trusted_facts(
    variables: Mapping[str, str], restarts: int | None, share: _Share, gpus: GpuVariables | None
) -> Facts:
    start = whole_number(variables.get("SLURM_JOB_START_TIME")) or None
    end = whole_number(variables.get("SLURM_JOB_END_TIME"))
    of_job = gpus.value if gpus and gpus.name == "SLURM_JOB_GPUS" else None  # a step may have fewer
    return Facts(
        run=None if restarts is None else restarts + 1,
        account=variables.get("SLURM_JOB_ACCOUNT") or None,
        queue=variables.get("SLURM_JOB_PARTITION") or None,
        start_time=start,
        time_limit=end - start if start and end and 0 < end - start < _UNLIMITED else None,
        allocation=SlurmAllocation(
            cpus=share.cpus,
            gpus=None if of_job is None else len(set(gpu_names.split(of_job))),
            nodes=share.nodes,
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


def _share(variables: Mapping[str, str]) -> _Share:
    """The count of nodes and the list of CPUs are always the job's, but not so the node list.

    Without PrologFlags=Alloc, a sister's Prolog is given that of the step that first reached it.
    """
    groups = _cpu_groups(variables.get("SLURM_JOB_CPUS_PER_NODE", ""))
    nodes = whole_number(variables.get("SLURM_JOB_NUM_NODES")) or sum(n for _, n in groups) or None
    listed = variables.get("SLURM_JOB_NODELIST") or variables.get("SLURM_NODELIST", "")  # 22.05
    position = _position(variables.get("SLURMD_NODENAME", ""), listed, nodes)
    return _Share(_cpus_at(position, groups), nodes, position, bool(listed))


def _cpu_groups(text: str) -> list[tuple[int, int]]:
    """CPUs and nodes for each item of a list such as `72(x2),36`."""
    matches = [_CPU_GROUP.fullmatch(group) for group in text.split(",")]
    groups = [(int(match[1]), int(match[2] or 1)) for match in matches if match]
    return groups if len(groups) == len(matches) else []


def _position(name: str, listed: str, nodes: int | None) -> int | None:
    """None unless the list is the whole job's."""
    try:
        names = hostlist.first(listed)
        return names.index(name) if len(names) == nodes else None
    except ValueError:
        return None


def _cpus_at(position: int | None, groups: list[tuple[int, int]]) -> int | None:
    if len({cpus for cpus, _ in groups}) == 1:
        return groups[0][0]
    if position is not None:
        for cpus, count in groups:
            if (position := position - count) < 0:
                return cpus
    return None
