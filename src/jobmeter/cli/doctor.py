"""`jobmeter doctor`: where it looked, what it found, and which setting would fix what is not."""

import argparse
import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from jobmeter.agent import Agent
from jobmeter.base.findings import CAPABILITY_FIX, Finding
from jobmeter.cgroup import hierarchies
from jobmeter.cgroup.readings import CPU_USAGE, MEMORY_USAGE
from jobmeter.cli import node_flags
from jobmeter.cli.terminal import show
from jobmeter.cluster import diagnosis as cluster
from jobmeter.schedulers.watched import Watched
from jobmeter.views.formatting import printable

_LABELS = {"ok": "ok", "warn": "warning", "fail": "FAILED"}
_MOST_NAMED = 5


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", action="store_true", help="check cluster mode, not this node")
    node_flags.add_flags(parser)
    parser.set_defaults(only_looks=True)
    cluster.add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    if flags.cluster:
        findings = list(cluster.findings(flags))
    else:
        agent = node_flags.build_agent(flags, once=True)
        agent.read_once()
        findings = list(_node_findings(agent, flags.cgroup_watch))
    for finding in findings:
        show(f"{_LABELS[finding.level]:9}{printable(finding.text)}")
        if finding.fix:
            show(textwrap.indent(f"fix: {finding.fix}", " " * 9))
    return int(any(finding.level == "fail" for finding in findings))


def _node_findings(agent: Agent, watched: Sequence[str]) -> Iterator[Finding]:
    node, tracker = agent.node, agent.tracker
    yield Finding("ok", f"node {node.hostname}, read as uid {os.geteuid()}")
    if tracker.cgroups.by_path or any(map(hierarchies.is_recognised, agent.hierarchies)):
        yield Finding("ok", f"cgroups at {node.cgroups}: {hierarchies.describe(agent.hierarchies)}")
    else:
        yield Finding("fail", f"no cgroups at {node.cgroups}", "give their mount as --cgroup.root")

    claimed = Counter(map(tracker.claimant, tracker.cgroups.by_path))
    told = [finding for desk in tracker.desks for finding in desk.scheduler.findings(claimed[desk])]
    yield from told
    for pattern in watched:
        if not any(map(Watched([pattern]).claims, tracker.cgroups.by_path)):
            text = f"--cgroup.watch={pattern} matches no cgroup now"
            yield Finding("warn", text, f"compare it with the directories under {node.cgroups}")
    if not (told or watched or claimed):
        yield Finding(
            "fail",
            f"no scheduler: found no slurm.conf, pbs.conf, spool or job cgroup under {node.rootfs}",
            "name the spool with --slurm.spool, --job.pbs_home or --gridengine.spool, "
            "or name cgroups with --cgroup.watch",
        )
    for service in agent.services:
        yield from service.findings()
    yield from _job_findings(agent)
    for source, count in node.health.errors().items():
        if count:
            yield Finding("warn", f"{count} errors from {source}, logged above")


def _job_findings(agent: Agent) -> Iterator[Finding]:
    jobs = list(agent.roster)
    sources = Counter(job.source for job in jobs)
    detail = ", ".join(f"{count} by {source}" for source, count in sources.items())
    yield Finding("ok", f"{len(jobs)} jobs now" + (f": {detail}" if jobs else ""))
    if unidentified := agent.node.health.errors()["unidentified"]:
        yield Finding(
            "warn" if jobs else "fail",
            f"{unidentified} cgroups lie among jobs, but their job's id cannot be told",
            f"let the agent see root's processes in {agent.node.proc}, or {CAPABILITY_FIX}",
        )
    for reading, what, controller in (
        (CPU_USAGE, "CPU time", "cpuacct"),
        (MEMORY_USAGE, "memory", "memory"),
    ):
        unread = [job for job in jobs if job.meter.get(reading) is None]
        if lacking := [job.jobid for job in unread if job.source == "cgroup"]:
            yield Finding(
                "fail" if len(lacking) == len(jobs) else "warn",
                f"no {what} for {len(lacking)} jobs, such as {', '.join(lacking[:_MOST_NAMED])}",
                f"have the scheduler give its jobs a cgroup with the {controller} controller",
            )
    if any(job.scheduler == "slurm" and job.facts.name is None for job in jobs) and os.geteuid():
        yield Finding(
            "warn",
            "Slurm: names and array ids are only in the tasks' environments, which cannot be read",
            "also grant cap_sys_ptrace, with the packaged drop-in for the service",
        )
