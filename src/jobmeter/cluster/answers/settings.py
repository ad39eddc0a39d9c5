"""The flags of the history's routes, and their wiring."""

import argparse
import ipaddress
import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from jobmeter.base.errors import UserError
from jobmeter.base.flags import address
from jobmeter.base.health import Health
from jobmeter.cluster.poll import Poller
from jobmeter.model.history_api import RUNTIME_DIRECTORY, SOCKET_NAME
from jobmeter.web import munge, unix_socket
from jobmeter.web.server import Handler, Server

if TYPE_CHECKING:
    from jobmeter.cluster.collecting.collector import RecordCollector
    from jobmeter.history.store import History

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--history.socket",
        metavar="PATH",
        help="where this host's users ask the history, or empty for nowhere "
        f"(default: {RUNTIME_DIRECTORY / SOCKET_NAME})",
    )
    parser.add_argument(
        "--history.staff",
        type=str.strip,
        metavar="GROUP",
        help="the group whose members see everyone's jobs, as root does",
    )
    parser.add_argument(
        "--history.public-address",
        type=_public_address,
        action="append",
        default=[],
        metavar="IP:PORT",
        help="an address of a proxy or NAT through which MUNGE's callers come; may be repeated",
    )
    munge.add_flags(parser)


def routes(
    flags: argparse.Namespace,
    history: "History",
    collector: "RecordCollector",
    poller: Poller,
    health: Health,
) -> dict[str, Handler]:
    # Only now, so that `--help` and `--no-history` do not load SQLAlchemy.
    from jobmeter.cluster.answers.accounts import Accounts
    from jobmeter.cluster.answers.callers import Callers
    from jobmeter.cluster.answers.routes import HistoryRoutes

    accounts = Accounts(flags.history_staff, health)
    callers = Callers(
        accounts,
        munge.Munge(flags.munge_socket),
        flags.history_public_address,
        lambda name, uid: history.cluster if poller.is_controller(name, uid) else None,
    )
    return HistoryRoutes(
        history,
        callers,
        lambda jobid, nodes: collector.records_of(jobid, nodes).records,
        poller.limits,
        poller.waiting,
    ).routes()


def listen(flags: argparse.Namespace, server: Server, cleanup: ExitStack) -> None:
    """Only a socket that was asked for is worth ending the command over."""
    if (given := flags.history_socket) == "":
        return
    # systemd lists the unit's runtime directories there.
    directory = os.environ.get("RUNTIME_DIRECTORY", "").partition(":")[0] or RUNTIME_DIRECTORY
    path = Path(given) if given else Path(directory, SOCKET_NAME)
    try:
        server.add_listener(cleanup.enter_context(unix_socket.listening(path)))
    except OSError as error:
        failure = f"cannot listen on {path}: {error.strerror or error}"
        if given:
            raise UserError(failure) from error
        log.warning("%s; the history is served only on the TCP port. See --history.socket", failure)


def _public_address(text: str) -> str:
    host, port = address(text)
    try:
        ipaddress.ip_address(host)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not IP:PORT, such as 10.0.0.1:443") from None
    return munge.server_name(host, port)
