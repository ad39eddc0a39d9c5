"""Chooses the server that a user's command asks: by a flag, the site's file, or this host."""

import argparse
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from jobmeter.base.errors import UserError
from jobmeter.base.text import printable
from jobmeter.model.history_api import RUNTIME_DIRECTORY, SOCKET_NAME
from jobmeter.views import client_settings
from jobmeter.views.client import Client, Unreachable
from jobmeter.views.history_client import HistoryClient
from jobmeter.web import client_config, munge

log = logging.getLogger(__name__)

T = TypeVar("T")

_VARIABLE = "JOBMETER_PROMETHEUS"
_THIS_HOST = {
    "history": f"unix:{RUNTIME_DIRECTORY / SOCKET_NAME}",
    "agent": "http://localhost:9307",
}


class Asked(NamedTuple):
    kind: str  # of `client_settings.SOURCES`
    client: Client | HistoryClient
    failures: list[str]  # of the better sources


def add_flags(parser: argparse.ArgumentParser, history_only: bool = False) -> None:
    source = parser.add_mutually_exclusive_group().add_argument
    source(
        "--history",
        metavar="URL",
        help="the address or socket of cluster mode (default: the site's, else this host's)",
    )
    if not history_only:
        text = f"query this Prometheus server (default: ${_VARIABLE})"
        source("--prometheus", metavar="URL", help=text)
        text = "query one node's agent, for a job that is running or has just ended"
        source("--agent", metavar="URL", help=text)
    add_settings_flags(parser)
    munge.add_flags(parser)


def add_settings_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--client.config.file",
        type=Path,
        metavar="FILE",
        help=f"the site's addresses and TLS settings (default: {client_settings.SITE_FILE})",
    )
    client_config.add_flags(parser)


def config_of(
    flags: argparse.Namespace, site: client_settings.SiteSettings, is_given: bool
) -> client_config.ClientConfig:
    """`is_given` says that the user has named the server, which may be none of the site's."""
    own = client_config.read_config(flags.http_config_file)
    if is_given and site.tls and not own.tls:
        site.tls.load_default_certs()
    return own._replace(tls=own.tls or site.tls)


def history(flags: argparse.Namespace) -> HistoryClient:
    """For a question that nothing else can answer."""
    site = client_settings.read(flags.client_config_file)
    url = flags.history or site.addresses.get("history") or _THIS_HOST["history"]
    return _history(url, flags, site, config_of(flags, site, bool(flags.history)))


@contextmanager
def showing_answers() -> Iterator[None]:
    """Around a command. An answer of another shape can fail wherever one of its values is used."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        log.debug("cannot show the answer", exc_info=True)
        cause = printable(repr(error))[:200]
        raise UserError(
            f"cannot show the answer: {cause}; the server may run another release of jobmeter. "
            "Use --log.level=debug for details"
        ) from error


def advice_on(failure: Unreachable, flags: argparse.Namespace) -> UserError:
    if flags.history or _THIS_HOST["history"] not in str(failure):
        return failure
    return UserError(
        f"{failure}; this needs `jobmeter cluster`, so give its address as --history=URL or in "
        f"{client_settings.SITE_FILE}"
    )


def _history(
    url: str,
    flags: argparse.Namespace,
    site: client_settings.SiteSettings,
    config: client_config.ClientConfig,
) -> HistoryClient:
    daemon = flags.munge_socket or site.munge_socket
    return HistoryClient(url, config, flags.timeout, daemon, not flags.http_config_file)


def ask_first(flags: argparse.Namespace, ask: Callable[[Asked], T], agent_will_do: bool) -> T:
    """The answer of the best server that can be reached. Its refusal is an answer too."""
    site = client_settings.read(flags.client_config_file)
    if empty := [kind for kind in client_settings.SOURCES if getattr(flags, kind) == ""]:
        raise UserError(f"--{empty[0]} is empty")
    given = {kind: url for kind in client_settings.SOURCES if (url := getattr(flags, kind))}
    if not given and (url := os.environ.get(_VARIABLE)):
        given = {"prometheus": url}
    config = config_of(flags, site, bool(given))
    addresses = given or site.addresses or _THIS_HOST
    failures: list[str] = []
    for kind, url in addresses.items():
        if kind == "agent" and not agent_will_do:
            failures.append("--at and --cluster need the history or Prometheus")
            continue
        client: Client | HistoryClient
        if kind == "history":
            client = _history(url, flags, site, config)
        else:
            headers = site.prometheus_headers if kind == "prometheus" else {}
            client = Client(
                url, config._replace(headers={**headers, **config.headers}), flags.timeout
            )
        try:
            return ask(Asked(kind, client, failures))
        except Unreachable as error:
            failures.append(str(error))
        except UserError as error:
            raise UserError("; ".join([*failures, str(error)])) from error
    if addresses is _THIS_HOST:
        failures.append(
            "give --history=URL, --prometheus=URL or --agent=URL, "
            f"or put the site's addresses in {client_settings.SITE_FILE}"
        )
    raise UserError("; ".join(failures))
