"""`cgroup_exporter`: the agent, in the place of that program or of Jobstats' fork of it."""

import argparse
import os
import socket

from jobmeter.base.errors import UserError
from jobmeter.base.files import whole_number
from jobmeter.base.flags import address
from jobmeter.cli import agent, node_flags, stand_in
from jobmeter.web.server import Request, Response

_LANDING_PAGE = b"""<!DOCTYPE html>
<title>cgroup_exporter</title>
<p>jobmeter serves cgroup_exporter's series at <a href="/metrics">/metrics</a>.
"""
_ADDRESS = ":9306"
_FIRST_PASSED_DESCRIPTOR = 3


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--web.listen-address",
        type=address,
        action="append",
        metavar="ADDRESS",
        help=f"where to serve (repeatable; default: {_ADDRESS})",
    )
    parser.add_argument(
        "--web.systemd-socket",
        action=argparse.BooleanOptionalAction,
        help="serve on the sockets that systemd passes",
    )


def schemas(given: list[str]) -> list[str]:
    return given if "jobstats" in given else ["cgroup_exporter", *given]


def _landing_page(request: Request) -> Response:
    return Response(_LANDING_PAGE, "text/html; charset=utf-8")


def _passed_sockets() -> list[socket.socket]:
    """As sd_listen_fds(3) describes them."""
    count = whole_number(os.environ.get("LISTEN_FDS"))
    if not count or os.environ.get("LISTEN_PID") != str(os.getpid()):
        raise UserError("--web.systemd-socket: systemd passed no socket; start the .socket unit")
    try:
        passed = [socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR + i) for i in range(count)]
    except OSError as error:
        raise UserError(f"--web.systemd-socket: {error.strerror}") from error
    for listener in passed:
        listens = listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        if not listens or listener.family not in (socket.AF_INET, socket.AF_INET6):
            raise UserError("--web.systemd-socket: needs ListenStream=PORT, and Accept=no")
        listener.setblocking(False)
        listener.set_inheritable(False)
    return passed


def run(flags: argparse.Namespace) -> int:
    if "jobstats" not in flags.metrics_schema:
        # Its fork has the same name, and would start; Jobstats would then find no job.
        if flags.collect_fullslurm or flags.collect_username or flags.scope:
            raise UserError("those are the flags of Jobstats' fork; add --metrics.schema=jobstats")
        if not flags.config_paths:
            raise UserError(
                "--config.paths is required, such as /slurm or /user.slice; "
                "for Jobstats give --metrics.schema=jobstats"
            )
    addresses = flags.web_listen_address or [address(_ADDRESS)]
    flags.web_listen_address = _passed_sockets() if flags.web_systemd_socket else addresses
    routes = stand_in.other_routes(flags.metrics_schema, _landing_page)
    return agent.serve(flags, node_flags.build_agent(flags), _landing_page, routes)
