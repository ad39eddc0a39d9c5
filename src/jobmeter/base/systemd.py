"""Readiness and watchdog notices, as sd_notify(3) describes them."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def supervised(alive: Callable[[], bool]) -> Iterator[None]:
    """Tell systemd, if it asks, that we are ready, and feed its watchdog while `alive()` holds."""
    address = os.environ.get("NOTIFY_SOCKET")
    stopping = threading.Event()

    def notify(message: bytes) -> None:
        if not address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message, f"\0{address[1:]}" if address[0] == "@" else address)
        except OSError as error:
            log.warning("cannot notify systemd at %s: %s", address, error)

    def feed(timeout: float) -> None:
        while not stopping.wait(timeout / 4):
            if alive():
                notify(b"WATCHDOG=1")

    notify(b"READY=1")
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
    if address and ours and microseconds.isdecimal() and int(microseconds):
        timeout = int(microseconds) / 1e6
        threading.Thread(target=feed, args=(timeout,), name="watchdog", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
        notify(b"STOPPING=1")
