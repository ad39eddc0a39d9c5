"""Cluster mode on this machine, reading a guest's Slurm over SSH as an ordinary user."""

import time

import pytest

from tests.lab.cluster_mode import next_poll, over_ssh, watching
from tests.lab.machine import Machine
from tests.support.sites import jobmeter

MACHINES = [Machine("bookworm", "v1"), Machine("trixie", "v2")]
LONG_NAME = "gpu-h100-rack07-chassis01-node000036"
FAKE_ROW = "x|\n9999|9999|N/A|root|a|batch|RUNNING|None|1|64|"


@pytest.fixture(scope="module")
def cluster(bare_guest, tmp_path_factory):
    bare_guest.run(f"""
        systemctl set-environment TZ=IST-5:30
        echo TZ=IST-5:30 >>/etc/environment
        cat >>/etc/slurm/slurm.conf <<CONF
NodeName={LONG_NAME} NodeAddr=127.0.1.36 Port=17036 CPUs=64 RealMemory=2000 State=DOWN
PartitionName=a-partition-with-quite-a-long-name Nodes={LONG_NAME},node1
CONF""")
    bare_guest.configure_slurm()
    schemas = [f"--metrics.schema={name}" for name in ("native", "vpenso", "mso4sc")]
    with (
        over_ssh(bare_guest, tmp_path_factory.mktemp("ssh")) as flag,
        watching(flag, *schemas) as served,
    ):
        yield served


def test_a_held_array_and_hostile_names(bare_guest, cluster):
    guest, began = bare_guest, time.time()
    guest.sbatch("true", "--hold", "--array=1-1000:3%4")
    faker = guest.sbatch("sleep 3600", f"--job-name={FAKE_ROW}", "-c2", "--mem=300", user="bob")
    gpus = guest.sbatch("sleep 3600", "-pgpu", "--gres=gpu:2", "--job-name=\nfirst")
    failed = guest.sbatch("exit 3")
    guest.run(r"sbatch -J $'caf\xe9' --gpus=1 --wrap 'sleep 3600'", user="alice")
    guest.wait_for_job(failed, "FAILED")
    guest.wait_until("[[ $(squeue -h -t R -o %i | wc -l) == 3 ]]")

    page = next_poll(cluster)
    assert not page.failing()
    assert page.total("jobmeter_errors_total") == 0
    # `squeue -r` is no witness: that of 22.05 lists 333 of these tasks, where its sdiag has 334.
    assert page.by("state", "hpc_queue_jobs") == {"pending": len(range(1, 1001, 3)), "running": 3}
    assert page.by("reason", "hpc_queue_pending_jobs") == {"held": 334}
    names = {s.labels["jobid"]: s.labels["name"] for s in page.find("hpc_queue_job_info")}
    assert (names[faker], names[gpus], len(names)) == (FAKE_ROW, "\nfirst", 4)
    assert "caf\ufffd" in names.values()
    assert page.by("queue", "hpc_queue_gpus") == {"gpu": 2, "batch": 1}
    assert page.total("hpc_node_allocated_gpus") == 3
    assert page.total("hpc_queue_memory_bytes", state="running") == 500 * 2**20
    assert page.by("outcome", "hpc_queue_finished_jobs_total") == {"failed": 1}
    assert page.total("job_status", jobid=failed) == 5
    assert page.total("slurm_queue_pending") == 334
    # The controller's zone is five and a half hours from UTC.
    assert 0 < page.total("hpc_queue_oldest_wait_seconds") < time.time() - began + 60
    assert page.total("hpc_scheduler_cycles_total", cycle="main") > 0


def test_a_long_node_name_and_a_node_in_three_partitions(cluster):
    page = next_poll(cluster)
    assert len(LONG_NAME) == 36
    assert page.by("node", "hpc_node_cpus") == {LONG_NAME: 64, "node1": 32}
    assert page.total("hpc_node_state", node=LONG_NAME, state="down") == 1
    assert page.by("node", "hpc_node_queue_info") == {LONG_NAME: 1, "node1": 3}
    assert f'slurm_node_cpus_effective{{node="{LONG_NAME}"}} 64' in cluster.get("/metrics/nodes")[1]


def test_the_polls_share_one_login(bare_guest, cluster):
    next_poll(cluster)
    assert bare_guest.run("journalctl -u ssh | grep -c 'Accepted publickey for bob'") == "1"


def test_a_stopped_controller_is_a_failure_and_recovers(bare_guest, cluster):
    before = next_poll(cluster)
    bare_guest.run("systemctl stop slurmctld")
    page = cluster.wait(lambda page: page.failing() >= {"jobs", "nodes", "health"}, 300)
    of_slurm = ("hpc_queue_", "hpc_node_", "slurm_", "job_", "partition_")
    assert not [sample for sample in page.samples if sample.name.startswith(of_slurm)]
    bare_guest.run("systemctl start slurmctld")
    page = cluster.wait(lambda page: not page.failing(), 300)
    for series in ("hpc_queue_jobs", "hpc_queue_finished_jobs_total"):
        assert page.find(series) == before.find(series)


def test_doctor_and_scrape_config(bare_guest, cluster):
    flags = ("--cluster.ssh=bob@lab", "--cluster.timeout=60s")
    done = jobmeter("doctor", "--cluster", *flags)
    assert done.returncode == 0, done.stdout
    assert "no accounting" in done.stdout
    assert f"{LONG_NAME}:9307" in jobmeter("scrape-config", *flags).stdout
