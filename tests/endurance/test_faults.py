"""Each fault is survived, and shows in the agent's own series."""

import contextlib
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from tests.support.waiting import wait_for


def is_measured(agent, *jobids):
    """Whether the jobs run, and their CPU time moves."""
    pages = [agent.page(), time.sleep(0.5) or agent.page()]
    for jobid in jobids:
        before, after = (page.job(jobid, "cpu_usage_seconds_total") for page in pages)
        if not (pages[1].job(jobid, "running") and before and after > before):
            return False
    return True


def success(agent, collector):
    return agent.page().value("jobmeter_collector_success", collector=collector)


@contextlib.contextmanager
def stopped(agent):
    agent.process.send_signal(signal.SIGSTOP)
    yield
    agent.process.send_signal(signal.SIGCONT)


def test_an_inotify_overflow(site, start):
    ending = site.run_slurm_job(1)
    agent = start()
    with stopped(agent):
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
            (clutter := site.node.pbs.spool / "clutter").touch()
            clutter.unlink()
        site.cgroups.end(ending)
        site.cgroups.remove(site.slurm_path(1))
        site.run_pbs_job(2)
    wait_for(lambda: agent.page().find("hpc_job_info", jobid=2), timeout=45)  # before a rescan
    page = agent.page()
    assert (page.job(1, "running"), page.info(2)["name"]) == (0, "job-2")
    assert page.errors()["inotify"] == 1


def test_no_watches_left(site, start):
    # A user namespace has limits of its own, so the machine's stay as they are.
    no_watches = 'echo 0 >/proc/sys/user/max_inotify_watches && exec "$@"'
    agent = start(under=["unshare", "--map-root-user", "sh", "-c", no_watches, "sh"])
    site.run_pbs_job(1)
    assert agent.page().info(1)["name"] == "job-1"
    assert success(agent, "inotify") == 0
    assert agent.log().count("raise fs.inotify.max_user_watches") == 1
    wait_for(lambda: is_measured(agent, 1))


def test_200_descriptors_for_256_jobs(site, start):
    for jobid in range(256):
        site.run_pbs_job(jobid)
    agent = start(under=["prlimit", "--nofile=200"])
    wait_for(lambda: is_measured(agent, *range(256)))
    page = agent.page()
    assert len(page.find("hpc_job_info", run=1)) == len(page.find("hpc_job_processes")) == 256
    assert site.errors(agent).keys() == {"descriptors"}, agent.log()


def test_a_spool_that_vanishes(site, start):
    site.run_pbs_job(1)
    agent = start()
    shutil.rmtree(site.rootfs / "var")
    wait_for(lambda: success(agent, "pbs") == 0)
    wait_for(lambda: is_measured(agent, 1))
    assert agent.page().info(1)["name"] == "job-1"
    site.run_pbs_job(2)
    wait_for(lambda: agent.page().find("hpc_job_info", name="job-2") and success(agent, "pbs"))


def test_a_spool_that_hangs(site, start):
    site.run_pbs_job(1)
    agent = start(with_faults=True)
    site.set_faults(spool_hangs=True)
    site.run_pbs_job(2)
    wait_for(lambda: success(agent, "pbs") == 0)
    site.run_slurm_job(3)
    wait_for(lambda: is_measured(agent, 1, 3))
    site.set_faults()
    wait_for(lambda: agent.page().find("hpc_job_info", name="job-2") and success(agent, "pbs"))


def test_a_hanging_nss(site, start):
    agent = start(with_faults=True)
    site.set_faults(nss_hangs=True)
    site.run_slurm_job(1)
    wait_for(lambda: is_measured(agent, 1))
    assert (agent.page().info(1)["user"], "nss" in agent.page().errors()) == ("1", True)
    site.set_faults()
    wait_for(lambda: agent.page().info(1)["user"] in ("bin", "daemon"))


@pytest.mark.parametrize("step", [-86400, 86400])
def test_a_clock_that_steps(site, start, step):
    site.run_pbs_job(1)
    ended = site.run_slurm_job(2)
    agent = start(with_faults=True)
    site.cgroups.end(ended)
    wait_for(lambda: agent.page().job(2, "running") == 0)
    site.set_faults(clock_step=step)
    ticks = agent.page().value("jobmeter_sampler_ticks_total")
    wait_for(lambda: agent.page().value("jobmeter_sampler_ticks_total") > ticks + 20)
    page = agent.page()
    assert (page.errors()["clock"], page.job(2, "running")) == (1, 0)
    assert 0 < page.job(1, "cpu_window_max_cores") < 0.5


def test_sigstop_and_sigcont(site, start):
    site.run_slurm_job(1, ["sh", "-c", "while :; do :; done"])
    agent = start()
    with stopped(agent):
        site.run_pbs_job(2)
        time.sleep(5)
    wait_for(lambda: agent.page().errors().get("sampler"))
    wait_for(lambda: is_measured(agent, 1, 2))
    assert agent.page().job(1, "cpu_window_max_cores") < 1.25
    assert agent.get("/healthz") == b"OK"


def test_32_stalled_clients(site, start):
    for jobid in range(64):
        site.run_pbs_job(jobid)
    agent = start()

    def descriptors():
        return len(os.listdir(f"/proc/{agent.pid}/fd"))

    before = agent.page().value("process_open_fds")
    silent, cut, never_reads = b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 200
    with contextlib.ExitStack() as clients:
        for number in range(32):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", agent.port)))
            client.sendall((silent, cut, never_reads)[number % 3])
        # A few files come and go. In a guest, the first clients time out before the last get in.
        wait_for(lambda: descriptors() >= before + (8 if site.is_emulated else 24))
        assert len(agent.page().jobids()) == 64
        wait_for(lambda: descriptors() <= before)
