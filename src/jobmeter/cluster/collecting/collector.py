"""The thread that fetches each node's records and stores them.

It holds no place of its own: each request begins at the cursor in the database, which moves in one
transaction with the records. So whatever it drops, the node gives again.
"""

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from jobmeter.base.clock import Backoff
from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.cluster.collecting import schedule
from jobmeter.cluster.collecting.agents import (
    AgentAnswer,
    AgentClient,
    AgentFailure,
    RecordPage,
    most_connections,
    page_of,
)
from jobmeter.cluster.collecting.schedule import ANSWERING, FAILING, NO_RECORDS, Schedule
from jobmeter.cluster.collecting.series import CollectingSeries

if TYPE_CHECKING:
    from jobmeter.history.store import History

log = logging.getLogger(__name__)

PAGE_TIMEOUT, JOB_TIMEOUT = 15, 5
_PAUSE_SECONDS = 0.25  # lets answers gather, so that they share a transaction
_REVIEW_SECONDS, _PRUNE_SECONDS = 15, 60
_MOST_STARTED = 100  # in one step
_BATCH_BYTES = 2 << 20  # of JSON in one transaction
_MOST_UNSTORED_BYTES = 8 << 20
# An agent cuts its pages at 256 KiB, so none follows one that is far shorter.
_LONG_PAGE_BYTES = 64 << 10
_RETRY = Backoff(1, 30)
_HELD = {
    "newer_format": "its records come from a newer release; upgrade cluster mode to store them",
    "verdicts_behind": "too many of its records are waiting for the scheduler to report their runs",
    "bad_cursor": "its answer has a cursor that cannot be stored",
}


class NodeRecords(NamedTuple):
    records: dict[str, list[object]]  # by node, as parsed from its JSON and not checked
    failures: dict[str, str]  # the nodes that did not answer, with the cause


class RecordCollector:
    """Any thread may call its public methods, and none of them waits for the database."""

    def __init__(self, history: "History", agents: AgentClient, health: Health) -> None:
        self.series = CollectingSeries()
        self._history, self._agents, self._health = history, agents, health
        self._hosts: Mapping[str, str] = {}
        self._lock = threading.Lock()
        self._ended: set[str] = set()
        self._wake, self._stopping = threading.Event(), threading.Event()
        # The rest is the thread's own.
        self._schedule = Schedule()
        self._scheduled: Mapping[str, str] = self._hosts
        self._asked: dict[str, tuple[str, Future[AgentAnswer | AgentFailure]]] = {}
        self._most_asked = most_connections()
        self._from_oldest: set[str] = set()  # nodes that have refused their stored cursor
        self._unstored: set[str] = set()  # nodes whose last page the database did not take
        self._newly_failing: dict[str, str] = {}
        self._failing_calls: set[str] = set()
        self._failing_since = math.inf
        self._next_review = self._next_prune = self._next_warning = -math.inf
        health.declare("history", "records")

    def start(self) -> None:
        threading.Thread(target=self._run, name="collect", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def set_nodes(self, hosts: Mapping[str, str]) -> None:
        """Takes the host of each node that the scheduler lists. No other is ever asked."""
        if hosts != self._hosts:
            self._hosts = hosts
            self._wake.set()

    def runs_ended(self, nodes: Iterable[str]) -> None:
        """Has these nodes asked soon. Call it once the runs' verdicts are stored."""
        with self._lock:
            self._ended.update(self._hosts.keys() & nodes)
        self._wake.set()

    def records_of(
        self, jobid: str, nodes: Iterable[str], timeout: float = JOB_TIMEOUT
    ) -> NodeRecords:
        """Asks all these nodes at once for the job's records, also of runs that are not over."""
        hosts, found, asked = self._hosts, NodeRecords({}, {}), {}
        for node in dict.fromkeys(nodes):
            if node in hosts:
                asked[node] = self._agents.ask(hosts[node], {"jobid": jobid}, timeout)
            else:
                found.failures[node] = "the scheduler does not list it, or has switched it off"
        for node, answer in asked.items():
            try:
                found.records[node] = page_of(answer.result()).records
            except AgentFailure as failure:
                found.failures[node] = str(failure)
        return found

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                idle = self._step()
            except Exception as error:
                self._stopping.wait(self._give_up(error))
            else:
                self._stopping.wait(_PAUSE_SECONDS)
                self._wake.wait(idle - _PAUSE_SECONDS)

    def _step(self) -> float:
        """Does what is due, and gives the time until more is."""
        now = time.monotonic()
        with self._lock:
            ended, self._ended = self._ended, set()
        if (hosts := self._hosts) is not self._scheduled:
            self._schedule.keep(hosts, now)
            self._scheduled = hosts
            self._unstored &= hosts.keys()
        self._schedule.hasten(ended, now)
        if now >= self._next_review:
            self._review(now)
        if now >= self._next_prune:
            self._prune(now)
        unstored_bytes = self._take_answers()
        if unstored_bytes < _MOST_UNSTORED_BYTES:
            self._ask_those_due()
        self._report()
        if self._asked:
            return 0
        return min(self._schedule.next_due(), self._next_review) - time.monotonic()

    def _review(self, now: float) -> None:
        offset = time.time() - time.monotonic()
        with self._calling("review"):
            # The sweep comes by sooner than a reminder of an older run would.
            owing = self._history.owing_nodes(now + offset - 2 * schedule.SWEEP_SECONDS)
            self.series.waiting = self._history.waiting_records()
        self._schedule.remind({node: end - offset for node, end in owing.items()})
        self._next_review = now + _REVIEW_SECONDS

    def _prune(self, now: float) -> None:
        # First, so that storing goes on if only this fails.
        self._next_prune = now + _PRUNE_SECONDS
        with self._calling("prune"):
            pruned = self._history.prune()
        self.series.count(0, {"not_placed": pruned.records})
        with self._calling("prune"):
            self._history.sum_days()

    def _ask_those_due(self) -> None:
        now, room = time.monotonic(), self._most_asked - len(self._asked)
        if not (due := self._schedule.due(now, self._asked)[: min(room, _MOST_STARTED)]):
            return
        with self._calling("cursors"):
            cursors = self._history.cursors()
        for node in due:
            cursor = "" if node in self._from_oldest else cursors.get(node, "")
            answer = self._agents.ask(self._scheduled[node], {"after": cursor}, PAGE_TIMEOUT)
            self._asked[node] = (cursor, answer)
            self._schedule.ask(node, now)

    def _take_answers(self) -> int:
        """Stores one batch, and gives the size of the answers that are left."""
        answers = {node: each.result() for node, (_, each) in self._asked.items() if each.done()}
        sizes = {n: len(a.body) if isinstance(a, AgentAnswer) else 0 for n, a in answers.items()}
        pages, batch_bytes = {}, 0
        # The short ones first, so that nodes with a backlog keep no other waiting.
        for node in sorted(answers, key=sizes.__getitem__):
            if batch_bytes >= _BATCH_BYTES:
                break
            del sizes[node]
            cursor, _ = self._asked.pop(node)
            try:
                page = page_of(answers[node])
            except AgentFailure as failure:
                if failure.status == 400 and cursor:
                    self._from_oldest.add(node)
                self._settle(node, failure)
                continue
            if page.records or page.cursor not in (cursor, None):
                batch_bytes += page.size
                pages[node] = page._replace(cursor=None) if page.cursor == cursor else page
            else:
                self._settle(node)
        if pages:
            self._store(pages)
        return sum(sizes.values())

    def _store(self, pages: Mapping[str, RecordPage]) -> None:
        try:
            with self._calling("store"):
                counts = self._history.store_records(
                    [(node, page.records, page.cursor) for node, page in pages.items()]
                )
        except UserError:
            self._schedule.hasten(pages, time.monotonic())
            self._unstored.update(pages)
            raise
        except Exception as error:
            # One node's page must not keep the others out.
            self._health.internal_error("storing records", error)
            for node, page in pages.items():
                if len(pages) > 1:
                    self._store({node: page})
                else:
                    self._settle(node, AgentFailure("its records cannot be stored"))
            return
        self.series.count(counts.stored + counts.waiting, counts.refused)
        for node, page in pages.items():
            if held := counts.held.get(node):
                self._settle(node, AgentFailure(_HELD.get(held, held)))
                continue
            self._from_oldest.discard(node)
            self._settle(node)
            if page.cursor and page.size > _LONG_PAGE_BYTES:
                self._schedule.hasten([node], time.monotonic())

    def _settle(self, node: str, failure: AgentFailure | None = None) -> None:
        state = (NO_RECORDS if failure.keeps_no_records else FAILING) if failure else ANSWERING
        self._unstored.discard(node)
        has_changed = self._schedule.settle(node, state, time.monotonic())
        if state == ANSWERING:
            self.series.last_success = time.time()
            return
        log.debug("no records from %s: %s", node, failure)
        if state == FAILING and has_changed:
            self._health.count("records")
            self._newly_failing[node] = str(failure)

    def _report(self) -> None:
        states = self.series.agents = self._schedule.states()
        # Some nodes are always down. What is wrong with all of them is a fault of ours.
        self._health.report(
            "records", not states[FAILING] or bool(states[ANSWERING] + states[NO_RECORDS])
        )
        if not self._unstored:  # another process may have stored them
            self._failing_calls.discard("store")
        self._health.report("history", not self._failing_calls)
        if self._failing_since < math.inf and not self._failing_calls:
            self._failing_since = math.inf
            log.info("the history works again")
        if self._newly_failing and time.monotonic() >= self._next_warning:
            node, cause = next(iter(self._newly_failing.items()))
            fields = {"source": "records", "nodes": len(self._newly_failing)}
            log.warning("no records from %s: %s", node, cause, extra={"fields": fields})
            self._newly_failing, self._next_warning = {}, time.monotonic() + 60

    @contextmanager
    def _calling(self, kind: str) -> Iterator[None]:
        """A full disk can still be read, so only a call of the same kind ends a failure."""
        try:
            yield
        except UserError:
            self._failing_calls.add(kind)
            raise
        self._failing_calls.discard(kind)

    def _give_up(self, error: Exception) -> float:
        """Drops the answers, and gives the time until the next try."""
        now = time.monotonic()
        self._schedule.hasten(self._asked, now)
        for _, answer in self._asked.values():
            answer.cancel()
        self._asked.clear()
        self._health.report("history", False)
        self.series.agents = self._schedule.states()
        if not isinstance(error, UserError):
            self._health.internal_error("collecting", error)
        else:
            self._health.count("history")
            if self._failing_since == math.inf:
                log.warning(
                    "%s. Metrics are still served, but no job is stored until this is fixed. See "
                    "--history.database and --no-history",
                    error,
                    extra={"fields": {"source": "history"}},
                )
        self._failing_since = min(self._failing_since, now)
        return _RETRY.next_try(self._failing_since, now) - now
