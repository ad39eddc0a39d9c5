"""Cluster mode on this machine, reading a guest's Grid Engine over SSH as an ordinary user."""

import os
from collections import Counter

import pytest

from tests.lab import gridengine_cluster as cell
from tests.lab.cluster_mode import next_poll, over_ssh, watching
from tests.support.sites import jobmeter

MACHINES = [cell.MACHINE]
STATES = {"r": "running", "s": "suspended", **dict.fromkeys(("qw", "hqw", "Eqw"), "pending")}


@pytest.fixture(scope="module")
def cluster(bare_guest, tmp_path_factory):
    cell.prepare(bare_guest)
    with (
        over_ssh(bare_guest, tmp_path_factory.mktemp("ssh")) as flag,
        watching(flag, "--cluster.interval=20s") as served,
    ):
        yield served


def test_an_empty_cell_is_zeros(cluster):
    page = next_poll(cluster)
    assert not page.failing()
    assert page.total("hpc_queue_jobs") == 0


def test_counts_equal_qstats(bare_guest, cluster):
    cell.submit(bare_guest)
    if os.environ.get("JOBMETER_RECORD"):
        cell.record(bare_guest)
    page = next_poll(cluster)
    assert not page.failing()
    assert page.total("jobmeter_errors_total") == 0
    rows = cell.command(bare_guest, "qstat -u '*' -g d").split("\n")[2:]
    theirs = Counter(STATES[row.split()[4]] for row in rows)
    assert page.by("state", "hpc_queue_jobs") == theirs
    assert theirs == {"pending": 343, "running": 6, "suspended": 1}
    names = {sample.labels["name"] for sample in page.find("hpc_queue_job_info")}
    assert "a<job_list>&amp;]]>" in names
    assert page.by("outcome", "hpc_queue_finished_jobs_total") == {
        **{"completed": 3, "failed": 1, "timeout": 1, "cancelled": 1}
    }
    assert page.total("hpc_queue_wait_seconds_count") >= 6
    assert page.total("hpc_node_allocated_gpus", node="node1") == 3
    assert page.total("hpc_node_state", node=cell.LONG_NAME, state="down") == 1


def test_a_stopped_qmaster_is_a_failure_and_recovers(bare_guest, cluster):
    before = next_poll(cluster)
    # Debian's init script leaves the daemon running.
    cell.command(bare_guest, "systemctl stop gridengine-master; qconf -km")
    page = cluster.wait(lambda page: page.failing() >= {"jobs", "nodes", "health"}, 300)
    assert not [s for s in page.samples if s.name.startswith(("hpc_queue_", "hpc_node_"))]
    bare_guest.run("systemctl start gridengine-master")
    page = cluster.wait(lambda page: not page.failing(), 300)
    for series in ("hpc_queue_jobs", "hpc_queue_finished_jobs_total"):
        assert page.find(series) == before.find(series)


def test_doctor_and_scrape_config(cluster):
    flags = "--cluster.ssh=bob@lab", "--cluster.timeout=60s"
    done = jobmeter("doctor", "--cluster", *flags)
    assert done.returncode == 0, done.stdout
    assert "gridengine 8.1.9" in done.stdout
    assert f"{cell.LONG_NAME}:9307" in jobmeter("scrape-config", *flags).stdout
