"""Where the agent looks on this node, what it finds, and what would fix the rest."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jobmeter.agent import Agent
from jobmeter.base.files import read_file
from jobmeter.base.findings import CAPABILITY_FIX, Finding, some_jobs
from jobmeter.base.flags import directory
from jobmeter.cgroup import hierarchies
from jobmeter.cgroup.readings import CPU_USAGE, MEMORY_USAGE
from jobmeter.cli import node_flags
from jobmeter.model.job import MeteredJob
from jobmeter.model.node import Node
from jobmeter.schedulers.watched import Watched
from jobmeter.state import diagnosis as state
from jobmeter.views.formatting import counted


def findings(agent: Agent, watched: Sequence[str]) -> Iterator[Finding]:
    node, claimed, jobs = agent.node, agent.tracker.claimed_cgroups(), agent.published.all()
    yield Finding("ok", f"node {node.hostname}, read as uid {os.geteuid()}")
    if claimed or any(map(hierarchies.is_recognised, agent.hierarchies)):
        yield Finding("ok", f"cgroups at {node.cgroups}: {hierarchies.describe(agent.hierarchies)}")
    else:
        yield Finding(
            "fail",
            f"no cgroups at {node.cgroups}",
            "set --cgroup.root to the directory where cgroups are mounted",
        )

    yield from _pressure(node)
    told = list(_scheduler_findings(agent, Counter(claimed.values()), jobs))
    yield from told
    for pattern in watched:
        if not any(map(Watched([pattern]).claims, claimed)):
            text = f"--cgroup.watch={pattern} matches no cgroup now"
            yield Finding("warn", text, f"compare it with the directories under {node.cgroups}")
    if not (told or watched or claimed):
        spools = [flag.name for flag in node_flags.scheduler_flags() if flag.parse is directory]
        yield Finding(
            "fail",
            f"no scheduler: found no configuration, spool or job cgroup under {node.rootfs}",
            f"give the scheduler's spool directory with {' or '.join(spools)}, or choose the "
            "cgroups to measure with --cgroup.watch",
        )
    yield from agent.collectors.findings()
    if state_directory := node_flags.state_directory(node):
        yield from state.findings(state_directory, node.health)
    yield from _job_findings(node, jobs)
    for source, count in node.health.errors().items():
        if count:
            yield Finding(
                "warn", f"{counted(count, 'error')} from {source}, logged above", is_of_rights=True
            )


def _pressure(node: Node) -> Iterator[Finding]:
    if not (node.has_our_processes and hierarchies.is_v2(node.cgroups)):
        return
    try:
        read_file(node.proc / "pressure/cpu")
    except OSError:
        fix = "grubby --update-kernel=ALL --args=psi=1 && echo 'from the next boot on'"
        if not node.path("/usr/sbin/grubby").exists():
            fix = "add psi=1 to the kernel's command line, and reboot"
        yield Finding(
            "warn",
            "pressure stall information (PSI) is off, so stalls on memory and I/O are not measured",
            fix,
        )


def _scheduler_findings(
    agent: Agent, cgroups: Counter[str | None], jobs: Sequence[MeteredJob]
) -> Iterator[Finding]:
    """A scheduler that is merely installed fails no node on which another one works."""
    told = []
    for scheduler in agent.schedulers:
        own = [job.view for job in jobs if job.view.scheduler == scheduler.name]
        findings = list(scheduler.findings(cgroups[scheduler.name], own))
        told.append((findings, bool(own or cgroups[scheduler.name])))
    one_works = any(own and all(each.level != "fail" for each in own) for own, _ in told)
    for findings, has_jobs in told:
        for finding in findings:
            is_harmless = finding.if_in_use and one_works and not has_jobs
            yield replace(finding, level="warn") if is_harmless else finding


def _job_findings(node: Node, jobs: Sequence[MeteredJob]) -> Iterator[Finding]:
    sources = Counter(job.view.source for job in jobs)
    detail = ", ".join(f"{count} by {source}" for source, count in sources.items())
    yield Finding("ok", f"{counted(len(jobs), 'job')} now" + (f": {detail}" if jobs else ""))
    if unidentified := node.health.errors()["unidentified"]:
        yield Finding(
            "warn" if jobs else "fail",
            f"cannot determine the job id of {counted(unidentified, 'cgroup')}",
            f"let the agent see root's processes in {node.proc}, or {CAPABILITY_FIX}",
        )
    # An allocation that runs no step has no cgroup, and nothing to measure.
    with_cgroup = [job for job in jobs if job.view.has_cgroup]
    measured = len(with_cgroup) + sources["processes"]
    for reading, what, controller in (
        (CPU_USAGE, "CPU time", "cpuacct"),
        (MEMORY_USAGE, "memory", "memory"),
    ):
        if lacking := [job.view.jobid for job in with_cgroup if job.meter.get(reading) is None]:
            yield Finding(
                "fail" if len(lacking) == measured else "warn",
                f"no {what} is measured for {some_jobs(lacking)}",
                f"have the scheduler give its jobs a cgroup with the {controller} controller",
            )
