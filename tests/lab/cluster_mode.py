"""Runs cluster mode on this machine against a guest."""

import os
import shlex
import shutil
import time
from contextlib import contextmanager

import pytest

from tests.support.sites import serving


@contextmanager
def over_ssh(guest, directory):
    """The flag that reaches the guest as bob, through an `ssh` that knows the guest's host."""
    guest.run("install -D -o bob -m 600 /root/.ssh/authorized_keys /home/bob/.ssh/authorized_keys")
    real = shlex.join([shutil.which("ssh"), "-F", str(guest.ssh_config)])
    (directory / "ssh").write_text(f'#!/bin/sh\nexec {real} "$@"\n')
    (directory / "ssh").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(directory), prepend=os.pathsep)
        yield "--cluster.ssh=bob@lab"


def watching(*flags):
    return serving("--cluster.interval=5s", "--cluster.timeout=60s", *flags)


def next_poll(served):
    """The page of a poll that begins after now."""
    now = time.time()
    began = "jobmeter_cluster_poll_timestamp_seconds"
    return served.wait(lambda page: (page.total(began) or 0) > now, 300)
