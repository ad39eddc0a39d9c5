"""What the sampler makes of readings over time."""

import psutil
import pytest

from jobmeter.export.plan import Sampling
from jobmeter.views.node_usage import from_json
from tests.support.fake_node import MIB, write


def burn(agent, job, cores, seconds):
    for _ in range(round(seconds * 10)):
        job.set(cpu=job.cpu + cores / 10)
        agent.wait(0.1)


def test_a_spike_between_scrapes_stays_for_one_window(node, start):
    job = node.slurm.cgroup(1, memory=10 * MIB)
    agent = start(node)
    job.set(memory=900 * MIB)
    agent.wait(0.1)
    job.set(memory=10 * MIB)
    agent.skip(58)
    for _ in range(2):  # a scrape changes nothing
        page = agent.page()
        assert page.job(1, "memory_usage_bytes") == 10 * MIB
        assert page.job(1, "memory_window_max_bytes") == 900 * MIB
    agent.skip(4)
    page = agent.page()
    assert page.job(1, "memory_window_max_bytes") == 10 * MIB
    assert page.job(1, "memory_peak_bytes") == 900 * MIB
    assert page.job(1, "memory_resident_peak_bytes") == 900 * MIB


def test_the_resident_peak_leaves_out_page_cache(node, start):
    job = node.slurm.cgroup(1, memory=10 * MIB)
    agent = start(node)
    job.set(memory=900 * MIB, anon=50 * MIB, peak=950 * MIB)
    agent.wait(0.1)
    job.set(memory=20 * MIB, anon=10 * MIB)
    page = agent.page()
    assert page.job(1, "memory_resident_peak_bytes") == 50 * MIB
    assert page.job(1, "memory_peak_bytes") == 950 * MIB


def test_the_histogram_tells_half_always_from_all_half_the_time(node, start):
    node.slurm.prolog(1, SLURM_JOB_CPUS_PER_NODE=4)
    node.slurm.prolog(2, SLURM_JOB_CPUS_PER_NODE=4)
    steady, bursty = node.slurm.cgroup(1), node.slurm.cgroup(2)
    agent = start(node)
    for tick in range(20):
        bursty.set(cpu=bursty.cpu + (0.4 if tick < 10 else 0))
        burn(agent, steady, 2, 0.1)
    page = agent.page()

    def buckets(jobid):
        return [s.value for s in page.find("hpc_job_cpu_busy_ratio_bucket", jobid=jobid)]

    assert buckets(1) == [0, 0, 20, 20, 20, 20]
    assert buckets(2) == [10, 10, 10, 10, 20, 20]
    for jobid, cores in ((1, 2), (2, 4)):
        assert page.job(jobid, "cpu_busy_ratio_sum") == pytest.approx(10, abs=1e-3)
        assert page.job(jobid, "cpu_window_max_cores") == pytest.approx(cores, abs=1e-3)


def test_a_rate_is_capped_by_the_usable_cpus_and_not_by_the_allocation(node, start):
    node.slurm.prolog(1, SLURM_JOB_CPUS_PER_NODE=1)
    job = node.slurm.cgroup(1, cpuset="0-3")
    agent = start(node)
    burn(agent, job, 9, 0.1)
    page = agent.page()
    assert page.job(1, "cpu_window_max_cores") == 4
    assert page.job(1, "cpu_busy_ratio_bucket", le="1.1") == 0
    assert page.job(1, "cpu_busy_ratio_bucket", le="+Inf") == 1


def test_without_an_allocation_there_is_no_histogram(node, start):
    job = node.slurm.cgroup(1)
    agent = start(node)
    burn(agent, job, 1, 0.3)
    page = agent.page()
    assert page.job(1, "cpus") is None
    assert page.job(1, "cpu_busy_ratio_count") is None


def test_rates_on_tickless_cpus_span_a_second(node, start):
    job = node.slurm.cgroup(1)
    agent = start(node, sampling=Sampling(shortest_rate_span=1))
    for _ in range(5):
        agent.wait(0.9)
        burn(agent, job, 10, 0.1)
    assert agent.page().job(1, "cpu_window_max_cores") == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("own", "confines", "cpus"), [("0-1", "no", 2), ("0-3", "no", None), ("0-3", "Yes", 4)]
)
def test_an_inherited_cpuset_is_no_allocation(v1, start, own, confines, cpus):
    write(v1.rootfs / "etc/slurm/slurm.conf", "ClusterName=lab\n")
    write(v1.rootfs / "etc/slurm/cgroup.conf", f"ConstrainCores={confines}\n")
    job = v1.slurm.cgroup(1, cpuset=own)
    write(job.directory("cpuset").parent / "cpuset.cpus", "0-3\n")
    assert start(v1).page().job(1, "cpus") == cpus


def test_a_counter_never_falls(node, start):
    job = node.slurm.cgroup(1, cpu=5)
    agent = start(node)
    job.set(cpu=1)
    assert agent.page().job(1, "cpu_usage_seconds_total") == 5


def test_v1_oom_kills_of_steps_that_are_gone_still_count(v1, start):
    job = v1.slurm.cgroup(1, memory=99 * MIB, limit=100 * MIB)
    agent = start(v1)
    for number in range(2):
        step = v1.cgroup(f"{job.path}/step_{number}", oom_kills=1)
        agent.wait(0.1)
        step.remove()
        agent.wait(0.1)
    assert agent.page().job(1, "oom_kills_total") == 2


def test_block_devices_go_by_their_names(v2, start):
    job = v2.slurm.cgroup(1)
    write(job.directory() / "io.stat", "8:0 rbytes=5 wbytes=6 rios=1\n253:1 rbytes=7 wbytes=0\n")
    (v2.rootfs / "8:0").symlink_to("../../devices/pci0000:00/block/sda")
    page = start(v2, sampling=Sampling(block_devices=str(v2.rootfs))).page()
    read = page.find("hpc_job_io_read_bytes_total")
    assert {s.labels["device"]: s.value for s in read} == {"sda": 5, "253:1": 7}
    assert page.job(1, "io_written_bytes_total", device="sda") == 6


def test_history_holds_the_spike_where_it_happened(node, start):
    job = node.slurm.cgroup(1, memory=MIB)
    agent = start(node)
    agent.wait(2)
    job.set(memory=500 * MIB)
    agent.wait(0.1)
    happened = agent.time()
    job.set(memory=MIB)
    agent.wait(5)
    history = agent.agent.jobs()[0]["history"]
    steps_ago = history["memory_bytes"][::-1].index(500 * MIB)
    end_of_step = history["end_time_seconds"] - steps_ago * history["step_seconds"]
    assert end_of_step - history["step_seconds"] - 0.01 <= happened <= end_of_step + 0.01


@pytest.mark.parametrize("offset", [0, 0.05, 0.85])
def test_history_has_the_mean_of_bursts_beside_their_peaks(v2, start, offset):
    """Two cores for 200 ms of each second, wherever that falls in the history's steps."""
    job = v2.slurm.cgroup(1)
    agent = start(v2)
    agent.pass_time(offset)
    shown = []
    for tick in range(90):
        burn(agent, job, 2 if tick % 10 < 2 else 0, 0.1)
        (described,) = agent.agent.jobs()
        shown.append(from_json(described, "node1", 0).shown_cores)
    history = described["history"]
    assert shown[-10:] == pytest.approx([0.4] * 10, abs=0.002)
    assert history["cpu_mean_cores"][-6:] == pytest.approx([0.4] * 5 + [None], abs=0.002)
    assert history["cpu_cores"][-6:-1] == pytest.approx([2] * 5, abs=0.002)


def test_an_allocation_between_its_steps_uses_no_core(v2, start):
    v2.slurm.prolog(1)
    job = v2.slurm.cgroup(1)
    agent = start(v2)
    burn(agent, job, 1, 2)
    job.remove()
    agent.skip(10)
    usage = from_json(agent.agent.jobs()[0], "node1", 0)
    assert (usage.state, usage.shown_cores) == ("running", 0)


def test_the_machines_oom_kills_are_read_each_second_and_when_memory_falls(v1, start):
    padding = 1 << 13  # so that each read of this file shows in the bytes that we have read
    v1.write("proc/vmstat", f"{'x' * padding} 0\noom_kill 0\n")
    job = v1.slurm.cgroup(1, memory=900 * MIB)
    agent = start(v1)
    agent.wait(2)

    def is_read_in_a_tick():
        before = psutil.Process().io_counters().read_chars
        agent.agent.sampler.tick()
        return psutil.Process().io_counters().read_chars - before > padding

    assert sum(is_read_in_a_tick() for _ in range(30)) == 3
    for memory in (890, 880, 870):
        job.set(memory=memory * MIB)
        assert is_read_in_a_tick()
