"""The files that packaging/hooks/slurm-hook writes from a Prolog and an Epilog."""

import errno
import os
import re
import stat
from pathlib import Path

from jobmeter.base.files import read_assignments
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
        ending = Facts(exit_code=variables.exit_code(values))
        return Record(UNKNOWN, live_until=0, ending=ending, is_last=True)

    facts = variables.prolog_facts(values)
    if facts.run is None and facts.uid is None:
        raise OSError(errno.EBADMSG, "holds none of the variables of a Prolog", str(file))
    if facts.start_time and facts.time_limit:
        return Record(facts, live_until=facts.start_time + facts.time_limit)
    return Record(facts, live_until=os.lstat(file).st_mtime + _UNKNOWN_LIMIT)
