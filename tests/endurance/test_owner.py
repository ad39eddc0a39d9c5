"""What a job's owner can do, beside another job whose series must stay as they are."""

import os
import resource
import time

import pytest

from tests.endurance.clients import Scraper
from tests.support.waiting import wait_for

BYSTANDER, OWNER = 1, 2
MOST_MIB, MOST_SECONDS = 64, 2


def series_of(page, jobid):
    """The kernel's charge for the cgroups themselves drifts, so usage counts only as present."""
    moving = ("busy", "window", "usage_bytes", "working_set")
    return [
        (s.name, s.labels, any(word in s.name for word in moving) or s.value)
        for s in page.samples
        if s.labels.get("jobid") == str(jobid) and s.name != "hpc_job_cpu_window_max_cores"
    ]


@pytest.fixture
def agent(site, start):
    site.run_slurm_job(BYSTANDER, ["sleep", "1d"], SLURM_JOB_NAME="bystander")
    agent = start()
    resource.prlimit(agent.pid, resource.RLIMIT_CPU, (120, 120))
    before = series_of(agent.page(), BYSTANDER)
    (scraper := Scraper(agent.port)).start()
    yield agent
    scraper.stop()
    with open(f"/proc/{agent.pid}/status") as status:
        (peak,) = (int(line.split()[1]) / 1024 for line in status if line.startswith("VmHWM"))
    print(f"\nslowest of {scraper.pages} scrapes: {scraper.slowest:.2f} s; peak {peak:.0f} MiB")
    assert series_of(agent.page(), BYSTANDER) == before != []
    assert peak < MOST_MIB and scraper.slowest < MOST_SECONDS


@pytest.mark.parametrize(
    ("leaves", "processes"),
    [
        (["d/" * 14], 1),
        (["d/" * 500], None),
        (range(4000), 1),
        (range(20000), None),
        ([f"{a}/{b}/{c}" for a in range(20) for b in range(20) for c in range(20)], None),
    ],
    ids=["deep", "too deep", "wide", "too wide", "bushy"],
)
def test_a_tree_of_child_cgroups(site, agent, leaves, processes):
    site.run_slurm_job(OWNER)
    for leaf in leaves:
        site.cgroups.make(f"{site.slurm_path(OWNER)}/step_batch/{leaf}", ["cpuacct"])
    page = agent.page()
    assert (page.job(OWNER, "processes"), page.job(OWNER, "running")) == (processes, 1)
    assert wait_for(lambda: agent.page().job(OWNER, "cpu_usage_seconds_total"))
    assert ("cgroup" in page.errors()) == (processes is None)


def test_a_storm_of_short_processes(site, agent):
    storm = site.run_slurm_job(OWNER, ["sh", "-c", "sleep 1; seq 20000 | xargs -n1 -P64 true"])
    assert storm.wait() == 0
    wait_for(lambda: agent.page().job(OWNER, "running") == 0)
    kernels = int(site.cgroups.read("cpuacct", site.slurm_path(OWNER), "cpuacct.usage")) / 1e9
    assert agent.page().job(OWNER, "cpu_usage_seconds_total") == pytest.approx(kernels, rel=0.01)


def test_a_huge_binary_name_and_environment(site, agent):
    noise = os.fsdecode(bytes(range(255, 0, -1)) * 500)
    site.run_slurm_job(OWNER, SLURM_JOB_NAME=noise, **{f"SLURM_{n}": noise for n in range(12)})
    name = wait_for(lambda: agent.page().find("hpc_job_info", jobid=OWNER, name="\ufffd" * 85))
    assert name[0].labels["uid"] == "1"


@pytest.mark.parametrize(
    ("attribute", "mib"), [("Variable_List", 15), ("Job_Name", 15), ("Variable_List", 17)]
)
def test_a_huge_job_file(site, agent, attribute, mib):
    site.node.pbs.job(OWNER, queue="workq", **{attribute: "\udcff" * (mib << 20)})
    if mib < 16:
        wait_for(lambda: agent.page().find("hpc_job_info", jobid=OWNER, queue="workq"))
    else:
        wait_for(lambda: "pbs" in agent.page().errors())


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink("/dev/zero", path)])
def test_a_fifo_or_symlink_for_a_file(site, agent, make):
    make(site.node.slurm.hook_files / str(OWNER))
    make(site.node.pbs.spool / "3.server.JB")
    site.run_slurm_job(OWNER)
    time.sleep(1)
    page = agent.page()
    assert page.job(OWNER, "cpu_usage_seconds_total")
    assert page.errors().keys() >= {"pbs", "slurm"}
