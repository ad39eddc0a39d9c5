"""`jobmeter scrape-config`: the configuration that makes a collector scrape us."""

import argparse
import contextlib
import logging
import socket
from pathlib import Path

from jobmeter.base.commands import CommandError
from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.cli.scrape_config import config_file, formats, login
from jobmeter.cli.scrape_config.formats import FORMATS, Config
from jobmeter.cluster import settings
from jobmeter.cluster.detection import find_cluster_side
from jobmeter.cluster.targets import node_targets
from jobmeter.compat.slurmctld import scrape_jobs as slurmctld
from jobmeter.web import client_config

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=FORMATS,
        type=str.lower,
        default="prometheus",
        help="the collector whose configuration to write (default: %(default)s)",
    )
    parser.add_argument(
        "--merge", type=Path, metavar="FILE", help="edit this file instead of printing"
    )
    parser.add_argument(
        "--remove",
        action="store_true",
        help="with --merge: remove jobmeter's scrape jobs from the file",
    )
    parser.add_argument(
        "--discovery",
        choices=("static", "http"),
        default="static",
        help="list today's nodes, or have Prometheus ask cluster mode (default: %(default)s)",
    )
    parser.add_argument(
        "--cluster.address",
        type=settings.host_and_port,
        metavar="HOST:PORT",
        help=f"where the collector finds cluster mode (default: the address in the merged file, or "
        f"else this host, port {settings.PORT})",
    )
    settings.add_agent_port(parser)
    settings.add_flags(parser)
    client_config.add_flags(parser, " with which the collector reaches jobmeter")
    slurmctld.add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    if flags.remove and not flags.merge:
        raise UserError(
            "--remove needs --merge=FILE, the file to remove jobmeter's configuration from"
        )
    jobs = None if flags.remove else _scrape_jobs(flags)
    if flags.merge:
        changed = config_file.edit(flags.merge, flags.format, jobs)
        print(f"{flags.merge}: {'changed' if changed else 'nothing to change'}")
    else:
        print(config_file.edited("", flags.format, jobs), end="")
    if jobs:
        print(slurmctld.reminder(flags), end="")
    return 0


def _scrape_jobs(flags: argparse.Namespace) -> list[Config]:
    if flags.discovery == "http" and flags.format == "ops-agent":
        raise UserError("the Ops Agent takes only fixed targets: leave out --discovery=http")
    controller, secured = slurmctld.chosen(flags), login.read(flags.http_config_file)
    cluster = flags.cluster_address or (flags.merge and config_file.cluster_address(flags.merge))
    cluster = cluster or f"{socket.gethostname()}:{settings.PORT}"
    nodes = formats.discovered_nodes_job(cluster) if flags.discovery == "http" else None
    if nodes and not controller:
        return [nodes | secured, formats.cluster_job(cluster) | secured]
    try:
        with contextlib.closing(settings.open_runner(flags)) as runner:
            side, version = find_cluster_side(runner, Health(), flags.cluster_scheduler)
            slurmctld.check_scheduler(flags, side.name, version)
            if not nodes:
                nodes = formats.listed_nodes_job(node_targets(side.nodes(), flags.agent_port))
    except CommandError as error:
        if not controller:
            advice = (
                "Use --cluster.ssh to name a host that has the scheduler's commands, or use "
                "--discovery=http"
            )
            raise UserError(f"cannot list the nodes: {error}. {advice}") from error
        if not nodes:
            log.warning("cannot reach a scheduler, so only slurmctld is added: %s", error)
            return controller
    return [nodes | secured, formats.cluster_job(cluster) | secured, *controller]
