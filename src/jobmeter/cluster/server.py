"""Polls in the background, and answers each scrape with the pages of the last poll."""

import gc
import json
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

from prometheus_client import generate_latest

from jobmeter.base.health import Health
from jobmeter.cluster import series
from jobmeter.cluster.own_series import own_registry
from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.poll import COLLECTORS, Poller, Snapshot
from jobmeter.cluster.targets import TARGETS_PATH, node_targets, target_groups
from jobmeter.compat import mso4sc, slurmctld, vpenso
from jobmeter.web.server import METRICS_TYPE, Handler, Request, Response

log = logging.getLogger(__name__)
Renderer = Callable[[PageWriter, Snapshot], None]

SCHEMAS: dict[str, Renderer] = {
    "native": series.render,
    "vpenso": vpenso.render,
    "mso4sc": mso4sc.render,
}
METRICS_PATH = "/metrics"
# The collector without which each of Slurm's pages would be empty.
_NEEDS = {
    "/metrics/jobs": ("jobs",),
    "/metrics/nodes": ("nodes",),
    "/metrics/partitions": ("jobs", "nodes"),
    "/metrics/scheduler": ("health",),
    slurmctld.USERS_PATH: ("jobs",),
}
_NOT_YET = "the first poll has not ended"


@dataclass(frozen=True)
class Published:
    scheduler: str = ""
    pages: Mapping[str, bytes] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=lambda: dict.fromkeys(COLLECTORS, _NOT_YET))


@lru_cache(1)
def _targets_page(targets: tuple[tuple[str, str], ...]) -> bytes:
    """Nodes seldom come or go."""
    return json.dumps(target_groups(dict(targets))).encode()


class ClusterServer:
    def __init__(
        self,
        poller: Poller,
        health: Health,
        schemas: Sequence[str],
        with_users: bool,
        agent_port: int,
    ) -> None:
        self._poller = poller
        self._health = health
        self._own = own_registry(health)
        self._schemas = schemas
        self._agent_port = agent_port
        self._slurm_pages = dict(slurmctld.PAGES)
        if with_users:
            self._slurm_pages[slurmctld.USERS_PATH] = slurmctld.users_page
        # So that a page and the verdict on its collectors are of one poll.
        self._lock = threading.Lock()
        self._publish(Published())
        self.polled = threading.Event()

    def run(self, interval: float, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.monotonic()
            self.poll()
            # A controller that is slow to answer gets a rest, not another poll at once.
            stop.wait(max(interval - (time.monotonic() - began), interval / 2))

    def poll(self) -> None:
        # A poll makes objects for each job and no cycles, so searching them for garbage is waste.
        gc.disable()
        try:
            self._publish(self._render(self._poller.poll()))
        except Exception as error:
            log.exception("the poll broke")
            self._publish(Published(failures=dict.fromkeys(self._health.collectors(), repr(error))))
        finally:
            gc.enable()
        self.polled.set()

    def routes(self) -> dict[str, Handler]:
        return {
            "/": self._index,
            "/healthz": lambda request: Response(b"OK\n"),
            METRICS_PATH: self._metrics,
            TARGETS_PATH: self._targets,
            **{path: partial(self._slurm_page, path) for path in _NEEDS},
        }

    def _render(self, snapshot: Snapshot) -> Published:
        is_slurm = snapshot.scheduler == "slurm"
        pages = {}
        for path, render in self._slurm_pages.items() if is_slurm else ():
            render(page := PageWriter(), snapshot)
            pages[path] = bytes(page)
        if snapshot.inventory:
            targets = node_targets(snapshot.inventory, self._agent_port)
            pages[TARGETS_PATH] = _targets_page(tuple(targets.items()))
        page = PageWriter()
        for schema in self._schemas:
            if is_slurm or schema == "native":
                SCHEMAS[schema](page, snapshot)
        began, took = round(snapshot.time, 3), round(time.time() - snapshot.time, 3)
        page.add_one("jobmeter_cluster_poll_timestamp_seconds", "When the last poll began.", began)
        page.add_one("jobmeter_cluster_poll_duration_seconds", "How long it took.", took)
        pages[METRICS_PATH] = bytes(page)
        return Published(snapshot.scheduler, pages, snapshot.failures)

    def _publish(self, published: Published) -> None:
        with self._lock:
            self._published = published
            # What the site does not offer has not failed.
            for collector in {*self._health.collectors(), *published.failures}:
                self._health.report(collector, not published.failures.get(collector))

    def _metrics(self, request: Request) -> Response:
        with self._lock:
            series, own = self._published.pages.get(METRICS_PATH, b""), generate_latest(self._own)
        return Response(series + own, METRICS_TYPE)

    def _slurm_page(self, path: str, request: Request) -> Response:
        published = self._published
        if published.scheduler not in ("slurm", ""):
            return Response(b"only Slurm has this page\n", status=404)
        if path not in self._slurm_pages:
            return Response(b"this page needs --slurm.jobs-users-accts\n", status=404)
        causes = [published.failures.get(collector) for collector in _NEEDS[path]]
        if all(causes):
            # As when slurmctld itself is down, `up` is 0.
            return Response(f"{causes[0]}\n".encode(), status=503)
        return Response(published.pages[path], METRICS_TYPE)

    def _targets(self, request: Request) -> Response:
        published = self._published
        if cause := published.failures.get("nodes"):
            # After an error Prometheus keeps its targets. After an empty list it would drop them.
            return Response(f"{cause}\n".encode(), status=503)
        return Response(published.pages[TARGETS_PATH], "application/json")

    def _index(self, request: Request) -> Response:
        paths = [METRICS_PATH, TARGETS_PATH, "/healthz"]
        if self._published.scheduler == "slurm":
            paths[1:1] = self._slurm_pages
        items = "".join(f'<li><a href=".{path}">{path}</a></li>' for path in paths)
        html = f"<!doctype html><title>jobmeter cluster</title><h1>jobmeter cluster</h1><ul>{items}"
        return Response(f"{html}</ul>\n".encode(), "text/html; charset=utf-8")
