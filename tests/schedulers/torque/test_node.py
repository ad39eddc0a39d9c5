"""Torque's cgroups and job files, laid out as its source writes them."""

import os

import pytest

from tests.support.fake_node import MIB, write
from tests.support.reports import last_run
from tests.support.sample_jobs import sample_cgroup, sample_node
from tests.support.waiting import wait_for

FIELDS = {
    "state": 4,
    "substate": 42,
    "server_flags": 33,
    "start_time": 1700000000,
    "queue": "",
    "exit_status": 0,
    "execution_uid": 4001,
    "nodeid": 0,
}
ATTRIBUTES = {
    "Job_Name": "a &amp; b &#xE9;",
    "Job_Owner": "alice@login",
    "queue": "batch",
    "Account_Name": "PZS0708",
    "exec_host": "n1/0-3,8",
    "Resource_List": '<mem flags="1">2gb</mem><walltime flags="1">01:30:00</walltime>',
    "Variable_List": "TOKEN=secret",
    "euser": "alice",
}


@pytest.fixture
def v1(tmp_path):
    return sample_node(tmp_path / "v1", "v1")


def spool(node):
    return node.rootfs / "var/spool/torque/mom_priv/jobs"


def save(node, name="12.srv.JB", fields=None, **attributes):
    def elements(values, flags=""):
        return "".join(f"  <{tag}{flags}>{value}</{tag}>\n" for tag, value in values.items())

    inner = elements(ATTRIBUTES | attributes, ' flags="1"')
    job = elements(FIELDS | (fields or {}) | {"attributes": inner})
    spool(node).mkdir(parents=True, exist_ok=True)
    text = f'<?xml version="1.0"?>\n<job>\n{job}</job>\n'
    (spool(node) / name).write_bytes(os.fsencode(text))


def test_a_job_with_its_tasks(v1):
    sample_cgroup(v1, "torque/12.srv.example.org")
    sample_cgroup(v1, "torque/12.srv.example.org/R0.t0", {"cgroup.procs": "201\n202"})
    save(v1)
    write(spool(v1).parents[1] / "server_name", "srv:15001,backup\n")
    page = v1.page(
        "--metrics.schema=native", "--metrics.schema=cgroup_exporter", "--config.paths=/torque"
    )
    assert page.info(12) == {
        **{"jobid": "12", "scheduler": "torque", "source": "cgroup", "user": "alice"},
        **{"uid": "4001", "account": "PZS0708", "queue": "batch", "name": "a & b é"},
    }
    expected = {
        "cpus": 5,
        "processes": 3,
        "time_limit_seconds": 5400,
        "start_time_seconds": 1700000000,
        "memory_requested_bytes": 2 << 30,
        "memory_usage_bytes": 100 * MIB,
        "suspended": 0,
    }
    assert {name: page.job(12, name) for name in expected} == expected
    (info,) = page.find("cgroup_info", cgroup="/torque/12.srv.example.org")
    assert (info.labels["jobid"], info.labels["username"]) == ("12", "alice")
    assert page.value("jobmeter_node_info", cluster="srv") == 1
    assert "secret" not in page.text
    assert not page.errors()


def test_a_subjob_on_its_second_host(v1):
    sample_cgroup(v1, "torque/12[3].srv")
    hosts = "n10/0+n10/1+n10/2+n1.example.org/4+n1.example.org/5"
    save(v1, "12-3.srv.JB", {"server_flags": 0x200, "nodeid": 1}, exec_host=hosts)
    page = v1.page()
    assert (page.info("12[3]")["array_id"], page.info("12[3]")["array_index"]) == ("12[]", "3")
    assert (page.job("12[3]", "cpus"), page.job("12[3]", "nodes")) == (2, 2)
    assert page.job("12[3]", "suspended") is None  # only the first host saves it
    assert page.job("12[3]", "memory_requested_bytes") is None


@pytest.mark.parametrize(
    "text", ["\x1b[0m", "\udce6\udcad", "&undefined;", "&#1;&#xD800;", "a & b"]
)
def test_no_text_of_the_owner_hides_who_it_is(v1, text):
    save(v1, Variable_List=text, Job_Name=f"x{text}", Resource_List=f"<mem>{text}</mem>")
    page = v1.page()
    assert (page.info(12)["user"], page.info(12)["name"][0]) == ("alice", "x")
    assert not page.errors()


@pytest.mark.parametrize(("saved", "meant"), [("x", "x"), ("&#xE9;", "é"), ("é", "é")])
def test_a_huge_name_is_not_kept_and_a_huge_allocation_is_read_whole(v1, start, saved, meant):
    name = "a" + saved * (15 * MIB // len(saved.encode()))
    hosts = "+".join([*(f"other{n}/0" for n in range(5000)), "n1/0-2"])
    save(v1, fields={"server_flags": 0}, Job_Name=name, exec_host=hosts)
    agent = start(v1)
    wait_for(lambda: agent.page().job(12, "cpus") == 3, "the job's CPUs")
    (job,) = agent.views()
    assert len(job.facts.name) <= 4096
    assert job.facts.name.startswith("a" + meant * 255)
    assert job.facts.user == "alice"


@pytest.mark.parametrize("content", [b"<job><state>4", b"\0\0\3\2binary", b"<array/>", b""])
def test_a_broken_file_costs_that_jobs_facts(v1, content):
    save(v1)
    sample_cgroup(v1, "torque/13.srv")
    (spool(v1) / "13.srv.JB").write_bytes(content)
    page = v1.page()
    assert (page.info(12)["user"], page.job(13, "memory_usage_bytes")) == ("alice", 100 * MIB)
    assert page.errors() == {"torque": 1}


def test_a_save_does_not_end_the_job_and_its_exit_does(v1, start):
    save(v1)
    agent = start(v1)
    save(v1, "12.srv.JC")
    (spool(v1) / "12.srv.JB").unlink()
    assert agent.page().job(12, "running") == 1
    save(v1, fields={"substate": 58, "exit_status": 265})
    page = agent.page()
    assert (page.job(12, "running"), page.job(12, "exit_code")) == (0, 137)


@pytest.mark.parametrize(
    ("status", "state"), [(0, "completed"), (-11, "out of time"), (-10, "out of memory")]
)
def test_its_own_statuses_tell_how_it_ended(v1, start, status, state):
    save(v1)
    agent = start(v1)
    used = '<walltime flags="1">23</walltime>'
    save(v1, fields={"substate": 58, "exit_status": status}, resources_used=used)
    run = last_run(agent, 12)
    assert (run["state"], run["elapsed_seconds"]) == (state, 23)


def test_a_start_that_moves_at_resumption_does_not_take_the_suspension_off_twice(v1, start):
    spool(v1).mkdir(parents=True)
    agent = start(v1)
    began = int(agent.time())
    for substate, moved_by, seconds in ((42, 0, 20), (43, 0, 70), (42, 70, 10)):
        save(v1, fields={"substate": substate, "start_time": began + moved_by})
        agent.skip(seconds)
        assert agent.page().job(12, "suspended") == (substate == 43)
    assert last_run(agent, 12)["elapsed_seconds"] == pytest.approx(30, abs=1)


@pytest.mark.parametrize(
    ("gpus", "count"), [("", 0), ("n1-gpu/0+n1-gpu/2+n1-gpu/0+n10-gpu/1", 2), ("n1-gpu/0-2", 3)]
)
def test_gpus_are_counted_on_this_host(v1, start, gpus, count):
    save(v1, exec_host="n1/0+n10/0", exec_gpus=gpus)
    assert start(v1).page().job(12, "gpus") == count


def test_another_home(v1, tmp_path):
    save(v1)
    home = spool(v1).parents[1].rename(tmp_path / "home")
    write(home / "server_name", "srv\n")
    page = v1.page("--metrics.schema=native", f"--job.pbs_home={home}")
    assert page.info(12)["scheduler"] == "torque"
    assert not page.errors()


def test_doctor_names_what_is_missing(v1):
    save(v1)
    done = v1.command("doctor")
    assert (done.returncode, "--enable-cgroups" in done.stdout) == (1, True)
    sample_cgroup(v1, "torque/12.srv")
    done = v1.command("doctor")
    assert (done.returncode, "Torque: 1 job file in" in done.stdout) == (0, True)
