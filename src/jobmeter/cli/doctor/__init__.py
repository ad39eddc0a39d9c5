"""`jobmeter doctor`: checks the chain from this host's jobs to Prometheus, and prints each fix."""

import argparse
import logging
import os
import textwrap
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

from jobmeter.base import capabilities
from jobmeter.base.errors import UserError
from jobmeter.base.findings import Finding
from jobmeter.base.flags import Parser
from jobmeter.cli import agent as agent_command
from jobmeter.cli import node_flags
from jobmeter.cli.doctor import node, servers, serving
from jobmeter.cli.doctor.service import Service
from jobmeter.cli.flags import add_web
from jobmeter.cli.terminal import show
from jobmeter.cluster import diagnosis as cluster
from jobmeter.views.formatting import printable

_LABELS = {"ok": "ok", "warn": "warning", "fail": "FAILED"}
_AS_ROOT = "sudo jobmeter doctor"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cluster", action="store_true", help="check cluster mode here, and not this node's jobs"
    )
    servers.add_flags(parser)
    add_web(parser, None)
    node_flags.add_flags(parser)
    node_flags.add_state_flags(parser)
    parser.set_defaults(only_looks=True)
    cluster.add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    has_failed = False
    for finding in _findings(flags):
        has_failed |= finding.level == "fail"
        show(f"{_LABELS[finding.level]:9}{printable(finding.text)}")
        if finding.fix:
            show(textwrap.indent(f"fix: {finding.fix}", " " * 9))
    return int(has_failed)


def _findings(flags: argparse.Namespace) -> Iterator[Finding]:
    agent = Service("jobmeter", flags.path_rootfs)
    head = Service("jobmeter-cluster", flags.path_rootfs)
    is_off = agent.is_turned_off and not flags.web_listen_address
    if is_off and (head.is_in_use or servers.are_named(flags)):
        hint = "give --web.listen-address and its flags to check an agent that another unit runs"
        yield Finding("ok", f"jobmeter.service is off, so this host's jobs are not checked; {hint}")
    elif not flags.cluster:
        yield from _of_agent(flags, agent)
    yield from servers.findings(flags, agent.is_installed)
    if flags.cluster or head.is_in_use:
        yield from _of_cluster_mode(flags, head)  # last, since it gives up root


def _as_service(
    flags: argparse.Namespace,
    service: Service,
    add_its_flags: Callable[[argparse.ArgumentParser], None],
) -> Generator[Finding, None, argparse.Namespace]:
    """Tells of the service. Returns its own flags, under those that the caller gave."""
    if not (service.is_turned_off and flags.web_listen_address):  # another unit has its place
        yield from service.findings()
    add_flags(parser := Parser())
    defaults = parser.parse_args([])
    try:
        configured = service.flags(add_its_flags) or defaults
    except UserError as error:
        yield Finding("fail", str(error), service.editing)
        configured = defaults
    usual = vars(defaults)
    given = {k: v for k, v in vars(flags).items() if k not in usual or usual[k] != v}
    return argparse.Namespace(**{**usual, **vars(configured), **given, "only_looks": True})


def _of_agent(flags: argparse.Namespace, service: Service) -> Iterator[Finding]:
    flags = yield from _as_service(flags, service, agent_command.add_flags)
    # The service can read what this user cannot, and tells of its own failures.
    is_limited = service.is_installed and not capabilities.holds(capabilities.DAC_READ_SEARCH)
    if is_limited:
        logging.getLogger("jobmeter.base.health").setLevel(logging.CRITICAL)
    watched = list(flags.cgroup_watch)  # before a schema adds its own
    agent = node_flags.build_agent(flags, once=True)
    agent.read_once()
    yield from (f for f in node.findings(agent, watched) if not (is_limited and f.needs_root))
    if is_limited:
        yield Finding("ok", f"to check the spool and the state directory too, run `{_AS_ROOT}`")
    if flags.web_listen_address:
        yield from serving.findings(service, flags, agent.node.hostname, agent.scheduler_hides_jobs)


def _of_cluster_mode(flags: argparse.Namespace, service: Service) -> Iterator[Finding]:
    from jobmeter.cli import cluster as cluster_command
    from jobmeter.compat import slurmctld

    if service.is_in_use:
        flags = yield from _as_service(flags, service, cluster_command.add_flags)
    is_limited = service.is_in_use and not service.become()
    examination = cluster.Examination(flags, [slurmctld.schema(flags)], service.adding_to_agents)
    for finding in examination.findings():
        if not is_limited or finding.level == "ok":
            yield finding
        elif not finding.needs_root:
            text = f"checked as uid {os.geteuid()}, not as the service: {finding.text}"
            yield replace(finding, level="warn", text=text)
    if is_limited:
        yield Finding(
            "ok", f"to check the database and the service's permissions too, run `{_AS_ROOT}`"
        )
    if flags.web_listen_address:
        yield from serving.findings(service, flags, None, examination.scheduler_hides_jobs)
