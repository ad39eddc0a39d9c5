"""The commands, run as their user would."""

import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from tests.support import recordings
from tests.support.exporters import JOBMETER, Exporter
from tests.support.fake_node import MIB, FakeNode
from tests.support.pages import jobmeter, read_once
from tests.support.waiting import wait_for

CONFINED = (
    "ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\n"
    "JobAcctGatherType=jobacct_gather/cgroup\n"
)


def one_line(done):
    assert done.returncode in (1, 2)
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--sampler.intervall=1s", "unrecognized arguments: --sampler.intervall"),
        ("--sampler.interval=100", "'100' is not a duration"),
        ("--sampler.interval=0.1ms", "from 1ms"),
        ("--sampler.window=0", "above zero"),
        ("--sampler.budget=2", "such as 2%"),
        ("--sampler.cpus=3-1", "not a list of CPUs"),
        ("--sampler.cpus=60000", "may use none of those CPUs"),
        ("--web.listen-address=9307", "not an address"),
        ("--cgroup.watch=../*", "below the cgroup root"),
        ("--path.rootfs=/nowhere", "--path.rootfs: /nowhere: No such file"),
        ("--cgroup.root=/dev/null", "--cgroup.root: /dev/null: Not a directory"),
        ("--job.pbs_home=/nowhere", "--job.pbs_home: /nowhere"),
        ("--slurm.spool=/nowhere", "--slurm.spool: /nowhere"),
        ("--log.level=loud", "invalid choice"),
        ("job", "job"),
    ],
)
def test_a_bad_flag_gives_one_line_with_the_cause(flag, cause):
    assert cause in one_line(jobmeter("--web.listen-address=127.0.0.1:0", flag))


@pytest.mark.parametrize(
    ("words", "most"),
    [
        ("metrics --sampler.window=31d", "30d"),
        (f"metrics --job.linger={'9' * 400}s", "10000d"),
        ("cluster --cluster.interval=99999w", "10000d"),
        ("cluster --cluster.timeout=4w", "24d"),
        ("report 1 --timeout=4w", "24d"),
    ],
    ids=lambda text: text[:30],
)
def test_a_duration_that_no_wait_could_take_is_refused(words, most):
    assert f"must be at most {most}" in one_line(jobmeter(*words.split()))


def test_a_taken_port_gives_one_line(v2):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = jobmeter(f"--path.rootfs={v2.rootfs}", "--web.listen-address", address)
    assert one_line(done) == f"jobmeter: cannot listen on {address}: Address already in use"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_agent_follows_a_job_and_exits_cleanly(v2, stop):
    with Exporter([*JOBMETER, "--path.rootfs", v2.rootfs, "--log.format=json"]) as agent:
        assert agent.get("/healthz") == b"OK"
        v2.slurm.prolog(7)
        job = v2.slurm.cgroup(7, cpu=1.5)
        wait_for(lambda: agent.page().job(7, "cpu_usage_seconds_total") == 1.5)

        def told():
            (job,) = json.loads(agent.get("/api/v1/jobs?jobid=7"))
            return job["user"], job["history"]["memory_bytes"][-1]

        wait_for(lambda: told() == ("alice", MIB))
        job.remove()
        v2.slurm.epilog(7, SLURM_JOB_EXIT_CODE2="3:0")
        wait_for(lambda: agent.page().job(7, "running") == 0)

        agent.process.send_signal(stop)
        assert agent.process.wait(30) == 0
        lines = [json.loads(line) for line in agent.log().splitlines()]
    assert [line["cpu_seconds"] for line in lines if line["msg"] == "job ended"] == [1.5]


def test_the_agent_keeps_to_its_cpus(v2):
    cpu = max(os.sched_getaffinity(0))
    with v2.agent(f"--sampler.cpus={cpu}") as agent:
        threads = map(int, os.listdir(f"/proc/{agent.pid}/task"))
        assert {frozenset(os.sched_getaffinity(thread)) for thread in threads} == {frozenset([cpu])}


def test_jobs_lists_the_pages_jobs_in_the_order_of_their_ids(tmp_path):
    rootfs = recordings.unpack(recordings.PBS_WITH_CGROUPS[-1], tmp_path)
    page = read_once(rootfs)
    listed = json.loads(jobmeter("jobs", "--json", f"--path.rootfs={rootfs}").stdout)
    in_order = sorted(page.jobids(), key=lambda id: list(map(int, re.findall(r"\d+", id))))
    assert [job["jobid"] for job in listed] == in_order
    for job in listed:
        assert page.info(job["jobid"]).items() <= job.items()
        assert job["memory_usage_bytes"] == page.job(job["jobid"], "memory_usage_bytes")
    title, *rows = jobmeter("jobs", f"--path.rootfs={rootfs}").stdout.splitlines()
    assert title.split()[:3] == ["JOB", "RUN", "USER"]
    assert [row.split()[0] for row in rows] == in_order


def test_demo_shows_the_cgroup_that_it_runs_in():
    memberships = Path("/proc/self/cgroup").read_text().splitlines()
    own = max((line.split(":", 2)[2].strip("/") for line in memberships), key=len)
    with Exporter([*JOBMETER, "demo"]) as demo:
        page = demo.page()
        (jobid,) = {own, "/"} & set(page.jobids())
        assert page.job(jobid, "cpu_usage_seconds_total") >= page.value("process_cpu_seconds_total")
        assert f"http://127.0.0.1:{demo.port}/metrics" in demo.log()
        assert not page.lint()


def doctor(node, *flags):
    done = node.command("doctor", *flags)
    return done.returncode, done.stdout


def test_doctor_fails_where_there_is_no_scheduler(v2):
    status, said = doctor(v2)
    assert (status, "--slurm.spool" in said, str(v2.cgroups) in said) == (1, True, True)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ("ProctrackType=proctrack/linuxproc\n", "set ProctrackType=proctrack/cgroup"),
        ("Prolog=/usr/libexec/jobmeter/slurm-hook\n", "would drain the node"),
        ("Prolog=/etc/commented-out\n", "the hook is not set up"),
        (CONFINED, "ConstrainRAMSpace=yes"),
        (CONFINED, "set PrologFlags=Contain"),
        (CONFINED, "[ ! -x /usr/libexec/jobmeter/slurm-hook ] ||"),
    ],
)
def test_doctor_names_the_slurm_setting(v2, settings, advice):
    v2.write("etc/slurm/slurm.conf", settings)
    v2.write("etc/commented-out", "#!/bin/sh\n  # /usr/libexec/jobmeter/slurm-hook\n")
    assert advice in doctor(v2)[1]


def test_doctor_asks_for_the_accounting_plugin_on_v1_only(node):
    node.write("etc/slurm/slurm.conf", "ProctrackType=proctrack/cgroup\n")
    assert ("set JobAcctGatherType=" in doctor(node)[1]) == (node.version == "v1")


def test_doctor_names_a_slurm_conf_variable_that_leads_nowhere(v2, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", "/etc/slrum.conf")
    v2.slurm.cgroup(1)
    assert "SLURM_CONF is /etc/slrum.conf, which is not a file" in doctor(v2)[1]


def test_doctor_fails_where_no_jobs_id_can_be_told(v2):
    v2.cgroup("system.slice/slurmstepd.scope/s5K1KKYAYG5D00")
    status, said = doctor(v2)
    assert (status, "cannot determine the job id" in said) == (1, True)


def test_doctor_fails_for_a_cgroup_root_that_is_none(v2):
    v2.write("etc/slurm/slurm.conf", CONFINED)
    status, said = doctor(v2, f"--cgroup.root={v2.rootfs}/etc")
    assert (status, f"no cgroups at {v2.rootfs}/etc" in said) == (1, True)


def test_doctor_names_a_pattern_that_matches_nothing(v2):
    v2.cgroup("user.slice/a")
    _, said = doctor(v2, "--cgroup.watch=user.slice/*", "--cgroup.watch=usr.slice/*")
    assert ("usr.slice/* matches no" in said, "user.slice/* matches no" in said) == (True, False)


def test_a_full_disk_is_one_line(v2):
    done = v2.command("metrics", under=["sh", "-c", '"$@" >/dev/full', "-"])
    assert (done.returncode, done.stderr.splitlines()) == (
        1,
        ["jobmeter metrics: [Errno 28] No space left on device"],
    )


def test_an_unreadable_host_name_costs_no_job(v2):
    v2.slurm.cgroup(1)
    (v2.rootfs / "etc/hostname").unlink()
    (v2.rootfs / "etc/hostname").mkdir()
    page = v2.page()
    assert (page.jobids(), page.errors()) == (["1"], {"hostname": 1})


def test_doctor_has_no_advice_for_a_well_set_slurm_node(v2):
    v2.write("etc/slurm/slurm.conf", f"{CONFINED}Prolog=/etc/hook\nEpilog=/etc/hook\n")
    v2.write("etc/slurm/cgroup.conf", "ConstrainCores=yes\nConstrainRAMSpace=yes\n")
    v2.write("etc/hook", "#!/bin/sh\n/usr/libexec/jobmeter/slurm-hook\n")
    v2.slurm.spool.mkdir(parents=True)
    v2.slurm.task(v2.slurm.cgroup(1), 200, SLURM_JOB_NAME="job")
    status, said = doctor(v2)
    assert (status, {line.split()[0] for line in said.splitlines()}) == (0, {"ok"})


def test_doctor_names_the_pbs_hook(node):
    node.pbs.job(1)
    advice = (
        "set hook pbs_cgroups enabled" if node.version == "v1" else "unified_cgroup_hierarchy=0"
    )
    assert advice in doctor(node)[1]


def test_doctor_names_the_capability_where_the_spool_is_closed(v1):
    v1.pbs.cgroup(1)
    v1.pbs.job(1)
    v1.pbs.spool.chmod(0o111)
    powerless = ["setpriv", "--bounding-set=-all"] * (os.geteuid() == 0)
    done = v1.command("doctor", under=powerless)
    v1.pbs.spool.chmod(0o755)
    assert (done.returncode, "cap_dac_read_search" in done.stdout) == (1, True)


def test_doctor_passes_a_node_whose_only_job_is_an_idle_allocation(tmp_path):
    node = FakeNode(tmp_path)
    node.slurm.configure()
    node.slurm.prolog(7)
    done = node.command("doctor")
    assert (done.returncode, "1 job now" in done.stdout) == (0, True), done.stdout
    assert "no CPU time" not in done.stdout and "no memory" not in done.stdout
