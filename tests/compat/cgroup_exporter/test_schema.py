"""The cgroup_exporter schema, against that program's meanings and the recorded Slurm nodes."""

import os
import re

import pytest

from tests.support import recordings
from tests.support.fake_node import MIB, write
from tests.support.pages import read_once
from tests.support.sample_jobs import sample_cgroup

FLAG = "--metrics.schema=cgroup_exporter"
JOB = {"v1": "slurm/uid_4001/job_5", "v2": "system.slice/slurmstepd.scope/job_5"}


def served(page):
    return sorted(sample.labels["cgroup"] for sample in page.find("cgroup_memory_used_bytes"))


def run_programs(node, executables):
    for pid, executable in executables.items():
        (node.rootfs / f"proc/{pid}").mkdir(parents=True)
        os.symlink(executable, os.fsencode(node.rootfs / f"proc/{pid}/exe"))


def test_every_series_of_a_job(node):
    sample_cgroup(node, JOB[node.version])
    page = node.page(FLAG, "--config.paths=/slurm")
    expected = {
        "cpu_user_seconds": 10.1,
        "cpus": 3,
        "cpu_info": 1,
        "info": 1,
        "memory_rss_bytes": 40 * MIB,
        "memory_cache_bytes": 58 * MIB,
        "memory_used_bytes": 100 * MIB,
        "memory_total_bytes": 200 * MIB,
    }
    if node.version == "v1":
        expected |= {"cpu_total_seconds": 12.345678901, "cpu_system_seconds": 2.24}
        expected |= {"memsw_used_bytes": 103 * MIB, "memsw_total_bytes": 250 * MIB}
        expected |= {"memory_fail_count": 7, "memsw_fail_count": 2}
    else:
        expected |= {"cpu_total_seconds": 12.345678, "cpu_system_seconds": 2.245678}
        expected |= {"memsw_used_bytes": 3 * MIB, "memsw_total_bytes": 50 * MIB}
        expected |= {"memory_fail_count": 4}
    # prometheus-client would add _total to the counters' names.
    lines = re.findall(rf'^cgroup_(\w+){{cgroup="/{JOB[node.version]}".* (\S+)$', page.text, re.M)
    assert {name: float(value) for name, value in lines} == expected
    assert page.value("cgroup_cpu_info", cpus="2,3,6") == 1
    counters = set(re.findall(r"# TYPE cgroup_(\w+) counter", page.text))
    assert counters == {name for name in expected if name.endswith("_seconds")}
    assert not page.find("cgroup_exporter_collect_error")


@pytest.mark.parametrize("name", recordings.SLURM)
def test_recorded_jobs_have_their_path_owner_and_limit(tmp_path, name):
    rootfs = recordings.unpack(name, tmp_path)
    recordings.replay_hook(name, rootfs)
    page = read_once(rootfs, FLAG, "--config.paths=/slurm")
    jobs = [job for job in recordings.truth(name)["jobs"] if job["cgroup"]]
    assert len(served(page)) == len(jobs) > 0
    for job in jobs:
        (info,) = page.find("cgroup_info", jobid=job["job_id"])
        path = info.labels["cgroup"]
        on_v1 = name.endswith("v1")
        directory = job["cgroup"]["memory"] if on_v1 else job["cgroup"]
        assert directory == f"sys/fs/cgroup{'/memory' * on_v1}{path}"
        assert (info.labels["uid"], info.labels["username"]) == (str(job["uid"]), job["user"])
        if limit := job["memory_limit_bytes"]:
            assert page.value("cgroup_memory_total_bytes", cgroup=path) == limit
    assert not page.find("cgroup_exporter_collect_error")


def test_user_slices_and_services_with_their_children_counted_in(node):
    for path in ("user.slice/user-4001.slice", "system.slice/sshd.service", "machine.slice/vm"):
        sample_cgroup(node, path)
    sample_cgroup(node, "user.slice/user-4001.slice/session-1.scope")
    sample_cgroup(node, JOB[node.version])
    page = node.page(FLAG, "--config.paths=/user.slice/, /system.slice/sshd.service")
    assert served(page) == ["/system.slice/sshd.service", "/user.slice/user-4001.slice"]
    owner = {"jobid": "", "uid": "4001", "username": "alice"}
    (info,) = page.find("cgroup_info")
    assert info.labels == {"cgroup": "/user.slice/user-4001.slice", **owner}


def test_a_users_slice_in_another_top_directory_has_its_owner(v2):
    sample_cgroup(v2, "login/user-4001.slice")
    page = v2.page(FLAG, "--config.paths=/login")
    assert page.value("cgroup_info", uid=4001, username="alice", jobid="") == 1


def test_overlapping_paths_give_each_cgroup_once(v2):
    scope = "system.slice/slurmstepd.scope"
    for path in (scope, f"{scope}/system", JOB["v2"], "system.slice/sshd.service"):
        sample_cgroup(v2, path)
    paths = f"--config.paths=/slurm,/{scope},/system.slice,/system.slice/sshd.service,/slurm"
    services = [f"/{scope}", "/system.slice/sshd.service"]
    assert served(v2.page(FLAG, paths)) == sorted([*services, f"/{JOB['v2']}"])
    assert served(v2.page(FLAG, "--config.paths=/system.slice")) == services


def test_the_scope_of_one_of_several_slurmd(v2):
    jobs = [f"/system.slice/n{n}_slurmstepd.scope/job_{n}" for n in (1, 2)]
    for job in jobs:
        sample_cgroup(v2, job[1:])
    assert served(v2.page(FLAG, "--config.paths=/system.slice/n2_slurmstepd.scope")) == jobs[1:]
    assert served(v2.page(FLAG, "--config.paths=/slurm")) == served(v2.page(FLAG)) == jobs


def test_a_slice_that_cpuacct_does_not_know_is_not_served_as_zeros(v1):
    sample_cgroup(v1, "user.slice/user-4001.slice")
    write(v1.cgroups / "systemd/user.slice/user-4002.slice/cgroup.procs", "7\n")
    assert "4002" not in "".join(
        sample.labels.get("cgroup", "")
        for sample in v1.page(FLAG, "--config.paths=/user.slice").samples
    )


def test_a_missing_path_is_an_error_series_until_it_appears(node, start):
    agent = start(node, FLAG, '--config.paths=/slurm,/a"[b]')
    errors = agent.page().find("cgroup_exporter_collect_error")
    assert [error.labels["cgroup"] for error in errors] == ["/slurm", '/a"[b]']
    sample_cgroup(node, JOB[node.version])
    sample_cgroup(node, 'a"[b]/c')
    assert not agent.page().find("cgroup_exporter_collect_error")


@pytest.mark.parametrize(
    "path", ["hpc.slice/slurmstepd.scope", "hpc.slice/hpc-cpu.slice/slurmstepd.scope/job_5"]
)
def test_slurm_in_another_slice_is_no_error(v2, path):
    sample_cgroup(v2, path)
    page = v2.page(FLAG, "--config.paths=/slurm")
    assert not page.find("cgroup_exporter_collect_error")


def test_series_go_with_the_cgroup(node, start):
    job = sample_cgroup(node, path := JOB[node.version])
    agent = start(node, FLAG, "--collect.proc")
    assert served(agent.page()) == [f"/{path}"]
    job.remove()
    assert "job_5" not in agent.page().text


def test_the_cpu_list_is_whole_and_follows_the_cpuset(node, start):
    path = JOB[node.version]
    sample_cgroup(node, path, {"cpuset.cpus": "0-383"})
    agent = start(node, FLAG)
    for cpus, spelt, wait in (
        ("0-383", ",".join(map(str, range(384))), 0),
        ("1,5-6", "1,5,6", 0),
        ("2-4", "2,3,4", 31),
        ("", "", 0),
    ):
        sample_cgroup(node, path, {"cpuset.cpus": cpus})
        agent.pass_time(wait)
        assert [s.labels["cpus"] for s in agent.page().find("cgroup_cpu_info")] == [spelt]


def test_processes_by_executable(node):
    path = JOB[node.version]
    sample_cgroup(node, path)
    sample_cgroup(
        node, f"{path}/step_0/task_0", {"cgroup.procs": "201\n202\n203\n204\n205\n999\n../x"}
    )
    long = "/a" * 30
    names = [
        "/bin/mpi",
        "/bin/mpi",
        f"{long}/one{long}",
        f"{long}/two{long}",
        b'/"\xff\n',
        "/bin/sh",
    ]
    run_programs(node, dict(zip((201, 202, 203, 204, 205, 101), names, strict=True)))
    page = node.page(FLAG, "--collect.proc", "--collect.proc.max-exec=12")
    counts = {s.labels["exec"]: s.value for s in page.find("cgroup_process_exec_count")}
    assert counts == {"/bin/mpi": 2, "/a/a/a.../a/a/a": 2, '/"\ufffd\n': 1, "/bin/sh": 1}
    assert not node.page(FLAG).find("cgroup_process_exec_count")


def test_a_list_of_processes_is_cut_between_pids(v2):
    pids = "\n".join(["99999999"] * 29127 + ["1010"])  # 256 KiB end after its "1"
    sample_cgroup(v2, JOB["v2"], {"cgroup.procs": pids})
    run_programs(v2, {1: "/sbin/init", 99999999: "/bin/mpi"})
    counts = v2.page(FLAG, "--collect.proc").find("cgroup_process_exec_count")
    assert [(sample.labels["exec"], sample.value) for sample in counts] == [("/bin/mpi", 1)]


def test_a_job_cannot_make_series_without_end(v2):
    pids = range(1000, 1400)
    sample_cgroup(v2, JOB["v2"], {"cgroup.procs": "\n".join(map(str, pids))})
    run_programs(v2, {pid: f"/tmp/{min(pid, 1390)}" for pid in pids})
    page = v2.page(FLAG, "--collect.proc")
    assert len(page.find("cgroup_process_exec_count")) == 256
    assert page.value("cgroup_process_exec_count", exec="/tmp/1390") == 10
