"""The flags of every command that reads a node, and the agent that they describe."""

import argparse
import os
import re
import resource
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jobmeter import compat
from jobmeter._native import sampler
from jobmeter.agent import Agent
from jobmeter.base.errors import UserError
from jobmeter.base.flags import Flag, directory, directory_flag, duration, positive_duration
from jobmeter.cgroup.hierarchies import Hierarchy, find_hierarchies
from jobmeter.collectors.gpu import service as gpu
from jobmeter.collectors.processes import service as processes
from jobmeter.export.plan import Sampling
from jobmeter.jobs.tracker import Tracking
from jobmeter.model.node import Node
from jobmeter.schedulers.registry import all_schedulers, node_sides
from jobmeter.schedulers.watched import Watched

_SHORTEST_INTERVAL = 0.001
_MOST_DAYS = 30
_HIGHEST_CPU = 65535
_SPARE_DESCRIPTORS = 128  # for HTTP clients, walks and spool files


def _interval(text: str) -> float:
    if 0 < (seconds := duration(text, _MOST_DAYS)) < _SHORTEST_INTERVAL:
        raise argparse.ArgumentTypeError("the interval must be 0, or from 1ms to 30d")
    return seconds


def _window(text: str) -> float:
    return positive_duration(text, _MOST_DAYS)


def _share(text: str) -> float:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) ?%", text)
    if not match or not 0 < float(match[1]) <= 100:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a share from above 0% to 100%, such as 2%"
        )
    return float(match[1]) / 100


def _cpu_list(text: str) -> set[int]:
    cpus: set[int] = set()
    for span in text.split(","):
        match = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", span.strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _HIGHEST_CPU:
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of CPUs such as 0-1,64")
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return cpus


def _glob(text: str) -> str:
    names = text.strip("/").split("/")
    if {"", ".", ".."} & set(names) or "**" in text or text.startswith("/sys/fs/cgroup"):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a pattern below the cgroup root, such as 'user.slice/*'"
        )
    return text


CGROUP_ROOT = directory_flag("--cgroup.root", "where cgroups are mounted (default: /sys/fs/cgroup)")


def scheduler_flags() -> list[Flag[Any]]:
    return [flag for scheduler in all_schedulers().values() for flag in scheduler.flags]


def given_directories(flags: argparse.Namespace) -> dict[str, Path]:
    """The cgroup root and the spools that the user has named, by their flags."""
    values = {flag.name: flag.value(flags) for flag in (CGROUP_ROOT, *scheduler_flags())}
    return {name: value for name, value in values.items() if isinstance(value, Path)}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    switch = argparse.BooleanOptionalAction
    add(
        "--path.rootfs",
        type=directory,
        default="/",
        metavar="DIR",
        help="prefix of every default path",
    )
    for declared in (CGROUP_ROOT, *scheduler_flags()):
        declared.add_to(add)
    add(
        "--cgroup.watch",
        type=_glob,
        action="append",
        default=[],
        metavar="GLOB",
        help="take other cgroups, such as 'user.slice/*', as jobs (repeatable)",
    )
    add("--hostname", metavar="NAME", help="the scheduler's name for this node")
    for flag, parse, default, text in (
        (
            "--sampler.interval",
            _interval,
            "100ms",
            "time between samples; 0 reads only at a scrape",
        ),
        ("--sampler.window", _window, "60s", "span of the window_max series"),
        ("--job.linger", duration, "2m", "how long a finished job stays on the page"),
    ):
        add(flag, type=parse, default=default, metavar="TIME", help=f"{text} (default: {default})")
    add(
        "--sampler.budget",
        type=_share,
        default="2%",
        metavar="SHARE",
        help="of one core; past it the interval stretches (default: %(default)s)",
    )
    add("--sampler.cpus", type=_cpu_list, metavar="LIST", help="CPUs that the agent keeps to")
    add("--steps", action=switch, default=False, help="also serve Slurm steps, as hpc_step_*")
    compat.add_flags(parser)
    gpu.add_flags(parser)


def read_node(flags: argparse.Namespace) -> tuple[Node, list[Hierarchy]]:
    directories = {"--path.rootfs": flags.path_rootfs, "--path.proc.root": flags.path_proc_root}
    for flag, path in (directories | given_directories(flags)).items():
        if path:
            try:
                os.stat(f"{path}/")
            except OSError as error:
                raise UserError(f"{flag}: {path}: {error.strerror}") from error
    node = Node(
        rootfs=flags.path_rootfs.resolve(),
        cgroup_root=CGROUP_ROOT.value(flags),
        given_hostname=flags.hostname,
        flags=flags,
    )
    if flags.path_proc_root:
        node.proc = flags.path_proc_root
    try:
        return node, find_hierarchies(node.cgroups)
    except FileNotFoundError:
        node.health.error("cgroup", node.cgroups, "is missing; set --cgroup.root")
        return node, []
    except OSError as error:
        raise UserError(f"--cgroup.root: {node.cgroups}: {error.strerror}") from error


def build_agent(flags: argparse.Namespace, once: bool = False) -> Agent:
    return assemble(flags, *read_node(flags), once=once)


def assemble(
    flags: argparse.Namespace,
    node: Node,
    hierarchies: Sequence[Hierarchy],
    once: bool = False,
    pinned: Mapping[str, Mapping[int, str]] | None = None,
) -> Agent:
    # Before any thread starts, since each has its own set.
    sampler.drop_inheritable_capabilities()
    if flags.sampler_cpus:
        try:
            os.sched_setaffinity(0, flags.sampler_cpus)
        except OSError as error:
            raise UserError("--sampler.cpus: this process may use none of those CPUs") from error
    pinned = pinned or {}
    schedulers = node_sides(node)
    chosen = compat.chosen(flags, node)
    globs = [*flags.cgroup_watch, *(glob for schema in chosen for glob in schema.watch)]
    if globs or pinned:
        schedulers.append(Watched(globs, list(pinned)))
    tracking = Tracking(flags.job_linger, flags.steps or flags.collect_fullslurm, once, pinned)
    agent = Agent(node, hierarchies, schedulers, _sampling(flags, node), tracking, chosen)
    agent.describes_itself = not flags.web_disable_exporter_metrics
    agent.add(processes.create(agent))
    agent.add(gpu.create(flags, agent))
    return agent


def _sampling(flags: argparse.Namespace, node: Node) -> Sampling:
    # Tickless CPUs book their time about once a second.
    tickless = node.path("/sys/devices/system/cpu/nohz_full")
    has_tickless = tickless.is_file() and tickless.read_bytes()[:1].isdigit()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return Sampling(
        interval=flags.sampler_interval,
        window=flags.sampler_window,
        budget=flags.sampler_budget,
        shortest_rate_span=1 if has_tickless else flags.sampler_interval / 2 or 0.05,
        descriptors=max(0, most - _SPARE_DESCRIPTORS),
        # A copy of a node says nothing of its CPUs.
        node_cpus=(os.cpu_count() if node.is_this_machine else None) or _HIGHEST_CPU,
        block_devices=str(node.path("/sys/dev/block")),
        vmstat=str(node.proc / "vmstat"),
    )
