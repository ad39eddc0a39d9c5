"""Checks the history and Prometheus, as this user's commands would reach them."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

from jobmeter.base.errors import UserError
from jobmeter.base.findings import Finding
from jobmeter.model.history_api import JOB_PATH, PORT, RUNTIME_DIRECTORY, SOCKET_NAME

_TIMEOUT = 20
_SITE_FILE = "etc/jobmeter/client.yml"
_NAMING = f"echo 'history: http://HOST_OF_CLUSTER_MODE:{PORT}' >> /{_SITE_FILE}"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prometheus",
        metavar="URL",
        help="also check this server's targets, interval and rules (default: the site's)",
    )


def are_named(flags: argparse.Namespace) -> bool:
    return os.path.lexists(flags.path_rootfs / _SITE_FILE)


def findings(flags: argparse.Namespace, is_installed: bool) -> Iterator[Finding]:
    socket = flags.path_rootfs / RUNTIME_DIRECTORY.relative_to("/") / SOCKET_NAME
    if flags.prometheus or is_installed or are_named(flags):
        try:
            yield from _ask(flags, socket, is_installed)
        except UserError as error:
            yield Finding("fail", str(error))


def _ask(flags: argparse.Namespace, socket: Path, is_installed: bool) -> Iterator[Finding]:
    from jobmeter.cli import sources
    from jobmeter.cli.doctor import prometheus
    from jobmeter.views import client_settings
    from jobmeter.views.client import Client
    from jobmeter.views.history_client import HistoryClient

    site = client_settings.SiteSettings()
    if are_named(flags):
        site = client_settings.read(flags.path_rootfs / _SITE_FILE)
    if url := site.addresses.get("history", f"unix:{socket}" if os.path.exists(socket) else None):
        config = sources.config_of(flags, site, False)
        history = HistoryClient(url, config, _TIMEOUT, site.munge_socket)
        try:
            history.get(JOB_PATH, {"id": "0"})
            yield Finding("ok", f"the history at {history.url} answers this user")
        except UserError as error:
            fix = "run `sudo jobmeter doctor` on the host that runs `jobmeter cluster`"
            yield Finding("fail", f"the history: {error}", fix)
    elif is_installed and "prometheus" not in site.addresses:
        text = (
            "no history server is configured, so `jobmeter report` here knows only this node's jobs"
        )
        yield Finding("warn", text, _NAMING)
    if url := flags.prometheus or site.addresses.get("prometheus"):
        config = sources.config_of(flags, site, bool(flags.prometheus))
        headers = {**site.prometheus_headers, **config.headers}
        yield from prometheus.findings(Client(url, config._replace(headers=headers), _TIMEOUT))
