"""`pbs_exporter`: the agent, in that program's place."""

import argparse
import os

from jobmeter.base.errors import UserError
from jobmeter.cli import agent, node_flags, stand_in
from jobmeter.schedulers.pbs import home
from jobmeter.schedulers.pbs.flags import HOME
from jobmeter.web.server import Request, Response


def add_flags(parser: argparse.ArgumentParser) -> None:
    """The agent's flags are all of that program's."""


def schemas(given: list[str]) -> list[str]:
    return ["pbs_exporter", *given]


def _redirect(request: Request) -> Response:
    return Response(b"see /metrics\n", status=302, headers={"Location": "/metrics"})


def run(flags: argparse.Namespace) -> int:
    # A directory is required only by the collector that reads it.
    if not (flags.cgroup_enabled or os.path.isdir(flags.cgroup_root or "")):
        flags.cgroup_root = None
    if not (flags.job_enabled or os.path.isdir(HOME.value(flags) or "")):
        flags.job_pbs_home = None
    node, hierarchies = node_flags.read_node(flags)
    if flags.cgroup_enabled and not hierarchies:
        raise UserError(f"{node.cgroups} is missing; set --cgroup.root or --no-cgroup.enabled")
    if flags.job_enabled and not os.path.isdir(
        pbs := home.mom_home(node, home.read_settings(node))
    ):
        raise UserError(f"{pbs} is missing; set --job.pbs_home or --no-job.enabled")
    if not flags.cgroup_enabled and set(flags.metrics_schema) == {"pbs_exporter"}:
        hierarchies = []
    routes = stand_in.other_routes(flags.metrics_schema, _redirect)
    return agent.serve(flags, node_flags.assemble(flags, node, hierarchies), _redirect, routes)
