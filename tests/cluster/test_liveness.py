"""`/healthz` and systemd's watchdog follow the poll thread, and not the scheduler."""

import socket
import time
from contextlib import suppress

import pytest

from tests.support.newcomer import Newcomer
from tests.support.sites import serving
from tests.support.waiting import wait_for

pytest_plugins = ["tests.support.site_fixtures"]

# With these, a poll is stuck after three seconds without a new command.
FLAGS = ("--cluster.interval=100ms", "--cluster.timeout=1s")
SHORT_MARGIN = "from jobmeter.cluster import server; server._STUCK_MARGIN_SECONDS = 1"


@pytest.fixture
def newcomer(site):
    return Newcomer(site)


@pytest.fixture
def is_fed(monkeypatch):
    """Tells whether the watchdog is fed in the next second, which is ten of its turns."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{systemd.getsockname()[1:].decode()}")
        monkeypatch.setenv("WATCHDOG_USEC", "400000")
        monkeypatch.delenv("WATCHDOG_PID", raising=False)

        def received():
            messages = []
            with suppress(BlockingIOError):
                while True:
                    messages.append(systemd.recv(64, socket.MSG_DONTWAIT))
            return messages

        def is_fed():
            received()
            time.sleep(1)
            return b"WATCHDOG=1" in received()

        yield is_fed


def wait_for_status(served, status):
    wait_for(lambda: served.get("/healthz")[0] == status, f"status {status}", 30, pause=0.1)


@pytest.mark.parametrize("fault", ["exit", "hang"])
def test_a_poll_thread_that_is_dead_or_stuck_fails_both(newcomer, is_fed, fault):
    with serving(*FLAGS, program=newcomer.program(SHORT_MARGIN)) as served:
        assert served.get("/healthz") == (200, "OK\n")
        wait_for(is_fed, "the watchdog to be fed", 30)
        (newcomer.package / fault).touch()
        wait_for_status(served, 503)
        wait_for(lambda: not is_fed(), "the watchdog to go unfed", 30)
        (newcomer.package / fault).unlink()
        wait_for_status(served, 200 if fault == "hang" else 503)


def test_a_scheduler_that_is_down_fails_neither(site, newcomer, is_fed):
    with serving(*FLAGS, program=newcomer.program(SHORT_MARGIN)) as served:
        site.script("newq", "exec sleep 3600")
        served.wait(lambda page: "jobs" in page.failing())
        for _ in range(4):
            wait_for(is_fed, "the watchdog to be fed", 30)
            assert served.get("/healthz")[0] == 200


def test_a_long_poll_that_goes_on_with_its_commands_is_not_stuck(newcomer):
    with serving(*FLAGS, program=newcomer.program(SHORT_MARGIN)) as served:
        (newcomer.package / "busy").touch()
        until = time.monotonic() + 5
        while time.monotonic() < until:
            assert served.get("/healthz")[0] == 200
            time.sleep(0.2)
        (newcomer.package / "busy").unlink()
