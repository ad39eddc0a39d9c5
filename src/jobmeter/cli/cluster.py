"""`jobmeter cluster`: queues, nodes and scheduler health."""

import argparse
import contextlib
import logging
import threading

from jobmeter.base.commands import CommandError, NotInstalled
from jobmeter.base.errors import UserError
from jobmeter.base.flags import positive_duration
from jobmeter.base.health import Health
from jobmeter.cli import flags as common
from jobmeter.cluster import settings
from jobmeter.cluster.poll import Poller
from jobmeter.cluster.server import SCHEMAS, ClusterServer
from jobmeter.web.server import Server

log = logging.getLogger(__name__)

# On most clusters, that spares the first scrape an empty page.
_FIRST_POLL_PATIENCE_SECONDS = 2


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_web(parser, f":{settings.PORT}")
    settings.add_flags(parser)
    settings.add_agent_port(parser)
    parser.add_argument(
        "--cluster.interval",
        type=positive_duration,
        default="30s",
        metavar="DURATION",
        help="time between polls of the scheduler (default: %(default)s)",
    )
    parser.add_argument(
        "--metrics.schema",
        action="append",
        choices=SCHEMAS,
        help="which series /metrics holds; repeatable (default: native)",
    )
    parser.add_argument(
        "--slurm.jobs-users-accts",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="serve /metrics/jobs-users-accts, with 29 series for each user and account",
    )


def run(flags: argparse.Namespace) -> int:
    schemas = list(dict.fromkeys(flags.metrics_schema or ["native"]))
    server = Server(flags.web_listen_address, flags.web_config_file)
    health = Health()
    stop = threading.Event()
    with contextlib.closing(settings.open_runner(flags)) as runner:
        poller = Poller(runner, health, flags.cluster_scheduler, "vpenso" in schemas)
        _check_scheduler(poller, schemas)
        service = ClusterServer(
            poller, health, schemas, flags.slurm_jobs_users_accts, flags.agent_port
        )
        polling = threading.Thread(
            target=service.run, args=(flags.cluster_interval, stop), name="poll", daemon=True
        )
        polling.start()
        try:
            service.polled.wait(_FIRST_POLL_PATIENCE_SECONDS)
            log.info("listening", extra={"fields": {"url": server.url}})
            server.serve(service.routes(), alive=polling.is_alive)
        finally:
            stop.set()
            # The commands that are ended now would each log a failure.
            logging.disable()
    return 0


def _check_scheduler(poller: Poller, schemas: list[str]) -> None:
    """Stop for what no retry will mend. A host that is out of reach may come back."""
    try:
        poller.identify()
    except NotInstalled as error:
        raise UserError(f"{error}. For a scheduler elsewhere, use --cluster.ssh") from error
    except CommandError:
        return
    foreign = [schema for schema in schemas if schema != "native"]
    if poller.engine and poller.engine.name != "slurm" and foreign:
        raise UserError(f"--metrics.schema={foreign[0]} needs Slurm, not {poller.engine.name}")
