"""The HTTP server of the agent and of cluster mode.

It is h11 and a loop of our own: asyncio would load OpenSSL and some 10 MiB more into every node's
agent, and could not tell what each client costs.
"""

import logging
import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from jobmeter.base import systemd
from jobmeter.base.errors import UserError
from jobmeter.web.admission import Allowance, Limits, Rate
from jobmeter.web.loop import REQUESTS, Loop
from jobmeter.web.messages import METRICS_TYPE, Handler, Request, Response, not_found
from jobmeter.web.networks import Network
from jobmeter.web.peers import Peers
from jobmeter.web.router import Router

__all__ = ["METRICS_TYPE", "Handler", "Request", "Response", "Server", "not_found"]

log = logging.getLogger(__name__)

GRACE_SECONDS = 2.0
# Whose a connection is shows only once it is accepted, so all share this CPU time. Meanwhile
# they wait in the kernel's queue, in their order.
_ACCEPTING = Rate(0.08, 0.4)
_BACKLOG = 4096
_MOST_UNSENT_IN_KERNEL = 64 * 1024
_TCP_NOTSENT_LOWAT = 25  # which a Python that was built against an old glibc does not name
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

Endpoint = tuple[str, int] | socket.socket  # an address, or a socket that listens already


class Server:
    """Accepts connections. It binds when made, so that a taken port is known before other work."""

    def __init__(
        self,
        address: Endpoint | list[Endpoint],
        config_file: Path | None = None,
        allowed: Sequence[Network] = (),
    ) -> None:
        self._allowed = allowed
        self._guard = None
        if config_file:
            from jobmeter.web.guard import Guard

            self._guard = Guard(config_file)
        endpoints = address if isinstance(address, list) else [address]
        self._listeners = [_open(endpoint) for endpoint in endpoints]
        bound = self._listeners[0].getsockname()
        host = endpoints[0][0] if isinstance(endpoints[0], tuple) else bound[0]
        scheme = "https" if self._guard and self._guard.has_tls else "http"
        self.url = f"{scheme}://{_shown(host) or 'localhost'}:{bound[1]}"
        self._accepting = Allowance(_ACCEPTING)

    def demands_login(self) -> bool:
        return bool(self._guard and self._guard.demands_login)

    def add_listener(self, listener: socket.socket) -> None:
        """Before `serve`. A Unix socket gets only the routes that are `Personal`."""
        self._listeners.append(_open(listener))

    def serve(
        self,
        routes: Mapping[str, Handler],
        fallback: Handler = not_found,
        alive: Callable[[], bool] = lambda: True,
        limits: Limits = REQUESTS,
    ) -> None:
        """Answer until SIGTERM or SIGINT. Handlers run on worker threads.

        systemd's watchdog is fed while `alive()` holds.
        """
        router = Router(routes, fallback, self._guard, self._allowed)
        loop = Loop(router, self._guard, limits)
        with _stop_signals() as signals, closing(loop), closing(Peers()) as peers:
            with ExitStack() as listening:
                for listener in self._listeners:
                    listening.enter_context(listener)
                listening.enter_context(systemd.supervised(alive))
                self._listen_until_stopped(loop, peers, signals)
            deadline = time.monotonic() + GRACE_SECONDS
            while loop.is_answering and time.monotonic() < deadline:
                loop.run_once(deadline)

    def _listen_until_stopped(self, loop: Loop, peers: Peers, signals: socket.socket) -> None:
        listeners = {listener.fileno(): listener for listener in self._listeners}
        for source in (signals, *self._listeners):
            loop.poller.register(source, select.EPOLLIN)
        is_paused = False
        while True:
            if is_paused != (self._accepting.opens_at > time.monotonic()):
                is_paused = not is_paused
                for listener in self._listeners:
                    loop.poller.modify(listener, 0 if is_paused else select.EPOLLIN)
            ready = loop.run_once(self._accepting.opens_at if is_paused else math.inf)
            if signals.fileno() in ready and signals.recv(1)[0] in _STOP_SIGNALS:
                break
            for descriptor in listeners.keys() & ready:
                self._accept(listeners[descriptor], loop, peers)
                self._accepting.spend(loop.cpu_used(), time.monotonic())
        for source in (signals, *self._listeners):
            loop.poller.unregister(source)

    def _accept(self, listener: socket.socket, loop: Loop, peers: Peers) -> None:
        try:
            client, _ = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            log.warning("cannot accept a connection: %s", error.strerror)
            # Out of descriptors, and the listener stays readable.
            self._accepting.opens_at = time.monotonic() + 0.5
            return
        try:
            if client.family != socket.AF_UNIX:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MOST_UNSENT_IN_KERNEL)
            loop.add(client, peers.identify(client))
        except OSError:
            client.close()


def _shown(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _open(endpoint: Endpoint) -> socket.socket:
    if isinstance(endpoint, socket.socket):
        endpoint.setblocking(False)
        return endpoint
    host, port = endpoint
    try:
        return _listen(host, port)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(f"cannot listen on {_shown(host)}:{port}: {cause}") from error


def _listen(host: str, port: int) -> socket.socket:
    if not host and socket.has_dualstack_ipv6():
        host = "::"
    # As text, the name would load the IDNA codec and its tables into every agent.
    found = socket.getaddrinfo(os.fsencode(host or "0.0.0.0"), port, type=socket.SOCK_STREAM)
    family, *_, address = min(found)  # of a name's addresses, IPv4 first
    listener = socket.create_server(
        address, family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
    )
    listener.setblocking(False)
    return listener


@contextmanager
def _stop_signals() -> Iterator[socket.socket]:
    """A socket that receives each signal's number, whichever thread the kernel delivers it to."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    with receiver, sender:
        wakeup = signal.set_wakeup_fd(sender.fileno())
        before = {number: signal.signal(number, lambda *_: None) for number in _STOP_SIGNALS}
        try:
            yield receiver
        finally:
            signal.set_wakeup_fd(wakeup)
            for number, handler in before.items():
                signal.signal(number, handler)
