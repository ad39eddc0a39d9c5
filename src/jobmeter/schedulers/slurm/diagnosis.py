"""Why a Slurm node shows no jobs, or less of them than it could."""

import errno
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from jobmeter.base.files import read_text
from jobmeter.base.findings import CAPABILITY_FIX, Finding
from jobmeter.base.text import counted
from jobmeter.cgroup.hierarchies import is_v2
from jobmeter.model.job import JobView
from jobmeter.model.node import Node
from jobmeter.schedulers.slurm import hook
from jobmeter.schedulers.slurm.config import Config

# Does nothing once the package is gone, and cannot fail: either would drain the node.
HOOK_LINE = f"[ ! -x {hook.PROGRAM} ] || {hook.PROGRAM} || true"
_HOOK_FIX = f"add this line to the site's own Prolog and Epilog scripts:\n{HOOK_LINE}"
_SCRIPT = "/etc/slurm/prolog-epilog"
_CALL = re.compile(rf"^(?![ \t]*#).*{re.escape(hook.PROGRAM)}", re.MULTILINE)


def findings(
    node: Node, config: Config, spools: Sequence[Path], cgroups: int, jobs: Sequence[JobView]
) -> Iterator[Finding]:
    if not (config.file or cgroups or any(map(os.path.isdir, spools))):
        return
    yield Finding("ok", f"Slurm: {counted(cgroups, 'job cgroup')}")
    yield from map(_spool, spools)
    if (named := os.environ.get("SLURM_CONF")) and not os.path.isfile(node.path(named)):
        yield Finding("warn", f"Slurm: SLURM_CONF is {named}, which is not a file", "correct it")
    if config.file:
        yield Finding("ok", f"Slurm: settings from {config.file}")
        yield from _plugins(node, config, cgroups)
    else:
        fix = (
            "set SLURM_CONF to its path, or call the hook from the Prolog, which passes on the "
            "path when the next job starts"
        )
        yield Finding("warn", "Slurm: no slurm.conf found", fix)
    yield from _hook(node, config, jobs)
    if os.geteuid() and any(job.facts.name is None for job in jobs):
        yield Finding(
            "warn",
            "Slurm: some job names and array ids are missing, because the agent cannot read the "
            "environments of the jobs' tasks",
            "to grant the service cap_sys_ptrace, which can read any process's memory:\n"
            "install -D -m 644 -t /etc/systemd/system/jobmeter.service.d "
            "/usr/share/jobmeter/job-names.conf && systemctl daemon-reload && "
            "systemctl restart jobmeter",
            is_of_rights=True,
        )


def _spool(spool: Path) -> Finding:
    try:
        os.listdir(spool)
        for entry in spool.glob("job[0-9]*"):
            os.listdir(entry)
    except PermissionError as error:
        return Finding("warn", f"Slurm: cannot read {error.filename}", CAPABILITY_FIX)
    except OSError as error:
        fix = "start slurmd, or give its SlurmdSpoolDir as --slurm.spool"
        return Finding("warn", f"Slurm: spool {spool}: {error.strerror}", fix)
    return Finding("ok", f"Slurm: spool {spool}")


def _plugins(node: Node, config: Config, cgroups: int) -> Iterator[Finding]:
    confines = config.lists("TaskPlugin", "task/cgroup", "cgroup")
    accounts = config.lists("JobAcctGatherType", "jobacct_gather/cgroup")
    if not (config.makes_cgroups or cgroups):
        yield Finding(
            "warn",
            "Slurm: no cgroup plugin is on, so jobs have no cgroups and are measured by processes",
            "set ProctrackType=proctrack/cgroup, TaskPlugin=task/cgroup and "
            "JobAcctGatherType=jobacct_gather/cgroup in slurm.conf",
        )
        return
    if not (accounts or is_v2(node.cgroups)):
        yield Finding(
            "warn",
            "Slurm: on cgroup v1, jobs get no CPU counter without the accounting plugin",
            "set JobAcctGatherType=jobacct_gather/cgroup in slurm.conf",
        )
    if not (confines and config.enables("ConstrainCores") and config.enables("ConstrainRAMSpace")):
        yield Finding(
            "warn",
            "Slurm: jobs are not confined, so their cgroups have no CPU count or memory limit",
            "set TaskPlugin=task/cgroup in slurm.conf, and ConstrainCores=yes and "
            "ConstrainRAMSpace=yes in cgroup.conf",
        )


def _calls_hook(node: Node, setting: str) -> bool:
    """Whether a Prolog= or Epilog= names our hook, or a script that does."""
    path = node.path(setting)
    try:
        scripts = list(path.parent.glob(path.name)) if setting else []
        return hook.PROGRAM in setting or any(_CALL.search(read_text(file)) for file in scripts)
    except (OSError, ValueError):
        return False


def _hook_fix(config: Config, *settings: str) -> str:
    if not config.file or any(map(config.get, settings)):
        return _HOOK_FIX
    lines = "".join(f"\n{setting}={_SCRIPT}" for setting in settings)
    return (
        f"{_HOOK_FIX}\nor, with no such scripts, run this on every node:\n"
        f"install -D -m 755 /usr/share/jobmeter/prolog-epilog {_SCRIPT}\n"
        f"then add this to slurm.conf, and run `scontrol reconfigure`:{lines}"
    )


def _is_unreadable(node: Node, setting: str) -> bool:
    return bool(setting) and os.path.exists(p := node.path(setting)) and not os.access(p, os.R_OK)


def _prolog_flags(config: Config, jobs: Sequence[JobView]) -> Iterator[Finding]:
    if config.file and not config.runs_prolog_at_allocation and _may_span_nodes(config, jobs):
        yield Finding(
            "warn",
            "Slurm: without PrologFlags=Alloc, a job appears on its other nodes only when its "
            "first step starts there, and the hook cannot always report its CPUs and GPUs",
            "set PrologFlags=Alloc, or Contain, in slurm.conf",
        )
    if config.runs_hooks_in_job:
        yield Finding(
            "warn",
            "Slurm: with PrologFlags=RunInJob the hook does not get the exit code, and before "
            "Slurm 25.11 it gets the GPUs only on a job's first node",
            "set PrologFlags=Contain in its place, unless the Prolog must run in the job",
        )


def _may_span_nodes(config: Config, jobs: Sequence[JobView]) -> bool:
    return config.has_several_nodes or any((job.facts.allocation.nodes or 1) > 1 for job in jobs)


def _was_opened(node: Node, file: Path) -> bool:
    """Whether a Prolog has called the hook for this job."""
    try:
        return not file.suffix or "PROLOG_SLURM_JOB_ID" in hook.read_variables(node, file)
    except OSError:
        return False


def _hook(node: Node, config: Config, jobs: Sequence[JobView]) -> Iterator[Finding]:
    for setting in ("Prolog", "Epilog"):
        if config.get(setting) == hook.PROGRAM:
            text = (
                f"Slurm: {setting}= points at the hook itself, so removing the package would "
                "drain the node"
            )
            yield Finding("warn", text, _HOOK_FIX)
    directory = node.path(hook.DIRECTORY)
    entries = []
    try:
        hook.check_only_root_writes(node, directory)
        entries = os.listdir(directory)
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno != errno.EACCES:
            quoted = shlex.quote(str(directory))
            fix = f"chown root:jobmeter {quoted}; chmod 2750 {quoted}"
            yield Finding("warn", f"Slurm: {directory}: {error.strerror}", fix)
            return
        yield Finding("warn", f"Slurm: cannot read the hook's files in {directory}", CAPABILITY_FIX)
    prolog, epilog = config.get("Prolog"), config.get("Epilog")
    is_guess = _is_unreadable(node, prolog) or _is_unreadable(node, epilog)
    if _calls_hook(node, prolog) or any(_was_opened(node, directory / each) for each in entries):
        files = f", with {len(entries)} files in {directory}" if entries else ""
        yield Finding("ok", f"Slurm: the hook is set up{files}")
        if not (any(entry.endswith(".closed") for entry in entries) or _calls_hook(node, epilog)):
            text = (
                "Slurm: no Epilog is known to call the hook; without that, finished jobs are "
                "still shown as running"
            )
            yield Finding("warn", text, _hook_fix(config, "Epilog"), is_of_rights=is_guess)
        yield from _prolog_flags(config, jobs)
        return
    where = " in the Prolog" if entries or _calls_hook(node, epilog) else ""
    lack = "so jobs have no account, partition, run number, times or GPUs"
    fix = _hook_fix(config, "Prolog", *(() if where else ("Epilog",)))
    yield Finding(
        "warn", f"Slurm: the hook is not set up{where}, {lack}", fix, is_of_rights=is_guess
    )
    if config.file and not config.lists("PrologFlags", "Contain", "X11", "RunInJob"):
        yield Finding(
            "warn",
            "Slurm: with neither the hook nor PrologFlags=Contain, an allocation is visible only "
            "while it runs a step",
            "set PrologFlags=Contain in slurm.conf, or set up the hook",
        )
