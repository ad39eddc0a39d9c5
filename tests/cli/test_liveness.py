"""The agent serves whatever becomes of its log, and /healthz tells when it cannot."""

import fcntl
import os
import urllib.error
import urllib.request

import pytest

from tests.support.exporters import JOBMETER, Exporter
from tests.support.extended import extended
from tests.support.waiting import wait_for

# Each makes one thread hang, or die, once the node has the file `trouble`.
TROUBLE = """
import os, threading, jobmeter.agent
from {module} import {owner}
jobmeter.agent._LONGEST_STALL = 0.5
usual = {owner}.{method}
def troubled(*arguments):
    if os.path.exists({file!r}):
        {trouble}
    return usual(*arguments)
{owner}.{method} = troubled
"""
TRACKER = "jobmeter.jobs.tracker", "Tracker", "step"
PROCESS_MODE = "jobmeter.collectors.processes.collector", "ProcessCollector", "collect"


def health(agent):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{agent.port}/healthz") as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def test_a_full_pipe_on_standard_error_stops_nothing_and_loses_no_line(v2, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    os.write(reader, b"\n" * fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096))
    into_pipe = ["sh", "-c", f'exec "$@" 2>{pipe}', "sh"]
    cgroups = [v2.slurm.cgroup(jobid, cpu=1) for jobid in (1, 2)]
    with Exporter([*into_pipe, *JOBMETER, f"--path.rootfs={v2.rootfs}"]) as agent:
        for jobid, cgroup in enumerate(cgroups, 1):
            cgroup.remove()
            wait_for(lambda: agent.page().job(jobid, "running") == 0)  # noqa: B023
        assert health(agent) == (200, b"OK")
        os.set_blocking(reader, True)
        with open(reader) as log:
            ends = (line for line in log if "job ended" in line)
            assert ["jobid=1" in next(ends), "jobid=2" in next(ends)] == [True, True]


def test_the_agent_stops_though_its_log_is_blocked(v2, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDWR), "wb", buffering=0) as full:
        full.write(b"\n" * fcntl.fcntl(full, fcntl.F_SETPIPE_SZ, 4096))
        into_pipe = ["sh", "-c", f'exec "$@" 2>{pipe}', "sh"]
        with Exporter([*into_pipe, *JOBMETER, f"--path.rootfs={v2.rootfs}"]) as agent:
            agent.process.terminate()
            assert agent.process.wait(30) == 0


@pytest.mark.parametrize(
    ("place", "trouble", "stalled"),
    [
        (TRACKER, "threading.Event().wait()", b"tracker"),
        (TRACKER, "raise SystemExit", b"tracker"),
        (TRACKER, "raise KeyError", b"tracker"),
        (PROCESS_MODE, "threading.Event().wait()", b"collector"),
    ],
)
def test_healthz_fails_for_each_thread_that_a_scrape_waits_for(v2, place, trouble, stalled):
    v2.gridengine.configure()
    v2.gridengine.job("1.1").begin()
    names = dict(zip(("module", "owner", "method"), place, strict=True))
    prelude = TROUBLE.format(**names, trouble=trouble, file=f"{v2.rootfs}/trouble")
    program = extended("collectors", v2.rootfs / "nothing", prelude)
    with Exporter([*program, f"--path.rootfs={v2.rootfs}"]) as agent:
        assert health(agent) == (200, b"OK")
        v2.write("trouble", "")
        assert agent.page().jobids() == ["1"]
        wait_for(lambda: health(agent) == (503, b"stalled: " + stalled))
