"""A disk that fails costs only the state, and says so."""

import errno
import json
import os
import random
import shlex
import signal
import subprocess
import threading
import time
import zlib

import pytest

from jobmeter.state import directory
from tests.support.exporters import JOBMETER
from tests.support.waiting import wait_for


def works(service):
    return service.page().value("jobmeter_collector_success", collector="state")


def jobids(service, after=""):
    return [record["jobid"] for record in service.records(after)]


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS, errno.EIO])
def test_records_wait_in_memory_while_writes_fail(v2, serve, run_job, monkeypatch, number):
    def write_half(descriptor, content):
        os.write(descriptor, content[: len(content) // 2])
        raise OSError(number, os.strerror(number))

    service = serve(v2)
    run_job(v2, service, 1)
    with monkeypatch.context() as patch:
        patch.setattr(directory, "write", write_half)
        run_job(v2, service, 2)
        v2.slurm.cgroup(3, cpu=7)
        service.wait(0.2)
        assert (works(service), jobids(service)) == (0, ["1", "2"])
    service.wait(0.1)
    assert works(service) == 1
    started = service.page().job(3, "start_time_seconds")
    service.kill()
    service.start()
    assert (jobids(service), service.page().errors()) == (["1", "2"], {})
    assert service.page().job(3, "start_time_seconds") == started


def test_a_disk_that_hangs_holds_up_nothing(v2, serve, run_job, monkeypatch):
    monkeypatch.setattr("jobmeter.state.keeper._DISK_TIMEOUT", 0.2)
    service = serve(v2)
    answers = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fdatasync", lambda _: answers.wait())
        run_job(v2, service, 1)
        run_job(v2, service, 2)
        assert (works(service), jobids(service)) == (0, ["1", "2"])
        answers.set()
    wait_for(lambda: service.wait(0.1) or works(service))
    assert jobids(service) == ["1", "2"]


@pytest.mark.parametrize("damage", ["flipped", "zeroed", "emptied", "fifo"])
def test_a_damaged_checkpoint_costs_only_what_it_held(v2, serve, run_job, damage):
    service = serve(v2)
    run_job(v2, service, 1)
    v2.slurm.cgroup(2, cpu=7)
    service.stop()
    file = service.directory / "checkpoint.gz"
    whole = file.read_bytes()
    file.unlink()
    if damage == "fifo":
        os.mkfifo(file)
    else:
        flipped = whole[:20] + bytes([whole[20] ^ 255]) + whole[21:]
        file.write_bytes({"flipped": flipped, "zeroed": bytes(len(whole)), "emptied": b""}[damage])
    service.start()
    page = service.page()
    assert (page.job(2, "cpu_usage_seconds_total"), page.errors()) == (7, {"state": 1})
    assert (works(service), jobids(service)) == (1, ["1"])
    assert "a checkpoint was damaged" in v2.command("doctor").stdout


def test_a_checkpoint_cut_anywhere_gives_what_came_before(v2, serve, run_job):
    service = serve(v2)
    v2.slurm.cgroup(2, cpu=7)
    service.restart()
    file = service.directory / "checkpoint.gz"
    first = file.stat().st_size
    run_job(v2, service, 1)
    service.kill()
    whole = file.read_bytes()
    for size in random.Random(1).sample(range(first, len(whole)), 5):
        file.write_bytes(whole[:size])
        service.start()
        assert service.page().job(2, "start_time_seconds")
        assert (jobids(service), service.page().errors()) == (["1"], {})
        service.kill()


def test_a_damaged_record_costs_no_other(v2, serve, run_job):
    service = serve(v2)
    for jobid in (1, 2, 3):
        run_job(v2, service, jobid)
    (file,) = (service.directory / "records").iterdir()
    file.write_bytes(file.read_bytes().replace(b'"jobid":"2"', b'"jobid":"7"'))
    assert jobids(service) == jobids(service) == ["1", "3"]
    assert service.page().value("jobmeter_records_dropped_total", reason="damaged") == 1
    assert "1 of its records cannot be read" in v2.command("doctor").stdout


@pytest.mark.parametrize("text", [b"", b"\xff" * 4, b"[]", b"{}", b"[" * 9999], ids=range(5))
def test_a_line_whose_checksum_fits_may_still_be_no_record(v2, serve, run_job, text):
    service = serve(v2)
    run_job(v2, service, 1)
    service.stop()
    (file,) = (service.directory / "records").iterdir()
    file.write_bytes(b"%08x %s\n" % (zlib.crc32(text), text) + file.read_bytes())
    service.start()
    assert jobids(service) == ["1"]
    assert service.page().value("jobmeter_records_dropped_total", reason="damaged") == 1


def test_the_state_of_a_newer_release_is_left_untouched(v2, serve, run_job, caplog):
    service = serve(v2)
    run_job(v2, service, 1)
    service.stop()
    (service.directory / "format").write_text("2\n")
    before = contents(service.directory)
    service.start()
    run_job(v2, service, 2)
    assert (works(service), jobids(service)) == (0, ["2"])
    service.stop()
    assert contents(service.directory) == before
    assert "has format 2, from a newer jobmeter" in caplog.text
    assert "has format 2, from a newer jobmeter" in v2.command("doctor").stdout


def test_two_agents_do_not_share_a_directory(v2, serve, run_job, caplog):
    first, second = serve(v2), serve(v2)
    assert (works(first), works(second)) == (1, 0)
    assert "another agent uses it" in caplog.text
    first.stop()
    before = contents(first.directory)
    run_job(v2, second, 1)
    second.stop()
    assert contents(first.directory) == before


def test_only_the_agent_writes_and_only_it_can_read(v2, serve, run_job):
    v2.slurm.cgroup(9)
    for command in ("metrics", "jobs", "doctor"):
        assert v2.command(command).returncode == 0
    assert not (v2.rootfs / "var/lib").exists()
    service = serve(v2)
    run_job(v2, service, 1)
    modes = {path.stat().st_mode & 0o777 for path in service.directory.parent.rglob("*")}
    assert modes == {0o600, 0o700}


def records_of(agent):
    found, after = [], ""
    while (answer := json.loads(agent.get(f"/api/v1/records?after={after}")))["records"]:
        found, after = found + answer["records"], answer["next"]
    return [record["jobid"] for record in found]


def run_hooked_job(node, jobid):
    node.slurm.prolog(jobid)
    job = node.slurm.cgroup(jobid, hidden=True, cpu=1)
    job.show()
    time.sleep(0.02)
    job.remove()
    node.slurm.epilog(jobid)


def test_an_agent_killed_at_random_points_gives_each_job_one_record(v2):
    v2.slurm.configure()
    chance, count = random.Random(14), 0
    with v2.agent() as agent:
        wait_for(lambda: agent.page().value("jobmeter_collector_success", collector="state"))
        agent.process.terminate()
        agent.process.wait()
    for _ in range(8):
        with v2.agent() as agent:
            killer = threading.Timer(chance.uniform(0, 0.6), os.kill, [agent.pid, signal.SIGKILL])
            killer.start()
            while killer.is_alive():
                run_hooked_job(v2, count := count + 1)
    with v2.agent() as agent:
        wait_for(lambda: len(set(records_of(agent))) == count)
        assert sorted(map(int, records_of(agent))) == list(range(1, count + 1))


@pytest.mark.parametrize(
    ("mount", "cause"),
    [("size=8k", "No space left on device"), ("ro", "Read-only file system")],
)
def test_a_disk_that_is_really_full_or_read_only(v2, mount, cause):
    state = v2.rootfs / "state"
    state.mkdir()
    script = f"""
        mount -t tmpfs -o {mount} state {shlex.quote(str(state))} || exit 99
        cat /dev/zero >{shlex.quote(str(state))}/filling; exec "$@" """
    program = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *JOBMETER]
    if subprocess.run([*program[:-3], "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    v2.slurm.configure()
    with v2.agent(f"--state.dir={state}", program=program) as agent:
        v2.slurm.prolog(1)
        job = v2.slurm.cgroup(1, cpu=1)
        wait_for(lambda: agent.page().jobids())
        job.remove()
        v2.slurm.epilog(1)
        assert wait_for(lambda: records_of(agent)) == ["1"]
        assert agent.page().value("jobmeter_collector_success", collector="state") == 0
        assert (agent.get("/healthz"), cause in agent.log()) == (b"OK", True)
    arguments = ["doctor", f"--path.rootfs={v2.rootfs}", f"--state.dir={state}"]
    doctor = subprocess.run([*program, *arguments], capture_output=True, text=True)
    assert ("the disk is full" if "size" in mount else "is read-only") in doctor.stdout


def test_a_whole_nodes_jobs_can_end_at_once(v2, serve, monkeypatch):
    monkeypatch.setattr("jobmeter.state.record_log._MOST_WAITING_BYTES", 6000)
    service = serve(v2)
    jobs = [v2.slurm.cgroup(jobid, cpu=1) for jobid in range(1, 31)]
    service.wait(0.2)
    for job in jobs:
        job.remove()
    service.wait(0.2)
    assert sorted(map(int, jobids(service))) == list(range(1, 31))


def test_a_checkpoint_that_can_be_read_only_later_still_gives_its_records(v2, serve, monkeypatch):
    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    service = serve(v2)
    job = v2.slurm.cgroup(1, cpu=60)
    service.wait(0.2)
    service.stop()
    job.remove()
    with monkeypatch.context() as patch:
        patch.setattr(directory, "claim", fail)
        service.start()
        assert (works(service), jobids(service)) == (0, [])
    service.wait(0.3)
    assert (works(service), jobids(service)) == (1, ["1"])
