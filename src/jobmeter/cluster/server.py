"""Polls in the background, and answers each scrape with the pages of the last poll."""

import gc
import json
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

from prometheus_client import generate_latest

from jobmeter.base.health import Health
from jobmeter.cluster.collecting.collector import RecordCollector
from jobmeter.cluster.own_series import OwnSeries, add_poll_times
from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.poll import COLLECTORS, Poller
from jobmeter.cluster.schema import ClusterSchema, ExtraPage
from jobmeter.cluster.snapshot import AnySnapshot
from jobmeter.cluster.targets import TARGETS_PATH, node_hosts, node_targets, target_groups
from jobmeter.cluster.verdict_feed import VerdictFeed
from jobmeter.model.owners import page_without_owners
from jobmeter.web.server import METRICS_TYPE, Handler, Request, Response

log = logging.getLogger(__name__)

METRICS_PATH = "/metrics"
# A poll is stuck when it has started no command for twice their deadline and this long.
_STUCK_MARGIN_SECONDS = 60
_NOT_YET = "the first poll of the scheduler has not finished yet"


@dataclass(frozen=True)
class Published:
    """What scrapes are given until the next poll ends."""

    scheduler: str = ""
    metrics: bytes = b""
    targets: bytes = b""
    # By path. Most sites scrape none of these, so each is rendered at its first scrape.
    extra_pages: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=lambda: dict.fromkeys(COLLECTORS, _NOT_YET))
    hides_owners: bool = False

    def shown(self, page: bytes, request: Request) -> bytes:
        is_hidden = self.hides_owners and not request.caller.may_see_hidden_owners
        return page_without_owners(page) if is_hidden else page


@lru_cache(1)
def _targets_page(targets: tuple[tuple[str, str], ...]) -> bytes:
    """The JSON of the targets. Cached, since nodes seldom come or go."""
    return json.dumps(target_groups(dict(targets))).encode()


class ClusterServer:
    """Cluster mode's poll thread and routes."""

    def __init__(
        self,
        poller: Poller,
        health: Health,
        schemas: Sequence[ClusterSchema],
        agent_port: int,
        collector: RecordCollector | None = None,
        feed: VerdictFeed | None = None,
        hides_owners: bool | None = None,
    ) -> None:
        self._hides_owners = hides_owners  # None follows the scheduler
        self._poller = poller
        self._health = health
        self._own = OwnSeries(health)
        self._collector = collector
        self._feed = feed
        self._polled_collectors: set[str] = set()
        self._schemas = schemas
        self._agent_port = agent_port
        # So that a page and the success of its collectors are of one poll.
        self._lock = threading.Lock()
        self._publish(Published())
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._poll_began: float | None = None  # while one is in progress
        self.polled = threading.Event()

    def start(self, interval: float) -> None:
        self._thread = threading.Thread(target=self._run, args=[interval], name="poll", daemon=True)
        self._thread.start()
        if self._collector:
            self._collector.start()
        if self._feed:
            self._feed.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._collector:
            self._collector.stop()
        if self._feed:
            self._feed.stop()

    def is_alive(self) -> bool:
        """Whether polls go on, for `/healthz` and the watchdog. Polls that fail count too.

        A poll may run many commands in turn, so only the time since the last of them is limited.
        """
        if not (self._thread and self._thread.is_alive()):
            return False
        if (began := self._poll_began) is None:
            return True
        runner = self._poller.runner
        silence = time.monotonic() - max(began, runner.last_start)
        return silence < 2 * runner.timeout + _STUCK_MARGIN_SECONDS

    def _run(self, interval: float) -> None:
        while not self._stopping.is_set():
            began = self._poll_began = time.monotonic()
            self.poll()
            self._poll_began = None
            # A controller that is slow to answer gets a rest, not another poll at once.
            self._stopping.wait(max(interval - (time.monotonic() - began), interval / 2))

    def poll(self) -> None:
        # A poll makes objects for each job and no cycles, so searching them for garbage is waste.
        gc.disable()
        try:
            snapshot = self._poller.poll()
            try:
                self._publish(self._render(snapshot))
            finally:
                if self._feed:
                    self._feed.take(snapshot)
        except Exception as error:
            log.exception("internal error in the poll")
            self._publish(Published(failures=dict.fromkeys(self._polled_collectors, repr(error))))
        finally:
            gc.enable()
        self.polled.set()

    def routes(self) -> dict[str, Handler]:
        return {
            "/": self._index,
            "/healthz": self._healthz,
            METRICS_PATH: self._metrics,
            TARGETS_PATH: self._targets,
            **{
                extra.path: partial(self._extra_page, schema, extra)
                for schema in self._schemas
                for extra in schema.pages
            },
        }

    def _render(self, snapshot: AnySnapshot) -> Published:
        schemas = [schema for schema in self._schemas if schema.applies_to(snapshot.scheduler)]
        extra_pages: dict[str, Callable[[], bytes]] = {}
        for schema in schemas:
            for extra in schema.pages:
                if not extra.missing_flag:
                    extra.render(page := PageWriter(), snapshot)
                    extra_pages[extra.path] = cache(page.__bytes__)
        targets = b""
        if snapshot.inventory:
            addresses = node_targets(snapshot.inventory, self._agent_port)
            targets = _targets_page(tuple(addresses.items()))
            if self._collector:
                self._collector.set_nodes(node_hosts(snapshot.inventory))
        page = PageWriter()
        for schema in schemas:
            if schema.render:
                schema.render(page, snapshot)
        series = bytes(page)
        add_poll_times(times := PageWriter(), snapshot.time)
        metrics = series + bytes(times)
        may_hide = snapshot.hides_jobs is not False
        hides = may_hide if self._hides_owners is None else self._hides_owners
        return Published(
            snapshot.scheduler, metrics, targets, extra_pages, snapshot.failures, hides
        )

    def _publish(self, published: Published) -> None:
        with self._lock:
            self._published = published
            # What the site does not offer has not failed.
            self._polled_collectors.update(published.failures)
            for collector in self._polled_collectors:
                self._health.report(collector, not published.failures.get(collector))

    def _healthz(self, request: Request) -> Response:
        if self.is_alive():
            return Response(b"OK\n")
        return Response(b"polling has stalled\n", status=503)

    def _metrics(self, request: Request) -> Response:
        with self._lock:
            published, own = self._published, generate_latest(self._own)
        if self._collector:
            own += generate_latest(self._collector.series)
        return Response(published.shown(published.metrics, request) + own, METRICS_TYPE)

    def _extra_page(self, schema: ClusterSchema, page: ExtraPage, request: Request) -> Response:
        published = self._published
        if published.scheduler and not schema.applies_to(published.scheduler):
            return Response(f"only {schema.scheduler} has this page\n".encode(), status=404)
        if page.missing_flag:
            return Response(f"this page needs {page.missing_flag}\n".encode(), status=404)
        causes = [published.failures.get(collector) for collector in page.collectors]
        if all(causes):
            # So that `up` is 0, as it would be for a server that is down.
            return Response(f"{causes[0]}\n".encode(), status=503)
        return Response(published.shown(published.extra_pages[page.path](), request), METRICS_TYPE)

    def _targets(self, request: Request) -> Response:
        published = self._published
        if cause := published.failures.get("nodes"):
            # After an error Prometheus keeps its targets. After an empty list it would drop them.
            return Response(f"{cause}\n".encode(), status=503)
        return Response(published.targets, "application/json")

    def _index(self, request: Request) -> Response:
        paths = [METRICS_PATH, *self._published.extra_pages, TARGETS_PATH, "/healthz"]
        items = "".join(f'<li><a href=".{path}">{path}</a></li>' for path in paths)
        html = f"<!doctype html><title>jobmeter cluster</title><h1>jobmeter cluster</h1><ul>{items}"
        return Response(f"{html}</ul>\n".encode(), "text/html; charset=utf-8")
