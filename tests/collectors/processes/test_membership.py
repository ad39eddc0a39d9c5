"""Which processes a job gets, and which it does not."""

import struct
import time

import pytest

from tests.support.fake_node import ALICE, BOB, write

SERVICE = "/system.slice/pbs.service"


def pbs_job(node, kernel, jobid=7, user="alice", uid=ALICE):
    shell = kernel.init.fork(setsid=True, uid=uid, cgroup=SERVICE)
    node.pbs.job(jobid, euser=user, session_id=shell.pid)
    return shell


def login(kernel, uid=ALICE, **traits):
    return kernel.init.fork(setsid=True, uid=uid, cgroup="/user.slice/session-1.scope", **traits)


def test_descendants_count_and_the_starter_does_not(node, kernel, staged):
    job = node.gridengine.job("1.1")
    job.begin().set(anon=10).fork(anon=20).fork(anon=30, uid=0)
    job.shepherd.set(anon=5000, own=5000)
    login(kernel, anon=7000)
    page = staged.page()
    assert page.job("1", "processes") == 3
    assert page.job("1", "memory_usage_bytes") == 60 * 1024
    assert page.job("1", "cpu_usage_seconds_total") == 0


def test_the_group_keeps_a_daemon_in_the_right_one_of_a_users_jobs(node, kernel, staged):
    node.gridengine.job("1.1", add_grp_id=65401).begin()
    second = node.gridengine.job("2.1", add_grp_id=65402).begin()
    staged.read_processes()
    second.detach().fork()
    assert (staged.processes("1"), staged.processes("2")) == (1, 3)


@pytest.mark.parametrize(
    "settings",
    [{"job_owner": "not-in-nss"}, {"job_arg0": "x\njob_owner=bob"}],
    ids=["unknown to NSS", "hidden by a forged line"],
)
def test_a_job_whose_owner_is_unknown_is_measured_by_descent(node, kernel, staged, settings):
    shell = node.gridengine.job("1.1", **settings).begin()
    shell.fork(own=30)
    login(kernel, BOB, groups=(65400,))
    assert (staged.processes("1"), staged.ticks("1")) == (2, 30)


def test_the_group_admits_once_the_owner_is_known(node, kernel, staged):
    job = node.gridengine.job("1.1", job_owner="")
    job.begin().detach()
    assert staged.processes("1") == 1
    (job.directory / "config").unlink()
    node.gridengine.job("1.1", job_owner="alice")
    assert staged.processes("1") == 2


def test_another_user_with_the_jobs_group_stays_out(node, kernel, staged):
    node.gridengine.job("1.1").begin()
    login(kernel, BOB, groups=(65400,))
    assert staged.processes("1") == 1


def test_what_an_earlier_job_left_with_the_same_group_stays_out(node, kernel, staged):
    leftover = login(kernel, groups=(65400,))
    node.gridengine.job("1.1").begin()
    leftover.fork()
    assert staged.processes("1") == 1


def test_a_group_that_only_begins_like_the_jobs_is_another(node, kernel, staged):
    node.gridengine.job("1.1", add_grp_id=6540).begin()
    login(kernel, groups=(65400, 16540))
    assert staged.processes("1") == 1


def test_a_name_that_looks_like_stat_fields_changes_nothing(node, kernel, staged):
    shell = pbs_job(node, kernel)
    login(kernel, BOB, name=f") S {shell.pid} 1 {shell.pid}")
    assert staged.processes("7") == 1


def test_a_process_that_was_seen_stays_when_it_detaches(node, kernel, staged):
    pbs_job(node, kernel, 8)
    middle = pbs_job(node, kernel).fork()
    daemon = middle.fork()
    staged.read_processes()
    daemon.set(setsid=True)
    middle.exit()
    daemon.fork()
    assert (staged.processes("7"), staged.processes("8")) == (3, 1)


def test_an_orphan_stays_by_its_session(node, kernel, staged):
    pbs_job(node, kernel, 8)
    middle = pbs_job(node, kernel).fork()
    middle.fork()
    middle.exit()
    assert (staged.processes("7"), staged.processes("8")) == (2, 1)


def test_an_unseen_daemon_goes_to_its_users_only_job(node, kernel, staged):
    shell = pbs_job(node, kernel)
    pbs_job(node, kernel, 8, "bob", BOB)
    staged.read_processes()
    shell.detach()
    login(kernel).detach()
    assert (staged.processes("7"), staged.processes("8")) == (2, 1)


def test_an_unseen_daemon_is_not_guessed_into_one_of_two_jobs(node, kernel, staged):
    pbs_job(node, kernel, 8)
    shell = pbs_job(node, kernel)
    staged.read_processes()
    shell.detach()
    assert (staged.processes("7"), staged.processes("8")) == (1, 1)


def test_a_reused_pid_is_not_the_old_process(node, kernel, staged):
    child = pbs_job(node, kernel).fork(own=30)
    assert staged.ticks("7") == 30
    child.exit()
    login(kernel, pid=child.pid, own=900).fork(own=900)
    assert (staged.processes("7"), staged.ticks("7")) == (1, 30)


def test_a_reused_session_id_is_not_the_jobs_session(node, kernel, staged):
    shell = pbs_job(node, kernel)
    staged.read_processes()
    shell.exit()
    login(kernel, pid=shell.pid).fork()
    assert staged.processes("7") == 0


def test_a_spool_from_before_the_boot_names_no_process(node, kernel, staged):
    node.gridengine.job("1.1").begin()
    pbs_job(node, kernel)
    kernel.set_boot_time(time.time() + 600)
    page = staged.page()
    assert page.jobids() == ["1", "7"]
    assert not page.find("hpc_job_processes")


def test_a_starters_pid_that_is_not_roots_gives_no_descendants(node, kernel, staged):
    job = node.gridengine.job("1.1")
    stranger = login(kernel, 4242)
    stranger.fork()
    write(job.directory / "pid", stranger.pid)
    assert staged.processes("1") is None


def test_children_with_lower_pids_than_their_parents_count(node, kernel, staged):
    process = pbs_job(node, kernel)
    for pid in range(20, 10, -1):
        process = process.fork(pid, setsid=True)
    assert staged.processes("7") == 11


def test_a_later_pbs_task_joins_by_its_task_file(node, kernel, staged):
    pbs_job(node, kernel, 8)
    pbs_job(node, kernel)
    staged.read_processes()
    task = kernel.init.fork().fork(setsid=True, uid=ALICE)
    content = bytes(292) + struct.pack("=iii", 1, task.pid, 0) + bytes(64)
    write(node.pbs.spool / "7.server.TK/00000002", content)
    assert (staged.processes("7"), staged.processes("8")) == (2, 1)


def test_a_job_that_gets_a_cgroup_leaves_process_mode(node, kernel, staged):
    pbs_job(node, kernel).work(100)
    assert staged.page().info("7")["source"] == "processes"
    node.pbs.cgroup(7, cpu=3.0, memory=4096)
    page = staged.page()
    assert page.info("7")["source"] == "cgroup"
    assert page.job("7", "cpu_usage_seconds_total") == 3
    assert page.job("7", "memory_usage_bytes") == 4096
