"""One client's connection, on a thread of its own. h11 speaks HTTP; the deadlines are here."""

import logging
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, cast

import h11

from jobmeter.web.messages import Response
from jobmeter.web.router import Router

if TYPE_CHECKING:
    from jobmeter.web.guard import Guard

log = logging.getLogger(__name__)

REQUEST_SECONDS = 10.0  # for a request to arrive, and again for its response to be taken
IDLE_SECONDS = 330.0  # Prometheus drops an idle connection after five minutes
MOST_HEADER_BYTES = 16 * 1024
_CLOSING_SECONDS = 1.0
_TLS_HANDSHAKE = b"\x16"


class Connection(threading.Thread):
    def __init__(
        self, client: socket.socket, peer: str, router: Router, guard: "Guard | None"
    ) -> None:
        super().__init__(name=f"http {peer}", daemon=True)  # a hung handler cannot delay exit
        self.waiting_since: float | None = time.monotonic()  # None while a handler runs
        self._socket = client
        self._socket_lock = threading.Lock()  # against hang_up() on a closed, reused descriptor
        self._peer = peer
        self._router = router
        self._guard = guard
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=MOST_HEADER_BYTES - 1)
        self._deadline = time.monotonic() + REQUEST_SECONDS

    def hang_up(self, how: int = socket.SHUT_RDWR) -> None:
        """End the connection from another thread."""
        with self._socket_lock, suppress(OSError):
            # Not the TLS socket's own method, which would let plain text through afterwards.
            socket.socket.shutdown(self._socket, how)

    def run(self) -> None:
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._secure():
                while self._exchange():
                    self._http.start_next_cycle()
                    self._await_next_request()
        except OSError as error:
            log.debug("connection ended: %s", error, extra={"fields": {"peer": self._peer}})
        finally:
            self._close()

    def _secure(self) -> bool:
        context = self._guard.tls_context() if self._guard else None
        if not (self._guard and context):
            return True
        if self._timed().recv(1, socket.MSG_PEEK) != _TLS_HANDSHAKE:
            self._send(Response(b"this port speaks HTTPS\n", status=400), closing=True)
            return False
        with self._socket_lock:
            self._socket = secured = context.wrap_socket(
                self._socket, server_side=True, do_handshake_on_connect=False
            )
        self._timed()
        self._guard.handshake(secured, self._peer)
        return True

    def _exchange(self) -> bool:
        """Answer one request, and tell whether another may follow."""
        with_body = True
        try:
            while (request := self._http.next_event()) is h11.NEED_DATA:
                self._receive()
            if not isinstance(request, h11.Request):
                return False
            with_body = request.method != b"HEAD"
            # No route reads a body, so a request with one is the connection's last.
            closing = not isinstance(self._http.next_event(), h11.EndOfMessage)
        except h11.RemoteProtocolError as error:
            status = HTTPStatus(error.error_status_hint)
            refusal = Response(f"{status.phrase}\n".encode(), status=status)
            self._send(refusal, closing=True, with_body=with_body)
            return False
        self.waiting_since = None
        response = self._router.answer(request)
        self.waiting_since = time.monotonic()
        self._send(response, closing, with_body)
        return self._http.our_state is h11.DONE

    def _await_next_request(self) -> None:
        if not self._http.trailing_data[0]:
            self._allow(IDLE_SECONDS)
            self._receive()
        self._allow(REQUEST_SECONDS)

    def _receive(self) -> None:
        # h11 checks its limit only on incomplete headers, so it is never given more than that.
        room = MOST_HEADER_BYTES - len(self._http.trailing_data[0])
        self._http.receive_data(self._timed().recv(room))

    def _send(self, response: Response, closing: bool, with_body: bool = True) -> None:
        headers = {
            "Date": time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime()),
            "Content-Type": response.content_type,
            "Content-Length": str(len(response.body)),
            "Vary": "Accept-Encoding",
            **response.headers,
        }
        if closing:
            headers["Connection"] = "close"
        status = HTTPStatus(response.status)
        head = h11.Response(status_code=status, reason=status.phrase, headers=list(headers.items()))
        body = [h11.Data(data=cast(bytes, response.body))] if with_body else []  # any buffer does
        self._allow(REQUEST_SECONDS)
        for event in (head, *body, h11.EndOfMessage()):
            for part in self._http.send_with_data_passthrough(event) or ():
                rest = memoryview(part)
                while rest:
                    rest = rest[self._timed().send(rest) :]

    def _close(self) -> None:
        # Closing over unread input sends a reset, which can cost the client our last response.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            self._deadline = min(self._deadline, time.monotonic() + _CLOSING_SECONDS)
            while self._timed().recv(MOST_HEADER_BYTES):
                pass
        with self._socket_lock:
            self._socket.close()

    def _allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def _timed(self) -> socket.socket:
        """The socket, set to give up at the deadline: sending a byte at a time wins no more."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)
        return self._socket
