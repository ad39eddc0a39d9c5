"""Why a PBS node shows no jobs, or less of them than it could."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from jobmeter.base.files import read_assignments
from jobmeter.base.findings import CAPABILITY_FIX, Finding, some_jobs
from jobmeter.base.text import counted
from jobmeter.cgroup.hierarchies import is_v2
from jobmeter.model.job import JobView
from jobmeter.model.node import Node


def findings(
    node: Node, settings: Mapping[str, str], jobs: Path, cgroups: int, seen: Sequence[JobView]
) -> Iterator[Finding]:
    if not (settings or cgroups or os.path.isdir(jobs.parent.parent)):
        return
    try:
        files = [name for name in os.listdir(jobs) if name.endswith(".JB")]
    except OSError as error:
        denied = isinstance(error, PermissionError)
        yield Finding(
            "warn" if cgroups and not denied else "fail",
            f"PBS: {jobs}: {error.strerror}, so jobs have no user, queue or run number",
            CAPABILITY_FIX if denied else "give the MoM's PBS_HOME as --job.pbs_home",
            if_in_use=isinstance(error, FileNotFoundError),
        )
        return
    listed = counted(len(files), "job file")
    yield Finding("ok", f"PBS: {listed} in {jobs}, {counted(cgroups, 'job cgroup')}")
    is_on = _is_hook_on(jobs.parent / "hooks")
    without = [job.jobid for job in seen if job.live and not job.cgroup_path]
    if not without and (cgroups if is_on is None else is_on):
        return
    if is_v2(node.cgroups):
        yield Finding(
            "warn",
            "PBS: OpenPBS's pbs_cgroups hook does not work on cgroup v2, so jobs have no cgroups "
            "and are measured by processes",
            "boot with systemd.unified_cgroup_hierarchy=0 and enable the pbs_cgroups hook",
        )
    elif is_on:
        yield Finding(
            "warn",
            f"PBS: the cgroup hook is on, but made no cgroup for {some_jobs(without)}",
            "unless the jobs started before the hook was enabled, check exclude_hosts, "
            "exclude_vntypes and run_only_on_hosts in the hook's configuration",
        )
    else:
        yield Finding(
            "warn",
            "PBS: the pbs_cgroups hook is off, so jobs are measured by their processes",
            'qmgr -c "set hook pbs_cgroups enabled = true"',
        )


def _is_hook_on(hooks: Path) -> bool | None:
    """None if no file tells. A site may run its own copy of the hook, under another name."""
    states = []
    for file in hooks.glob("*cgroup*.HK"):
        with suppress(OSError):
            # A disabled hook's file stays, and an enabled one's lacks the line.
            settings = {name.lower(): value for name, value in read_assignments(file).items()}
            states.append(settings.get("enabled", "").lower() not in ("false", "f", "n", "0"))
    return any(states) if states else None
