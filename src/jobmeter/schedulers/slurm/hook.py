"""The files that packaging/hooks/slurm-hook writes from a Prolog and an Epilog."""

import errno
import os
import re
import stat
from dataclasses import replace
from pathlib import Path

from jobmeter.base.files import read_assignments, whole_number
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import Record
from jobmeter.schedulers.slurm import variables

DIRECTORY = "/run/jobmeter/slurm"
PROGRAM = "/usr/libexec/jobmeter/slurm-hook"
ENTRY = re.compile(r"([0-9]{1,10})(\.closed)?")
_UNKNOWN_LIMIT = 86400


def check_only_root_writes(node: Node, path: Path) -> None:
    status = os.stat(path)
    if status.st_uid not in node.trusted_owners or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise OSError(errno.EPERM, "ignored, since others than root can write it", str(path))


def read(node: Node, file: Path) -> Record:
    """Raises `OSError`."""
    check_only_root_writes(node, file.parent)
    values = read_assignments(file, follow_links=False)
    if file.suffix:
        return Record(UNKNOWN, live_until=0, ending=Facts(exit_code=variables.exit_code(values)))

    restarts = whole_number(values.get("SLURM_JOB_RESTART_COUNT"))
    facts = variables.trusted_facts(values, restarts)
    # Empty says that the job has no GPU, and overrules whatever a task's environment claims.
    gpus = {
        "SLURM_JOB_GPUS": values.get("SLURM_JOB_GPUS") or values.get("SLURM_STEP_GPUS", ""),
        "CUDA_VISIBLE_DEVICES": values.get("CUDA_VISIBLE_DEVICES", ""),
    }
    facts = replace(
        facts,
        details={**facts.details, **gpus},
        uid=whole_number(values.get("SLURM_JOB_UID")),
        user=values.get("SLURM_JOB_USER") or None,
    )
    if facts.run is None and facts.uid is None:
        raise OSError(errno.EBADMSG, "holds none of the variables of a Prolog", str(file))
    if facts.start_time and facts.time_limit:
        return Record(facts, live_until=facts.start_time + facts.time_limit)
    return Record(facts, live_until=os.lstat(file).st_mtime + _UNKNOWN_LIMIT)
