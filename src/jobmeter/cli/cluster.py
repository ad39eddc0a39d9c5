"""`jobmeter cluster`: queues, nodes and scheduler health."""

import argparse
import contextlib
import logging

from jobmeter.base import logs
from jobmeter.base.commands import CommandError, NotInstalled
from jobmeter.base.errors import UserError
from jobmeter.base.flags import positive_duration
from jobmeter.base.health import Health
from jobmeter.cli import flags as common
from jobmeter.cluster import settings
from jobmeter.cluster.answers import settings as answers
from jobmeter.cluster.collecting.agents import AgentClient
from jobmeter.cluster.collecting.collector import RecordCollector
from jobmeter.cluster.poll import Poller
from jobmeter.cluster.server import ClusterServer
from jobmeter.cluster.verdict_feed import VerdictFeed
from jobmeter.compat import cluster_schemas
from jobmeter.web import client_config
from jobmeter.web.loop import QUESTIONS
from jobmeter.web.server import Server

log = logging.getLogger(__name__)

# On most clusters, that spares the first scrape an empty page.
_FIRST_POLL_WAIT_SECONDS = 2


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_web(parser, f":{settings.PORT}")
    settings.add_flags(parser)
    settings.add_agent_port(parser)
    settings.add_history_flags(parser)
    answers.add_flags(parser)
    parser.add_argument(
        "--cluster.interval",
        type=positive_duration,
        default="30s",
        metavar="DURATION",
        help="time between polls of the scheduler (default: %(default)s)",
    )
    cluster_schemas.add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    schemas = cluster_schemas.chosen(flags)
    agents = AgentClient(flags.agent_port, client_config.read_config(flags.http_config_file))
    server = Server(flags.web_listen_address, flags.web_config_file, flags.web_allow)
    logs.stop_blocking(health := Health())
    with contextlib.closing(settings.open_runner(flags)) as runner, contextlib.ExitStack() as stack:
        poller = Poller(runner, health, flags.cluster_scheduler, schemas)
        history = settings.open_history(flags, poller.cluster_name) if flags.history else None
        _check_scheduler(poller, flags)
        collector = feed = None
        if history:
            collector = RecordCollector(history, agents, health)
            feed = VerdictFeed(history, poller, health, collector.runs_ended)
        cluster = ClusterServer(
            poller, health, schemas, flags.agent_port, collector, feed, flags.web_hide_owners
        )
        routes = cluster.routes()
        if history and collector:
            routes |= answers.routes(flags, history, collector, poller, health)
            answers.listen(flags, server, stack)
        cluster.start(flags.cluster_interval)
        try:
            cluster.polled.wait(_FIRST_POLL_WAIT_SECONDS)
            log.info("listening", extra={"fields": {"url": server.url}})
            server.serve(routes, alive=cluster.is_alive, limits=QUESTIONS)
        finally:
            cluster.stop()
            # The commands that are ended now would each log a failure.
            logging.disable()
    return 0


def _check_scheduler(poller: Poller, flags: argparse.Namespace) -> None:
    """Ends the command for what no retry will fix. A host that is out of reach may come back."""
    try:
        poller.identify()
    except NotInstalled as error:
        raise UserError(f"{error}. For a scheduler elsewhere, use --cluster.ssh") from error
    except CommandError:
        return
    assert poller.side
    cluster_schemas.check_scheduler(flags, poller.side.name)
