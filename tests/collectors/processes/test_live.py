"""The running agent on this machine's own /proc. Expected values are the kernel's own counts."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import workload
from tests.support.fake_node import MIB, FakeNode, write
from tests.support.waiting import wait_for

# /proc rounds each process's two times down to hundredths.
ROUNDING = 0.08
# No other run of these tests on this machine has it.
GROUP = 1_000_000 + os.getpid()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return workload.build(tmp_path_factory.mktemp("workload"))


class LiveJob:
    """A Grid Engine job of real processes on a fake node, and the agent there."""

    def __init__(self, rootfs, program):
        self.node = FakeNode(rootfs, users={"alice": os.getuid()})
        self.rootfs, self._program = rootfs, program
        self.node.gridengine.configure()
        self.node.use_real_proc()
        (rootfs / "hold").touch()
        self.agent = self.shepherd = None

    def start_agent(self, *flags):
        self.agent = self.node.agent("--no-gpu.nvml", "--sampler.budget=100%", *flags)

    def run(self, command):
        """Job 1 begins once the agent knows its shepherd, which outlasts it."""
        self.job = self.node.gridengine.job("1.1", add_grp_id=GROUP)
        script = f"read go; {command}; read end"
        self.shepherd = subprocess.Popen(
            ["sh", "-c", script], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        write(self.job.directory / "pid", f"{self.shepherd.pid}\n")
        wait_for(lambda: self.value("processes") == 0)
        self.shepherd.stdin.write(b"\n")

    def work(self, kind, before=""):
        """Returns the CPU seconds that it reports."""
        self.run(f"{before} {self._program} {self.rootfs} report {kind}")
        wait_for((self.rootfs / "report").exists)
        return float((self.rootfs / "report").read_text())

    def value(self, series):
        return self.agent.page().job("1", series)

    def close(self):
        (self.rootfs / "hold").unlink(missing_ok=True)
        if self.shepherd:
            for process in psutil.Process(self.shepherd.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.shepherd.communicate()
        if self.agent:
            self.agent.__exit__()


@pytest.fixture
def live(tmp_path, program):
    node = LiveJob(tmp_path, program)
    yield node
    node.close()


@pytest.mark.parametrize("children", ["500 4 0", "3 3 0.15"], ids=["unseen", "seen"])
def test_children_count_once_and_the_total_never_falls(live, program, children):
    live.start_agent("--sampler.interval=20ms")
    live.run(f"{program} {live.rootfs} report children {children}")
    totals = []

    def is_done():
        totals.append(live.value("cpu_usage_seconds_total"))
        return (live.rootfs / "report").exists()

    wait_for(is_done)
    is_done()
    assert totals == sorted(totals)
    assert totals[-1] == pytest.approx(float((live.rootfs / "report").read_text()), abs=ROUNDING)
    # On a busy machine, looking the owner up can miss its tenth of a second.
    assert live.agent.page().errors().keys() <= {"nss"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a process a group")
def test_a_daemon_stays_by_its_group(live):
    live.start_agent("--sampler.interval=0")
    spent = live.work("daemon 0.5", before=f"setpriv --groups={GROUP}")
    assert live.value("processes") == 2
    assert live.value("cpu_usage_seconds_total") == pytest.approx(spent, abs=ROUNDING)


def test_a_shared_segment_counts_once_and_lingers_as_a_peak(live):
    live.start_agent()
    live.work("share 8 50")
    assert live.value("processes") == 8
    assert live.value("memory_usage_bytes") == pytest.approx(50 * MIB, rel=0.05)
    (live.rootfs / "hold").unlink()
    wait_for(lambda: live.value("processes") == 0)
    live.job.finish()
    wait_for(lambda: live.value("running") == 0)
    assert live.value("memory_usage_bytes") is None
    assert live.value("memory_resident_peak_bytes") == pytest.approx(50 * MIB, rel=0.05)
    assert live.value("memory_window_max_bytes") == pytest.approx(50 * MIB, rel=0.05)


def test_ticks_see_what_comes_and_goes_between_scrapes(live):
    live.start_agent()
    spike = "import time; held = b'x' * (80 << 20); time.sleep(2)"
    live.run(f"{shlex.join([sys.executable, '-c', spike])}; touch {live.rootfs}/done")
    wait_for((live.rootfs / "done").exists)
    page = live.agent.page()
    assert page.job("1", "memory_usage_bytes") < 10 * MIB
    assert 80 * MIB < page.job("1", "memory_window_max_bytes") < 110 * MIB
    assert 0 < page.job("1", "cpu_window_max_cores") < 1.2
    assert page.job("1", "cpu_busy_ratio_count") > 0


def test_the_next_page_shows_each_change_of_memory(live):
    steps = ("held = b'x' * (80 << 20)", "del held", "held = mmap.mmap(-1, 40 << 20, flags=flags)")
    os.mkfifo(live.rootfs / "steps")
    script = (
        f"import mmap, os; os.chdir('{live.rootfs}'); flags = mmap.MAP_SHARED | mmap.MAP_POPULATE\n"
        "for number, step in enumerate(open('steps')): exec(step); os.mkdir(f'did-{number}')"
    )
    live.start_agent("--sampler.interval=0")
    live.run(shlex.join([sys.executable, "-c", script]))
    with (live.rootfs / "steps").open("w", buffering=1) as orders:
        for number, (step, size) in enumerate(zip(steps, (80, 0, 40), strict=True)):
            print(step, file=orders)
            wait_for((live.rootfs / f"did-{number}").exists)
            for _ in range(2):
                assert size * MIB < live.value("memory_usage_bytes") < (size + 10) * MIB


def test_an_orphan_that_slept_counts_once_when_its_new_parent_waits_for_it(live, program):
    os.mkfifo(live.rootfs / "wake")
    orphan = f"{program} {live.rootfs} report burn 0.5 && read line <{live.rootfs}/wake"
    script = (
        "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # a subreaper\n"
        f"os.system('({orphan}) & read line'); os.wait(); os.mkdir('{live.rootfs}/done'); input()"
    )
    (live.rootfs / "hold").unlink()
    live.start_agent("--sampler.interval=0")
    live.run(shlex.join([sys.executable, "-c", script]))
    wait_for((live.rootfs / "report").exists)
    wait_for(lambda: live.value("processes") == 3)
    before = live.value("cpu_usage_seconds_total")
    (subreaper,) = psutil.Process(live.shepherd.pid).children()
    (parent,) = subreaper.children()
    live.shepherd.stdin.write(b"\n")
    # The reading that finds its parent gone is the orphan's last.
    wait_for(lambda: not psutil.pid_exists(parent.pid))
    assert live.value("processes") == 2
    write(live.rootfs / "wake", "\n")
    wait_for((live.rootfs / "done").exists)
    assert live.value("cpu_usage_seconds_total") == pytest.approx(before, abs=ROUNDING)


def test_a_process_whose_first_thread_has_exited_shows_its_memory(live):
    script = (
        "import ctypes, threading, time; held = b'x' * (60 << 20)\n"
        "threading.Thread(target=time.sleep, args=[600]).start()\n"
        "ctypes.CDLL(None).pthread_exit(None)"
    )
    live.start_agent()
    live.run(shlex.join([sys.executable, "-c", script]))
    shepherd = psutil.Process(live.shepherd.pid)
    wait_for(lambda: [child.status() for child in shepherd.children()] == ["zombie"])
    page = live.agent.page()
    assert (page.job("1", "processes"), page.job("1", "threads")) == (1, 1)
    assert page.job("1", "memory_usage_bytes") > 60 * MIB


def test_the_budget_stretches_the_interval(live):
    live.start_agent("--sampler.interval=1ms", "--sampler.budget=0.1%")
    live.work("share 50 1")
    wait_for(lambda: live.agent.page().value("jobmeter_sampler_interval_seconds") > 0.05)


def test_once_the_job_has_ended_the_agent_holds_nothing_and_rests(live):
    def held():
        targets = []
        for link in Path(f"/proc/{live.agent.pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # closed since it was listed
                targets.append(link.readlink())
        return [target for target in targets if target.name in ("stat", "statm")]

    def ticks():
        return live.agent.page().value("jobmeter_sampler_ticks_total")

    live.start_agent("--sampler.interval=5ms")
    live.work("share 8 1")
    assert live.value("processes") == 8
    assert len(held()) >= 8
    live.job.remove()
    wait_for(lambda: live.value("running") == 0 and not held())
    before = ticks()
    assert [ticks() for _ in range(10)] == [before] * 10
