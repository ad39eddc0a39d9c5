"""The command `cgroup_exporter`: the agent, in the place of that program or of Jobstats' fork."""

import argparse
import os
import socket

from jobmeter.base.errors import UserError
from jobmeter.base.files import whole_number
from jobmeter.base.flags import address
from jobmeter.compat import node_schemas
from jobmeter.compat.cgroup_exporter.flags import LISTEN_ADDRESS, PATHS
from jobmeter.compat.protocol import StandIn
from jobmeter.web.messages import Request, Response

_LANDING_PAGE = b"""<!DOCTYPE html>
<title>cgroup_exporter</title>
<p>jobmeter serves cgroup_exporter's series at <a href="/metrics">/metrics</a>.
"""
_FIRST_PASSED_DESCRIPTOR = 3


class CgroupExporterCommand(StandIn):
    name = "cgroup_exporter"
    offered_schemas = (name, "jobstats")

    def add_flags(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--web.listen-address",
            type=address,
            action="append",
            metavar="ADDRESS",
            help=f"where to serve (repeatable; default: {LISTEN_ADDRESS})",
        )
        parser.add_argument(
            "--web.systemd-socket",
            action=argparse.BooleanOptionalAction,
            help="serve on the sockets that systemd passes",
        )

    def schemas(self, given: list[str]) -> list[str]:
        return given if "jobstats" in given else ["cgroup_exporter", *given]

    def prepare(self, flags: argparse.Namespace) -> None:
        node_schemas.chosen(flags)  # a flag of Jobstats' fork is the likelier mistake
        if "jobstats" not in flags.metrics_schema and not PATHS.value(flags):
            raise UserError(
                "--config.paths is required, such as /slurm or /user.slice; "
                "for Jobstats give --metrics.schema=jobstats"
            )
        addresses = flags.web_listen_address or [address(LISTEN_ADDRESS)]
        flags.web_listen_address = _passed_sockets() if flags.web_systemd_socket else addresses

    def answer_other_path(self, request: Request) -> Response:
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
