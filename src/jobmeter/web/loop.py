"""Takes every connection through its steps on one thread, and charges each step to its client."""

import logging
import math
import select
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from jobmeter.web.admission import Admission, Limits, Rate
from jobmeter.web.calls import Calls
from jobmeter.web.connection import Connection
from jobmeter.web.messages import Response
from jobmeter.web.peers import Peer
from jobmeter.web.roster import Roster
from jobmeter.web.router import Router
from jobmeter.web.stream import Call, Wait

if TYPE_CHECKING:
    from jobmeter.web.guard import Guard

log = logging.getLogger(__name__)

# In seconds of CPU time. Guesses have their own, so that they delay no password that is known.
REQUESTS = Limits(each=Rate(0.05, 1.5), together=Rate(0.12, 4), at_once=4)
# Off the compute nodes, where one question to the history can take seconds.
QUESTIONS = Limits(each=Rate(0.2, 60), together=Rate(0.5, 150), at_once=4)
GUESSES = Limits(each=Rate(0.02, 1), together=Rate(0.05, 4), at_once=1)
HOLD_SECONDS = 0.1  # after which a call that still runs no longer keeps its client's others back
_TURN_SECONDS = 30.0  # that a connection waits for its turn
_SWEEP_SECONDS = 0.1


class _Task(NamedTuple):
    connection: Connection
    admission: Admission[Connection]


class Loop:
    def __init__(self, router: Router, guard: "Guard | None", limits: Limits) -> None:
        self._router = router
        self._guard = guard
        self._requests: Admission[Connection] = Admission(limits)
        self._guesses: Admission[Connection] = Admission(GUESSES)
        self._unchecked: dict[Connection, Call] = {}
        self._roster = Roster(self._requests.is_known)
        self._calls: Calls[_Task] = Calls(self._charge)
        self._awaited: dict[int, tuple[Connection, Wait]] = {}  # by descriptor
        self._deadlines: dict[Connection, float] = {}
        self._sweep_at = math.inf
        self._cpu_charged = time.thread_time()
        self.poller = select.epoll()
        self.poller.register(self._calls.descriptor, select.EPOLLIN)

    @property
    def is_answering(self) -> bool:
        return bool(self._calls) or any(connection.unsent for connection in self._roster)

    def add(self, client: socket.socket, peer: Peer) -> None:
        """Raises `OSError`."""
        client.setblocking(False)
        self.poller.register(client, select.EPOLLONESHOT)
        connection = Connection(client, peer, self._router, self._guard)
        for other in self._roster.add(connection):
            self._close(other)
        self._advance(connection)

    def cpu_used(self) -> float:
        """By this thread, since it was last asked."""
        before, self._cpu_charged = self._cpu_charged, time.thread_time()
        return self._cpu_charged - before

    def run_once(self, until: float) -> list[int]:
        """Do what is due, waiting no later than `until`. Returns others' ready descriptors."""
        now = time.monotonic()
        turns = self._requests.next_turn(now), self._guesses.next_turn(now)
        wake_at = min(until, self._sweep_at, *turns)
        events = self.poller.poll(None if wake_at == math.inf else max(0, wake_at - now))
        if self._calls:
            self._calls.charge_so_far()
        others = []
        for descriptor, _ in events:
            if descriptor in self._awaited:
                self._ready(*self._awaited.pop(descriptor))
            elif descriptor == self._calls.descriptor:
                self._take_results()
            else:
                others.append(descriptor)
        now = time.monotonic()
        if connection := self._requests.take(now):
            self._step(connection)
        if connection := self._guesses.take(now):
            self._call(_Task(connection, self._guesses), self._unchecked.pop(connection), math.inf)
        if now >= self._sweep_at:
            self._sweep(now)
        return others

    def close(self) -> None:
        for connection in self._roster:
            self._close(connection)
        self.poller.close()

    def _ready(self, connection: Connection, wait: Wait) -> None:
        now = time.monotonic()
        connection.patience = self._deadlines[connection] - now
        if wait is Wait.ROOM:  # a page that is made costs less to send than to keep
            self._step(connection)
        else:
            connection.heard_at = now
            self._roster.heard(connection)
            self._queue(connection, self._requests)

    def _take_results(self) -> None:
        for (connection, admission), outcome in self._calls.returned():
            admission.release(connection.peer.client)
            if isinstance(response := outcome.value, Response):
                client, now = connection.peer.client, time.monotonic()
                admission.charge(client, response.cpu_seconds_elsewhere, now)
                if response.is_scrape:
                    admission.scraped(client, outcome.cpu_seconds, now)
            if outcome.error:
                self._fail(connection, outcome.error)
            else:
                self._step(connection, outcome.value)

    def _step(self, connection: Connection, result: object = None) -> None:
        self._advance(connection, result)
        self._requests.charge(connection.peer.client, self.cpu_used(), time.monotonic())

    def _advance(self, connection: Connection, result: object = None) -> None:
        if connection not in self._roster:  # it had to make room
            return
        try:
            need = connection.steps.send(result)
        except StopIteration:
            self._close(connection)
        except Exception as error:
            self._fail(connection, error)
        else:
            self._provide(connection, need)

    def _provide(self, connection: Connection, need: Wait | Call) -> None:
        if need is Wait.TURN:
            self._queue(connection, self._requests)
        elif isinstance(need, Wait):
            self._awaited[connection.socket.fileno()] = connection, need
            self.poller.modify(connection.socket, need.value | select.EPOLLONESHOT)
            self._limit(connection, connection.patience)
            for other in self._roster.reads_slowly(connection) if need is Wait.ROOM else ():
                self._close(other)
        elif need.is_guess:
            self._unchecked[connection] = need
            self._queue(connection, self._guesses)
        else:
            self._call(_Task(connection, self._requests), need, HOLD_SECONDS)

    def _queue(self, connection: Connection, admission: Admission[Connection]) -> None:
        admission.add(connection.peer.client, connection, time.monotonic(), connection.is_eager)
        self._limit(connection, _TURN_SECONDS)

    def _call(self, task: _Task, call: Call, hold_seconds: float) -> None:
        self._deadlines.pop(task.connection, None)
        try:
            self._calls.start(task, call.function)
        except RuntimeError as error:
            log.warning("cannot answer a request: %s", error)
            self._close(task.connection)
        else:
            task.admission.hold(task.connection.peer.client, time.monotonic() + hold_seconds)

    def _charge(self, task: _Task, seconds: float) -> None:
        task.admission.charge(task.connection.peer.client, seconds, time.monotonic())

    def _limit(self, connection: Connection, seconds: float) -> None:
        self._deadlines[connection] = deadline = time.monotonic() + seconds
        self._sweep_at = min(self._sweep_at, deadline)

    def _sweep(self, now: float) -> None:
        for connection in [each for each, deadline in self._deadlines.items() if deadline <= now]:
            self._close(connection)
        self._sweep_at = max(now + _SWEEP_SECONDS, min(self._deadlines.values(), default=math.inf))

    def _fail(self, connection: Connection, error: Exception) -> None:
        log.error("internal error on a connection", exc_info=error)
        self._close(connection)

    def _close(self, connection: Connection) -> None:
        if connection not in self._roster:
            return
        self._roster.remove(connection)
        for admission in (self._requests, self._guesses):
            admission.remove(connection.peer.client, connection)
        self._unchecked.pop(connection, None)
        self._deadlines.pop(connection, None)
        self._awaited.pop(connection.socket.fileno(), None)
        connection.steps.close()
        # A command that is being started holds a copy, which would keep it in the poller.
        self.poller.unregister(connection.socket)
        with suppress(OSError):
            connection.socket.close()
