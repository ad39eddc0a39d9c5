"""`jobmeter scrape-config`: the configuration that makes a collector scrape us."""

import argparse
import contextlib
import logging
import re
import socket
from pathlib import Path

from jobmeter.base.commands import CommandError
from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.cli.scrape_config import config_file, formats
from jobmeter.cli.scrape_config.formats import FORMATS, Config
from jobmeter.cluster import settings
from jobmeter.cluster.engines import find_engine
from jobmeter.cluster.targets import node_targets
from jobmeter.schedulers.slurm.cluster import release

log = logging.getLogger(__name__)

_SLURM_CONF = (
    "# slurmctld serves its pages with this in slurm.conf:\n# MetricsType=metrics/openmetrics"
)
_FIRST_WITH_PAGES = (25, 11)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=FORMATS,
        type=str.lower,
        default="prometheus",
        help="whose configuration to write (default: %(default)s)",
    )
    parser.add_argument(
        "--merge", type=Path, metavar="FILE", help="edit this file instead of printing"
    )
    parser.add_argument("--remove", action="store_true", help="with --merge: take ours out again")
    parser.add_argument(
        "--discovery",
        choices=("static", "http"),
        default="static",
        help="list today's nodes, or have Prometheus ask cluster mode (default: %(default)s)",
    )
    parser.add_argument(
        "--cluster.address",
        type=_host_and_port,
        metavar="HOST:PORT",
        help=f"where the collector finds cluster mode (default: this host, port {settings.PORT})",
    )
    settings.add_agent_port(parser)
    settings.add_flags(parser)
    parser.add_argument(
        "--slurm.controller",
        type=_host_and_port,
        metavar="HOST:PORT",
        help="also scrape the pages of slurmctld, 25.11 or later",
    )
    parser.add_argument(
        "--slurm.version",
        type=_slurm_version,
        metavar="VERSION",
        help="the controller's version (default: that of sinfo)",
    )


def run(flags: argparse.Namespace) -> int:
    if flags.remove and not flags.merge:
        raise UserError("--remove needs --merge=FILE, the file to take our part out of")
    jobs = None if flags.remove else _scrape_jobs(flags)
    if flags.merge:
        changed = config_file.edit(flags.merge, flags.format, jobs)
        print(f"{flags.merge}: {'changed' if changed else 'nothing to change'}")
    else:
        print(config_file.edited("", flags.format, jobs), end="")
    if jobs and flags.slurm_controller:
        print(_SLURM_CONF)
    return 0


def _scrape_jobs(flags: argparse.Namespace) -> list[Config]:
    if flags.discovery == "http" and flags.format == "ops-agent":
        raise UserError("the Ops Agent takes only fixed targets: leave out --discovery=http")
    controller = formats.slurmctld_jobs(flags.slurm_controller) if flags.slurm_controller else []
    if controller and flags.slurm_version:
        _require_pages(flags.slurm_version)
    cluster = flags.cluster_address or f"{socket.gethostname()}:{settings.PORT}"
    nodes = formats.discovered_nodes_job(cluster) if flags.discovery == "http" else None
    if nodes and not controller:
        return [nodes, formats.cluster_job(cluster)]
    try:
        with contextlib.closing(settings.open_runner(flags)) as runner:
            engine, version = find_engine(runner, Health(), flags.cluster_scheduler)
            if controller and engine.name == "slurm" and not flags.slurm_version:
                _require_pages(version)
            if not nodes:
                nodes = formats.listed_nodes_job(node_targets(engine.nodes(), flags.agent_port))
    except CommandError as error:
        if not controller:
            advice = "Name a host that has the list with --cluster.ssh, or use --discovery=http"
            raise UserError(f"cannot list the nodes: {error}. {advice}") from error
        if not nodes:
            log.warning("no scheduler in reach, so only slurmctld is added: %s", error)
            return controller
    return [nodes, formats.cluster_job(cluster), *controller]


def _require_pages(version: str) -> None:
    if release(version) < _FIRST_WITH_PAGES:
        raise UserError(
            f"slurmctld has its pages only from 25.11, and this is Slurm {version}. `jobmeter"
            " cluster` serves /metrics/jobs, /metrics/nodes, /metrics/partitions and"
            f" /metrics/scheduler on any version, at port {settings.PORT}"
        )


def _slurm_version(text: str) -> str:
    try:
        release(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _host_and_port(text: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", text, re.ASCII)
    if not (match and 0 < int(match[1]) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return text
