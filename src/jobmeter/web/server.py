"""The HTTP server of the agent and of cluster mode.

It is h11 and a thread for each connection: a framework on asyncio would load OpenSSL and some
10 MiB more into every node's agent.
"""

import logging
import selectors
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from jobmeter.base import systemd
from jobmeter.base.errors import UserError
from jobmeter.web.connection import Connection
from jobmeter.web.messages import METRICS_TYPE, Handler, Request, Response, not_found
from jobmeter.web.router import Router

__all__ = ["METRICS_TYPE", "Handler", "Request", "Response", "Server", "not_found"]

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 64
GRACE_SECONDS = 2.0
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

Endpoint = tuple[str, int] | socket.socket  # an address, or a socket that listens already


class Server:
    """Accepts connections. It binds when made, so that a taken port is known before other work."""

    def __init__(self, address: Endpoint | list[Endpoint], config_file: Path | None = None) -> None:
        self._guard = None
        if config_file:
            from jobmeter.web.guard import Guard

            self._guard = Guard(config_file)
        endpoints = address if isinstance(address, list) else [address]
        self._listeners = [_open(endpoint) for endpoint in endpoints]
        bound = self._listeners[0].getsockname()
        host = endpoints[0][0] if isinstance(endpoints[0], tuple) else bound[0]
        scheme = "https" if self._guard and self._guard.tls_context() else "http"
        self.url = f"{scheme}://{_shown(host) or 'localhost'}:{bound[1]}"
        self._connections: list[Connection] = []

    def serve(
        self,
        routes: Mapping[str, Handler],
        fallback: Handler = not_found,
        alive: Callable[[], bool] = lambda: True,
    ) -> None:
        """Answer until SIGTERM or SIGINT. Handlers run on worker threads.

        systemd's watchdog is fed while `alive()` holds.
        """
        router = Router(routes, fallback, self._guard)
        with _stop_signals() as signals:
            with ExitStack() as listening, selectors.PollSelector() as selector:
                for listener in self._listeners:
                    selector.register(listening.enter_context(listener), selectors.EVENT_READ)
                listening.enter_context(systemd.supervised(alive))
                selector.register(signals, selectors.EVENT_READ)
                while True:
                    ready = {key.fileobj for key, _ in selector.select()}
                    if signals in ready and signals.recv(1)[0] in _STOP_SIGNALS:
                        break
                    for listener in filter(ready.__contains__, self._listeners):
                        self._accept(listener, router)
            self._finish()

    def _accept(self, listener: socket.socket, router: Router) -> None:
        try:
            client, peer = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            log.warning("cannot accept a connection: %s", error.strerror)
            time.sleep(0.5)  # out of descriptors, and the listener stays readable
            return
        if not self._make_room():
            client.close()
            return
        connection = Connection(client, peer[0], router, self._guard)
        try:
            connection.start()
        except RuntimeError as error:
            log.warning("cannot accept a connection: %s", error)
            client.close()
        else:
            self._connections.append(connection)

    def _make_room(self) -> bool:
        """Whether a new client fits. At the limit, drops the one that we have awaited longest."""
        self._connections = [each for each in self._connections if each.is_alive()]
        if len(self._connections) < MOST_CONNECTIONS:
            return True
        waiting = {each: since for each in self._connections if (since := each.waiting_since)}
        if not waiting:
            return False
        slowest = min(waiting, key=waiting.__getitem__)
        slowest.hang_up()
        # On a busy node its thread may be late to end, which must not cost the new client a scrape.
        slowest.join(0.5)
        self._connections.remove(slowest)
        return True

    def _finish(self) -> None:
        """Take no more requests, and give those in progress a moment."""
        deadline = time.monotonic() + GRACE_SECONDS
        for connection in self._connections:
            connection.hang_up(socket.SHUT_RD)
        for connection in self._connections:
            connection.join(max(0, deadline - time.monotonic()))
            connection.hang_up()


def _shown(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _open(endpoint: Endpoint) -> socket.socket:
    if isinstance(endpoint, socket.socket):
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
    found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
    family, *_, address = min(found)  # of a name's addresses, IPv4 first
    listener = socket.create_server(address, family=family, dualstack_ipv6=host == "::")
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
