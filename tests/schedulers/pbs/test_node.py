"""PBS's cgroup names, job files and order of events."""

import shutil

import pytest

from tests.support import recordings
from tests.support.fake_node import MIB, write
from tests.support.fake_node.pbs import PBS_JOBS, pbs_job_file


@pytest.mark.parametrize(
    ("path", "jobid"),
    [
        ("pbspro/12.server", "12"),
        ("pbspro.slice/pbspro-12\\x5b3\\x5d.my\\x2dserver.slice", "12[3]"),
        ("pbs_jobs.service/jobid/0.server", "0"),
        ("pbs_jobs.service/jobid/123456789001[1].server.example.org", "123456789001[1]"),
        ("site.service/jobid/12.server", "12"),
        ("system.slice/pbs-mom.service/pbs_jobs/12.server", "12"),
        ("pbs_jobs.service/jobs/12", "12"),
        ("pbs_jobs.service/jobs/12.1", "12"),
        ("pbs_jobs.service/jobs/12.4", "12[3]"),
        ("pbspro/12.server-orphan", None),
        ("pbspro.slice/pbspro-12.server.slice.orphan", None),
        ("pbs_jobs.service/jobid/12.server.orphan", None),
    ],
)
def test_every_releases_cgroup_name_is_known(node, start, path, jobid):
    node.cgroup(path)
    node.cgroup(f"{path}/3")
    page = start(node).page()
    assert (page.jobids(), page.errors()) == ([jobid] if jobid else [], {})


def test_on_professional_the_spool_tells_a_job_from_subjob_zero(v2, start):
    v2.pbs.spool.mkdir(parents=True)
    agent = start(v2)
    v2.cgroup("pbs_jobs.service/jobs/12.1", cpu=3)
    agent.wait(0.5)
    v2.pbs.job("12[0]")
    page = agent.page()
    assert (page.jobids(), page.job("12[0]", "cpu_usage_seconds_total")) == (["12[0]"], 3)


@pytest.mark.parametrize(("readable", "seconds"), [(False, 0), (True, 61)])
def test_on_professional_a_job_that_no_file_names_waits_a_minute_at_most(
    v2, start, readable, seconds
):
    v2.pbs.spool.mkdir(parents=True) if readable else write(v2.pbs.spool, "no directory")
    agent = start(v2)
    v2.cgroup("pbs_jobs.service/jobs/12.1")
    agent.wait(seconds)
    assert agent.page().jobids() == ["12"]


def test_a_new_job_waits_for_its_run_and_is_sampled_meanwhile(node, start):
    node.pbs.spool.mkdir(parents=True)
    agent = start(node)
    job = node.pbs.cgroup(1, memory=50 * MIB)
    agent.wait(1)
    job.set(memory=MIB)
    assert agent.page().jobids() == []
    node.pbs.job(1, run_count=3)
    assert agent.page().job(1, "memory_window_max_bytes", run=3) == 50 * MIB


def test_it_waits_a_minute_at_most(node, start):
    node.pbs.spool.mkdir(parents=True)
    agent = start(node)
    node.pbs.cgroup(1)
    agent.skip(59)
    assert agent.page().jobids() == []
    agent.skip(2)
    assert "run" not in agent.page().info(1)


def test_nothing_waits_at_start_or_without_a_spool(node, start):
    without_spool = start(node)
    node.pbs.cgroup(1)
    assert without_spool.page().jobids() == ["1"]
    node.pbs.spool.mkdir(parents=True)
    assert start(node).page().jobids() == ["1"]


def test_a_rejected_jobs_cgroup_never_shows(node, start):
    node.pbs.spool.mkdir(parents=True)
    agent = start(node)
    job = node.pbs.cgroup(1, pids=[])
    agent.skip(90)
    job.directory().rename(f"{job.directory()}.orphan")
    assert agent.page().jobids() == []


def test_a_rerun_is_a_new_run(node, start):
    node.pbs.spool.mkdir(parents=True)
    agent = start(node)
    for run in (1, 2):
        job = node.pbs.cgroup(1, pids=[])
        agent.wait(0.3)
        file = node.pbs.job(1, run_count=run)
        job.set(pids=[5], cpu=10 * run)
        agent.wait(0.3)
        job.remove()
        agent.wait(0.3)
        node.pbs.job(1, run_count=run, substate=58, Exit_status=271 if run == 1 else 0)
        agent.wait(0.3)
        file.unlink()
        agent.wait(0.3)
    page = agent.page()
    names = ("running", "cpu_usage_seconds_total", "exit_code")
    assert [page.job(1, name, run=1) for name in names] == [0, 10, 143]
    assert [page.job(1, name, run=2) for name in names] == [0, 20, 0]


def test_a_reruns_cgroup_does_not_take_the_last_runs_file(node, start):
    job = node.pbs.cgroup(1, cpu=10)
    node.pbs.job(1)
    agent = start(node)
    job.remove()
    node.pbs.job(1, substate=58)
    agent.wait(0.3)
    node.pbs.cgroup(1, cpu=1)
    agent.wait(0.3)
    node.pbs.job(1, run_count=2)
    page = agent.page()
    assert [page.job(1, "cpu_usage_seconds_total", run=run) for run in (1, 2)] == [10, 1]


def test_suspension_shows_and_passes(node, start):
    node.pbs.cgroup(1)
    agent = start(node)
    for substate, suspended in ((43, 1), (42, 0), (45, 1)):
        node.pbs.job(1, substate=substate)
        assert agent.page().job(1, "suspended") == suspended


def test_a_mom_restart_ends_no_job(node, start):
    node.pbs.cgroup(1, pids=[])
    file = node.pbs.job(1)
    agent = start(node)
    renamed = file.rename(file.with_suffix(".BD"))
    agent.wait(1)
    assert agent.page().job(1, "running", run=1) == 1
    renamed.rename(file)
    agent.skip(90)
    assert agent.page().job(1, "running", run=1) == 1


def test_a_spool_that_vanishes_costs_no_running_job_and_shows(node, start):
    node.pbs.cgroup(1)
    node.pbs.job(1, queue="workq")
    agent = start(node)
    shutil.rmtree(node.pbs.spool)
    page = agent.page()
    assert (page.job(1, "running", run=1), page.info(1)["queue"]) == (1, "workq")
    assert page.value("jobmeter_collector_success", collector="pbs") == 0
    node.pbs.job(2)
    page = agent.page()
    assert page.jobids() == ["1", "2"]
    assert page.value("jobmeter_collector_success", collector="pbs") == 1


@pytest.mark.parametrize(("overhead", "header"), [(96, 896), (104, 1024), (112, 2000)])
def test_a_job_file_is_found_by_its_structure(v1, start, overhead, header):
    attributes = {"Job_Name": "x", "Job_Owner": "bob@login", "Resource_List.walltime": "1000:00:00"}
    content = pbs_job_file(attributes, overhead, header) + b"left from a longer save"
    write(v1.pbs.spool / "1.server.JB", content)
    page = start(v1).page()
    assert page.info(1).items() >= {"name": "x", "user": "bob", "uid": "1001"}.items()
    assert page.job(1, "time_limit_seconds") == 3_600_000


def test_a_cut_job_file_is_read_again_once_it_is_whole(v1, start):
    v1.pbs.spool.mkdir(parents=True)
    agent = start(v1)
    v1.pbs.cgroup(1)
    content = pbs_job_file({"Job_Name": "whole", "run_count": 1})
    write(v1.pbs.spool / "1.server.JB", content[:-100])
    agent.wait(0.1)
    write(v1.pbs.spool / "1.server.JB", content)
    assert agent.page().info(1).items() >= {"name": "whole", "run": "1"}.items()


def test_a_senseless_attribute_costs_only_its_own_fact(v1, start):
    vnodes = {"exec_vnode": "(node1:ncpus=2:mem=lots)", "exec_host2": "node1:15002/0"}
    v1.pbs.job(1, queue="workq", **vnodes)
    page = start(v1, "--no-collector.processes").page()
    assert (page.job(1, "cpus"), page.job(1, "memory_requested_bytes")) == (2, None)
    assert (page.info(1)["queue"], page.errors()) == ("workq", {"pbs": 1})


@pytest.mark.parametrize("name", recordings.PBS_WITH_CGROUPS)
def test_a_second_nodes_real_files_give_that_nodes_share(v1, name):
    files = list((recordings.NODES / name / "node2-jobs").iterdir())
    for file in files:
        write(v1.pbs.spool / file.name, file.read_bytes())
    page = v1.page("--hostname=node2")
    jobs = {job["job_id"]: job for job in recordings.truth(name)["jobs"]}
    for file in files:
        job = jobs[file.stem]
        cpus = int(job["requested"]["ncpus"]) - sum(
            int(s["ncpus"]) for s in job["allocated_on_node"]
        )
        assert page.job(file.name.partition(".")[0], "cpus") == cpus


@pytest.mark.parametrize(
    "text",
    [
        "PBS_SERVER=head\nPBS_HOME=/srv/pbs\n",
        "\ufeffPBS_SERVER=head\r\n\r\n#PBS_HOME=/old\r\nexport PBS_HOME='/srv/pbs' # local\r\n",
        'PBS_SERVER=head\t# ours\nPBS_HOME="/srv/pbs/"\t# local',
        "pbs_server=head\nPBS_HOME=/elsewhere\nPBS_MOM_HOME=/srv/pbs",
        "PBS_SERVER=head\nPBS_HOME=/srv/pbs\0\0old\n",
    ],
)
def test_pbs_conf_is_read_as_people_write_it(v1, start, text):
    v1.write("etc/pbs.conf", text)
    v1.pbs.spool = v1.rootfs / "srv/pbs/mom_priv/jobs"
    v1.pbs.job(4)
    v1.cgroup(f"{PBS_JOBS}/4.server")
    page = start(v1).page()
    assert (page.info(4)["user"], page.errors()) == ("alice", {})
    assert page.value("jobmeter_node_info", cluster="head") == 1
