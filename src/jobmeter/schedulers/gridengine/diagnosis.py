"""Why a Grid Engine node shows no jobs, or less of them than it could."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from jobmeter.base.findings import CAPABILITY_FIX, Finding
from jobmeter.base.text import counted
from jobmeter.model.node import Node
from jobmeter.schedulers.gridengine import places

_SPOOL_FIX = "set --gridengine.spool to the execd_spool_dir that `qconf -sconf` shows"


def findings(node: Node, spool: Path | None, cgroups: int) -> Iterator[Finding]:
    cells = places.cells(node)
    if not (spool or cells or cgroups):
        return
    level: Literal["warn", "fail"] = "warn" if cgroups else "fail"
    if not spool:
        installed = f"is installed in {cells[0]}" if cells else "has job cgroups"
        text = f"Grid Engine {installed}, but its spool was not found"
        yield Finding(level, text, _SPOOL_FIX, if_in_use=True)
        return
    active = spool / places.ACTIVE_JOBS
    try:
        jobs = os.listdir(active)
    except PermissionError:
        yield Finding("fail", f"Grid Engine: cannot read {active}", CAPABILITY_FIX)
        return
    except OSError as error:
        yield Finding(
            level,
            f"Grid Engine: {active}: {error.strerror}",
            "start sge_execd; if it knows this node by another name, set --hostname; or "
            f"{_SPOOL_FIX}",
            if_in_use=isinstance(error, FileNotFoundError),
        )
        return
    listed = counted(len(jobs), "job")
    yield Finding("ok", f"Grid Engine: {listed} in {active}, {counted(cgroups, 'job cgroup')}")
