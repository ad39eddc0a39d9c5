"""What `jobmeter scrape-config` adds to have slurmctld itself scraped."""

import argparse
from typing import Any

from jobmeter.base.errors import UserError
from jobmeter.base.flags import Flag
from jobmeter.cluster import settings
from jobmeter.schedulers.slurm.cluster import release

# Without users and accounts: that page has dozens of series for each.
JOB_PATHS = {
    f"slurmctld-{page}": f"/metrics/{page}" for page in ("jobs", "nodes", "partitions", "scheduler")
}
_FIRST_WITH_PAGES = (25, 11)
_SLURM_CONF = (
    "# slurmctld serves its pages with this in slurm.conf:\n# MetricsType=metrics/openmetrics\n"
)


def _version(text: str) -> str:
    try:
        release(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


_CONTROLLER: Flag[str | None] = Flag(
    "--slurm.controller",
    "also scrape the pages of slurmctld, 25.11 or later",
    None,
    settings.host_and_port,
    "HOST:PORT",
)
_VERSION: Flag[str | None] = Flag(
    "--slurm.version",
    "the controller's version (default: that of sinfo)",
    None,
    _version,
    "VERSION",
)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("slurmctld's own pages").add_argument
    _CONTROLLER.add_to(add)
    _VERSION.add_to(add)


def chosen(flags: argparse.Namespace) -> list[dict[str, Any]]:
    """A scrape job for each page, if the flags name a controller."""
    if not (controller := _CONTROLLER.value(flags)):
        return []
    if version := _VERSION.value(flags):
        _require_pages(version)
    return [
        {"job_name": name, "metrics_path": path, "static_configs": [{"targets": [controller]}]}
        for name, path in JOB_PATHS.items()
    ]


def check_scheduler(flags: argparse.Namespace, scheduler: str, version: str) -> None:
    """Raises `UserError` if the scheduler that was found shows that the controller is too old."""
    if _CONTROLLER.value(flags) and scheduler == "slurm" and not _VERSION.value(flags):
        _require_pages(version)


def reminder(flags: argparse.Namespace) -> str:
    """A YAML comment on what the controller needs, if the flags name one."""
    return _SLURM_CONF if _CONTROLLER.value(flags) else ""


def _require_pages(version: str) -> None:
    if release(version) < _FIRST_WITH_PAGES:
        raise UserError(
            f"slurmctld has its pages only from 25.11, and this is Slurm {version}. `jobmeter"
            " cluster` serves /metrics/jobs, /metrics/nodes, /metrics/partitions and"
            f" /metrics/scheduler on any version, at port {settings.PORT}"
        )
