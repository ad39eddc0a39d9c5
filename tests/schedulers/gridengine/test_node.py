"""Grid Engine's spool: finding it, a job's life in it, and Open Cluster Scheduler's scopes."""

import os
import shutil
import struct
import tracemalloc

import pytest

from tests.support.fake_node import write
from tests.support.paths import DATA

OCS = "ocs8012.slice/ocs8012-jobs.slice"
# From a real 8.1.9: alice's -N one -A acct -pe smp 2 -l h_rt=600,h_vmem=300M,mem_free=100M
PACKED_JOB = (DATA / "gridengine/job-1.1").read_bytes()


@pytest.fixture
def node(v2):
    v2.gridengine.configure()
    return v2


def test_the_first_task_of_an_array_is_told_from_a_plain_job(node, staged):
    node.gridengine.job("1.1")
    node.gridengine.job("2.1", ja_task_id=1)
    node.gridengine.job("2.11", ja_task_id=11)
    page = staged.page()
    assert page.jobids() == ["1", "2.1", "2.11"]
    assert "array_id" not in page.info("1")
    assert [page.info("2.11")[label] for label in ("array_id", "array_index")] == ["2", "11"]


def test_a_job_shows_once_its_config_is_whole(node, staged):
    config = node.gridengine.job("1.1").directory / "config"
    whole = config.read_bytes()
    config.write_bytes(whole[:40])
    assert staged.page().jobids() == []
    config.write_bytes(whole)
    assert staged.page().info("1")["user"] == "alice"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"h_vmem": "1.5G"}, 3 << 30),
        ({"h_vmem": "100m"}, 200 * 10**6),
        ({"h_vmem": "4G", "h_rss": "1G"}, 2 << 30),
        ({"h_vmem": "4G", "h_vmem_is_consumable_job": 1}, 4 << 30),
        ({"h_vmem": "8.000G"}, 8 << 30),  # Open Cluster Scheduler's sum for both slots
        ({"h_rss": "600.000M"}, 600 << 20),
        ({"h_vmem": "8.000G", "h_vmem_is_consumable_job": 1}, 4 << 30),
        ({"h_vmem": "infinity"}, None),
        ({"h_vmem": "much"}, None),
    ],
)
def test_memory_in_the_config_is_for_each_slot(node, staged, settings, expected):
    node.gridengine.job("1.1", host_slots=2, **settings)
    assert staged.page().job("1", "memory_requested_bytes") == expected


def test_a_line_that_a_jobs_argument_makes_is_not_believed(node, kernel, staged):
    shell = node.gridengine.job("1.1", job_arg0="x\naccount=bobs\nadd_grp_id=7").begin()
    shell.detach()
    page = staged.page()
    assert "account" not in page.info("1")
    assert (page.info("1")["queue"], page.job("1", "processes")) == ("all.q", 2)


def test_the_shepherds_count_ends_a_job_and_completes_its_cpu_time(node, kernel, staged, caplog):
    caplog.set_level("INFO")
    job = node.gridengine.job("1.1")
    job.begin().work(100)
    staged.read_processes()
    job.finish(exit_status=3, user=1.25, system=0.5)
    page = staged.page()
    ended = {"running": 0, "exit_code": 3, "cpu_usage_seconds_total": 1.75}
    assert {series: page.job("1", series) for series in ended} == ended
    assert caplog.records[-1].fields["cpu_seconds"] == 1.75


@pytest.mark.parametrize(("kib", "raises"), [(155168, True), (1, False)])
def test_the_shepherds_count_has_the_spike_that_no_sample_saw(node, kernel, staged, kib, raises):
    job = node.gridengine.job("1.1")
    job.begin().set(anon=4096)
    sampled = staged.page().job("1", "memory_needed_peak_bytes")
    assert 1024 < sampled < 155168 << 10
    job.finish(maxrss=kib)
    assert staged.page().job("1", "memory_needed_peak_bytes") == (kib << 10 if raises else sampled)


def test_what_the_shepherd_ran_before_the_job_is_not_the_jobs(node, kernel, staged):
    job = node.gridengine.job("1.1")
    shell = job.begin().work(10)
    job.shepherd.fork(own=500).exit()
    assert staged.ticks("1") == 10
    shell.work(5).exit()
    assert staged.ticks("1") == 15


@pytest.mark.parametrize("first", ["usage", "config"])
def test_a_directory_that_is_being_removed_is_no_new_run(node, kernel, staged, first):
    job = node.gridengine.job("1.1")
    job.begin()
    staged.read_processes()
    job.finish(user=2)
    staged.read_processes()
    for file in sorted(job.directory.iterdir(), key=lambda file: file.name != first):
        file.unlink()
        page = staged.page()
        assert (page.job("1", "running"), page.job("1", "cpu_usage_seconds_total")) == (0, 2)


def test_a_restart_is_a_new_run_and_a_further_one_replaces_it(node, kernel, staged):
    for restarted, seconds in enumerate((5, 3, 1)):
        job = node.gridengine.job("1.1", restarted=min(restarted, 1))
        os.utime(job.directory / "config", (restarted + 1,) * 2)
        job.begin()
        assert staged.page().job("1", "running", run=min(restarted + 1, 2)) == 1
        job.finish(user=seconds)
        staged.read_processes()
        job.remove()
        staged.read_processes()
    totals = staged.page().find("hpc_job_cpu_usage_seconds_total")
    assert {sample.labels["run"]: sample.value for sample in totals} == {"1": 5, "2": 1}


def test_the_tasks_of_a_parallel_job_add_up(node, kernel, staged):
    node.gridengine.job("1.1").begin().work(10)
    staged.read_processes()
    task = node.gridengine.job("1.1/1.node1", add_grp_id=65401, pe_task_id="1.node1")
    staged.read_processes()
    rank = task.begin().work(20)
    daemon = rank.detach(own=40)
    assert (staged.processes("1"), staged.ticks("1")) == (3, 70)
    for process in (rank, daemon, task.shepherd):
        process.exit()
    task.remove()
    assert (staged.processes("1"), staged.ticks("1")) == (1, 70)


def test_open_cluster_schedulers_scopes_are_read_as_cgroups(node, kernel, staged):
    node.gridengine.job("5.1", systemd_scope="ocs8012.5.scope").begin()
    staged.read_processes()
    node.cgroup(f"{OCS}/ocs8012.5.scope", cpu=5.0)
    node.gridengine.job("6.1", ja_task_id=1, systemd_scope="ocs8012.6.1.scope")
    node.cgroup(f"{OCS}/ocs8012.6.1.scope", cpu=6.0)
    node.gridengine.job("7.1", systemd_scope="ocs8012.7.master.scope")
    node.cgroup(f"{OCS}/ocs8012-jobs-7.slice", cpu=7.0)
    node.cgroup(f"{OCS}/ocs8012-jobs-7.slice/ocs8012.7.master.scope", cpu=1.0)
    node.cgroup("ocs8012.slice/ocs8012-shepherds.scope", cpu=9.0)
    page = staged.page()
    totals = page.find("hpc_job_cpu_usage_seconds_total")
    assert {sample.labels["jobid"]: sample.value for sample in totals} == {"5": 5, "6.1": 6, "7": 7}
    for jobid in page.jobids():
        told = [page.info(jobid)[label] for label in ("scheduler", "source", "user", "run")]
        assert told == ["gridengine", "cgroup", "alice", "1"]
    assert "processes" not in staged.agent.node.health.collectors()


def set_state(node, process, state):
    file = node.rootfs / f"proc/{process.pid}/stat"
    before, _, after = file.read_text().rpartition(") ")
    file.write_text(f"{before}) {state}{after[1:]}")


@pytest.mark.parametrize("has_scope", [False, True])
def test_a_job_is_suspended_while_the_execd_has_it_stopped(node, kernel, staged, has_scope):
    if has_scope:  # an older systemd, which freezes nothing
        write(node.cgroup(f"{OCS}/ocs8012.1.scope").directory() / "cgroup.freeze", "0\n")
    job = node.gridengine.job("1.1", suspend_method="NONE")
    shell = job.begin()
    write(job.directory / "job_pid", f"{shell.pid}\n")
    set_state(node, shell, "T")
    assert staged.page().job("1", "suspended") == 0  # it has stopped itself
    write(job.directory / "signal", "19\n")
    assert staged.page().job("1", "suspended") == 1
    for state, suspended in (("S", 0), ("T", 1)):
        set_state(node, shell, state)
        staged.skip(11)
        assert staged.page().job("1", "suspended") == suspended


def test_a_sites_own_method_of_suspension_tells_nothing(node, kernel, staged):
    job = node.gridengine.job("1.1", suspend_method="/site/suspend")
    job.begin()
    write(job.directory / "signal", "19\n")
    assert staged.page().job("1", "suspended") is None


@pytest.mark.parametrize(
    "scope", ["ocs8012.5.scope", "ocs8012-jobs-5.slice/ocs8012.5.master.scope"]
)
def test_a_frozen_scope_is_suspended(node, kernel, staged, scope):
    node.gridengine.job("5.1", systemd_scope=os.path.basename(scope))
    node.cgroup(f"{OCS}/{scope.partition('/')[0]}")
    freezer = node.cgroup(f"{OCS}/{scope}").directory() / "cgroup.freeze"
    for frozen in (0, 1, 0):
        freezer.write_text(f"{frozen}\n")
        assert staged.page().job("5", "suspended") == frozen


CELL = "cluster/ge/main"
INSTALLATIONS = {
    "init script": {
        "etc/init.d/sgeexecd.p6444": "SGE_ROOT=/cluster/ge; export SGE_ROOT\nSGE_CELL=main"
    },
    "systemd": {
        "etc/systemd/system/ocs8012-execd.service": f"ExecStart=/{CELL}/common/sgeexecd start\n"
    },
    "typed by hand": {
        "etc/default/gridengine": '#SGE_ROOT=/old\r\n\r\n export SGE_ROOT="/cluster/ge"\r\n'
        "SGE_CELL='main'\r\n"
    },
}


def move_spool(node, place):
    node.gridengine.job("1.1")
    (node.rootfs / place).parent.mkdir(parents=True, exist_ok=True)
    node.gridengine.spool.rename(node.rootfs / place)
    shutil.rmtree(node.rootfs / "var/spool/gridengine")


@pytest.mark.parametrize("files", INSTALLATIONS.values(), ids=INSTALLATIONS)
def test_the_spool_is_found_from_what_starts_the_daemon(node, kernel, files):
    for name, text in {**files, f"{CELL}/common/cluster_name": "p6444\n"}.items():
        node.write(name, text)
    move_spool(node, f"{CELL}/spool/node1")
    page = node.page()
    assert page.jobids() == ["1"]
    assert page.find("jobmeter_node_info", cluster="p6444")


def test_a_hosts_own_configuration_overrules_the_clusters(node, kernel):
    common = node.rootfs / "opt/sge/default/common"
    write(common / "configuration", "execd_spool_dir   /shared\n")
    write(common / "local_conf/Node1.example.org", "execd_spool_dir /scratch/ge\n")
    (node.rootfs / "shared/node1/active_jobs").mkdir(parents=True)
    move_spool(node, "scratch/ge/node1")
    assert node.page("--hostname=Node1.example.org").jobids() == ["1"]


@pytest.mark.parametrize("given", ["elsewhere", "elsewhere/node1"])
def test_the_flag_takes_the_spool_or_the_hosts_directory_in_it(node, kernel, given):
    move_spool(node, "elsewhere/node1")
    assert node.page(f"--gridengine.spool={node.rootfs / given}").jobids() == ["1"]


def test_doctor_names_the_flag_that_a_hidden_spool_needs(v2):
    (v2.rootfs / "opt/sge/default/common").mkdir(parents=True)
    doctor = v2.command("doctor")
    assert doctor.returncode == 1
    assert "its spool was not found" in doctor.stdout
    assert "set --gridengine.spool" in doctor.stdout

    (v2.rootfs / "opt/sge/default/spool/othername/active_jobs").mkdir(parents=True)
    assert "set --hostname" in v2.command("doctor").stdout


def test_doctor_passes_a_slurm_node_on_which_grid_engine_is_merely_installed(v2):
    (v2.rootfs / "opt/sge/default/common").mkdir(parents=True)
    v2.slurm.configure()
    v2.slurm.cgroup(7, cpu=1)
    doctor = v2.command("doctor")
    assert doctor.returncode == 0, doctor.stdout
    assert "warning  Grid Engine is installed" in doctor.stdout


def test_doctor_fails_an_idle_scheduler_that_is_in_use_and_cannot_be_read(v2):
    v2.slurm.configure()
    v2.slurm.cgroup(7, cpu=1)
    v2.write("var/spool/pbs/mom_priv/jobs", "a file where the directory belongs")
    v2.write("etc/pbs.conf", "PBS_HOME=/var/spool/pbs\n")
    doctor = v2.command("doctor")
    assert doctor.returncode == 1
    assert "FAILED   PBS" in doctor.stdout


def test_huge_values_in_a_config_are_cut(node, staged):
    node.gridengine.job("1.1", job_name="n" * (15 << 20))
    node.gridengine.job("2.1", job_arg0="\naccount=x" * (1 << 20) + "\n" * (5 << 20))
    tracemalloc.start()
    page = staged.page()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 << 20
    assert {job.jobid: len(job.facts.name) for job in staged.views()} == {"1": 4096, "2": 3}
    assert (page.info("1")["name"], page.info("2")["queue"]) == ("n" * 256, "all.q")


def spool_packed_job(node, content):
    node.gridengine.job("1.1", account="from-the-config")
    write(node.gridengine.spool / "jobs/00/0000/0001.1", content)


def test_a_real_packed_job_overrules_the_config(node, staged):
    spool_packed_job(node, PACKED_JOB)
    page = staged.page()
    told = [page.info("1")[label] for label in ("user", "name", "account", "queue", "run")]
    assert told == ["alice", "one", "acct", "all.q", "1"]
    assert (page.job("1", "cpus"), page.job("1", "memory_requested_bytes")) == (2, 200 << 20)
    assert page.job("1", "time_limit_seconds") == 600


@pytest.mark.parametrize(("consumed", "gpus"), [(0, None), (1, 6), (2, 3)])
def test_gpus_are_those_of_a_consumable_request(node, staged, consumed, gpus):
    def request(name, kind, text, amount, consumed):
        return (
            name + b"\0\0" + struct.pack(f">I{len(text) + 1}sdII", kind, text, amount, 0, consumed)
        )

    asked = request(b"mem_free", 4, b"100M", 100 << 20, 0)
    assert asked in PACKED_JOB
    spool_packed_job(node, PACKED_JOB.replace(asked, request(b"GPU", 1, b"3", 3, consumed)))
    assert staged.page().job("1", "gpus") == gpus


def test_a_cut_packed_job_is_counted_and_leaves_the_config(node, staged):
    spool_packed_job(node, PACKED_JOB[:1000])
    page = staged.page()
    assert (page.info("1")["account"], list(page.errors())) == ("from-the-config", ["gridengine"])


def test_a_huge_name_in_a_packed_job_is_cut(node, staged):
    spool_packed_job(node, PACKED_JOB.replace(b"one\0", b"n" * (15 << 20) + b"\0", 1))
    page = staged.page()
    assert (page.info("1")["account"], page.job("1", "time_limit_seconds")) == ("acct", 600)
    assert [job.facts.name for job in staged.views()] == ["n" * 4096]
