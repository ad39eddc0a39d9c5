"""How a scheduler's commands are run and ended, here and over SSH."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from jobmeter.base import commands
from jobmeter.base.commands import CommandError, NotInstalled, Runner, TimedOut
from jobmeter.base.ssh import SshRunner
from tests.support.sites import SSH, wait_for_end

pytest_plugins = ["tests.support.site_fixtures"]


@pytest.mark.parametrize("waits", [True, False])
def test_a_command_that_hangs_is_ended_with_its_children(site, monkeypatch, waits):
    site.script("squeue", "sleep 3600 & echo $$ $!" + "; wait" * waits)
    reply = Runner(600).chunks("squeue")
    script, child = map(int, next(reply).split())
    if not waits:
        wait_for_end(script)
    monkeypatch.setattr(commands, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 600))
    with pytest.raises(TimedOut, match="did not finish within 600s"):
        next(reply)
    wait_for_end(child)


def test_a_poll_that_is_under_way_runs_nothing_more_after_shutdown(site):
    site.script("squeue", "echo 2007")
    runner = Runner(120)
    assert runner.text("squeue") == "2007\n"
    runner.close()
    with pytest.raises(CommandError, match="shutting down"):
        runner.text("squeue")


def test_over_ssh_what_is_missing_is_named(site):
    site.script("ssh", SSH)
    site.script("sacct", "echo sacct: error while loading shared libraries >&2; exit 127")
    with closing(SshRunner(120, "watcher@head")) as runner:
        with pytest.raises(NotInstalled, match="sinfo is not on the PATH at watcher@head"):
            runner.text("sinfo")
        with pytest.raises(CommandError, match="shared libraries"):
            runner.text("sacct")
        (site.bin / "timeout").unlink()
        with pytest.raises(CommandError, match="timeout: not found"):
            runner.text("sinfo")
