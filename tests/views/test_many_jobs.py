"""`history`, `usage` and the reports on many jobs, on the real cluster mode."""

import csv
import json
import os
import pwd
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from wcwidth import wcswidth

from jobmeter.cli.main import main
from jobmeter.cluster.answers.many_jobs import Turns
from jobmeter.cluster.answers.queries import Refusal
from jobmeter.cluster.waiting_tasks import WaitingTasks
from jobmeter.history.listing import PAGE_ROWS
from jobmeter.history.viewer import Viewer
from jobmeter.model.queue import QueuedJob
from jobmeter.views.report.siblings import ReportedSiblings
from tests.support import many_jobs
from tests.support.many_jobs import GIB, HOUR, gpus, killed
from tests.support.served_history import as_user, served_history
from tests.support.stored_runs import T0, verdict

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can ask as several users")

ALICE, BOB = pwd.getpwnam("daemon"), pwd.getpwnam("nobody")
DAY = 86400
RECENT = int(time.time()) - T0 - 3 * DAY
OLD = RECENT - 15 * DAY
HOSTILE = "=1+1;@x <script>\x1b[2J 模拟模拟模拟模拟模拟模拟模拟模拟模拟模拟模拟模拟"
REQUEST = {"ReqTRES": "cpu=4,mem=16G,node=1", "ReqMem": "16G", "Timelimit": "600"}
REQUEST |= {"NumTasks": "1", "cpus-per-task": "4", "MinMemory": "16G"}
SCRIPT = "#!/bin/bash\n#SBATCH -c 4\n#SBATCH --mem=16G\n#SBATCH --time=10:00:00\n./solve\n"


def owned(owner):
    return {"user": owner.pw_name, "uid": owner.pw_uid, "account": f"of-{owner.pw_name}"}


def job(jobid, start=RECENT, seconds=HOUR, owner=ALICE, **given):
    return many_jobs.job(jobid, start, seconds, **owned(owner) | given)


def task(array, index, seconds=HOUR, jobid=None, **given):
    given = {"submit": OLD - 60, "name": "sweep", "request": REQUEST, **owned(ALICE), **given}
    return many_jobs.task(array, index, jobid, OLD, seconds, **given)


def tasks(array, count=4):
    """The greatest needs are 2.5 GiB and 50 minutes."""
    needs = [(2.5, 600), (1, 3000), *[(0.5, 300)] * count][:count]
    return [e for n, (gib, s) in enumerate(needs, 1) for e in task(array, n, s, needed=gib)]


EVENTS = [
    *job(1, name=HOSTILE, busy=1, needed=2),
    *job(2, RECENT + 2 * HOUR, name="a,b", state="timeout", time_limit=HOUR, queue="long"),
    *job(3, owner=BOB, name="secret", cpus=64, busy=0.01, gpus=1, seen=gpus(HOUR, 0)),
    *tasks(19, 15),
    *(e for n in range(16, 20) for e in task(19, n, 2, state="failed", needed=0.01)),
    *task(19, 20, 300, jobid=19, needed=0.5),
    *tasks(20),
    *task(20, 5, **killed(16)),
    *tasks(21),
    *task(21, 5, busy=None),
    *tasks(22),
    *task(22, 5, 2 * HOUR, state="cancelled", needed=9),
    *job(30, OLD, name="solve", **killed(4)),
    *job(31, OLD + DAY, name="solve", needed=5),
    *job(32, OLD + 2 * DAY, name="solve", needed=15, nodes=("n1", "n2")),
    *job(33, OLD + 3 * DAY, name="solve", needed=1),
    *job(34, OLD, name="solve", owner=BOB, needed=15),
    *(
        verdict(str(10**6 + n), OLD - 40 * DAY, OLD - 39 * DAY, name=f"n{n}", cpus=1, **owned(BOB))
        for n in range(PAGE_ROWS + 5)
    ),
]


@pytest.fixture(scope="module")
def served():
    with served_history(EVENTS) as running:
        yield running


@pytest.fixture
def run(served, capsys):
    def run(*words, user=None):
        flags = [f"--history={served.socket}", "--client.config.file=/dev/null"]
        with as_user(user.pw_uid) if user else nullcontext():
            try:
                status = main([*map(str, words), *flags])
            except SystemExit as end:
                status = end.code
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in words and out else None
        return SimpleNamespace(status=status, out=out, err=err, json=parsed)

    # Another user may not be able to read the modules.
    for words in (["history"], ["usage"], ["report", "22"]):
        assert run(*words).status == 0
    return run


def ids(done):
    return [each["display_id"] for each in done.json]


def test_a_user_gets_their_own_last_week_with_the_reports_keys(run):
    done = run("history", "--json", user=ALICE)
    assert ids(done) == ["1", "2"]
    assert done.json[1]["state"] == "out of time"
    report = run("report", 1, "--json").json
    told = report | report["runs"][0]
    shared = told.keys() & done.json[0].keys() - {"findings"}
    assert {"jobid", "user", "elapsed_seconds", "cpu_seconds", "memory_needed_bytes"} < shared
    assert {key: done.json[0][key] for key in shared} == {key: told[key] for key in shared}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--all", "1 3 2"),
        ("--state=TO,oom", "2"),
        ("--state=Out-of-Time --state=CD", "1 3 2"),
        ("--name=a,b", "2"),
        ("--partition=long", "2"),
        (f"--user={BOB.pw_uid}", "3"),
        ("--account=of-daemon,other", "1 2"),
        ("--sort=waste", "3 1 2"),
        ("--sort=-cpu --limit=2", "2 1"),
        ("--limit=1", "2"),
    ],
)
def test_flags_choose_and_order(run, flags, expected):
    assert ids(run("history", "--json", *flags.split())) == expected.split()


def test_long_lists_come_whole(run):
    flags = ["--since=100d", "--until=40d", "--json"]
    assert len(set(ids(run("history", *flags)))) == PAGE_ROWS + 5
    assert len({group["name"] for group in run("usage", "--by=name", *flags).json}) == PAGE_ROWS + 5


def test_no_flag_or_route_gives_anothers_jobs(run, served):
    for words in (["history"], ["usage"], ["report", "--name=secret"]):
        done = run(*words, "--user=nobody", user=ALICE)
        assert (done.status, done.out, "not allowed" in done.err) == (1, "", True)
        assert run(*words, "--user=no-such", user=ALICE).err.endswith("there is no user no-such\n")
        assert run(*words, "--user=no-such").err.endswith("there is no user no-such\n")
    assert "not allowed" in run("usage", "--all", user=ALICE).err
    for flag in ("--account=of-nobody", "--name=secret"):
        done = run("usage", flag, "--json", user=ALICE)
        assert (done.json, done.err.count("\n"), done.err[:16]) == ([], 1, "No jobs of yours")
    assert "no job 19 " in run("report", 19, user=BOB).err
    for route in ("jobs?", "usage?", "array?id=19", "name?name=solve"):
        assert served.get(f"/api/v1/history/{route}").status == 401


@pytest.mark.parametrize(
    "query",
    [
        *("jobs?after=[{},1]", "jobs?after=[1,2]&sort=name", "jobs?sort=1;--", "jobs?limit=0"),
        *("jobs?since=nan", "jobs?user=", "jobs?state=x", "usage?by=uid", "usage?offset=-1"),
        *("usage?since=9&until=8", "array?", "name?name=a&state=failed"),
    ],
)
def test_a_bad_query_is_refused(served, query):
    assert served.get(f"/api/v1/history/{query}", local=True).status == 400


@pytest.mark.parametrize(
    "flag", ["--since=soon", "--state=pending", "--state=,", "--user=", "--sort=x", "--since=2999"]
)
def test_a_mistake_gets_one_line(run, flag):
    done = run("history", flag)
    assert (bool(done.status), done.out, done.err.count("\n")) == (True, "", 1)


def test_names_stay_text(run, monkeypatch):
    rows = list(csv.DictReader(run("history", "--csv").out.splitlines()))
    assert rows[0]["name"].startswith("'=1+1;'@x <script>\\x1b[2J 模拟")
    assert "<script" not in run("usage", "--by=name", "--html").out
    for width in (60, 80, 120):
        monkeypatch.setenv("COLUMNS", str(width))
        for words in (["history"], ["usage", "--by=name"]):
            assert all(0 <= wcswidth(line) <= width for line in run(*words).out.splitlines())


def test_the_worst_come_first_with_their_finding(run):
    worst, other = run("usage", "--sort=waste", "--json").json
    assert (worst["user"], worst["commonest_finding"]) == ("nobody", "gpu_unused")
    assert (worst["idle_gpu_hours"], worst["idle_cpu_hours"]) == (1, pytest.approx(63.99))
    assert (other["jobs"], other["cpu_hours"], other["allocated_cpu_hours"]) == (2, 5, 8)
    assert "These are 1 of 2 rows" in run("usage", "--sort=waste", "--limit=1").out


def test_an_array_gets_one_request_despite_quick_failures(run):
    report = run("report", 19, "--json", user=ALICE).json
    assert (report["jobs"], report["states"]) == (20, {"completed": 16, "failed": 4})
    request = report["next_request"]
    assert (request["memory_bytes_per_node"], request["time_limit_seconds"]) == (3 * GIB, HOUR)
    assert any("4 tasks did not finish" in reason for reason in request["reasons"])
    assert "4 failed: 19_16, 19_17, 19_18, 19_19" in run("report", 19).out
    assert "19_16" in run("report", 19, "--html").out


def test_a_task_has_its_arrays_advice(run, tmp_path):
    (script := tmp_path / "job.sh").write_text(SCRIPT)
    whole, one = (run("report", typed, f"--script={script}").out for typed in ("19", "19_20"))
    assert whole == one == SCRIPT.replace("16G", "3G").replace("10:00:00", "01:00:00")
    request = run("report", "19_20", "--json").json["next_request"]
    assert (request["memory_bytes_per_node"], request["time_limit_seconds"]) == (3 * GIB, HOUR)
    assert "condition" not in request


def test_a_kill_is_a_lower_bound_and_an_unknown_need_lowers_nothing(run):
    request = run("report", 20, "--json").json["next_request"]
    assert (request["memory_bytes_per_node"], request["memory_need_known"]) == (32 * GIB, False)
    assert any("lower bound" in reason for reason in request["reasons"])
    for array in (21, 22):
        request = run("report", array, "--json").json["next_request"]
        assert request["edits"] == []
        assert "time_limit_seconds" not in request
        assert any("nothing is lowered" in reason for reason in request["reasons"])


def test_a_name_leaves_out_a_cured_kill_another_size_and_other_users(run):
    report = run("report", "--name=solve", "--json", user=ALICE).json
    assert (report["jobs"], report["next_request"]["memory_bytes_per_node"]) == (4, 6 * GIB)
    reasons = " ".join(report["next_request"]["reasons"])
    assert "fixed what stopped 30" in reasons
    assert "1 run of another size" in reasons


def test_one_caller_cannot_take_every_turn(monkeypatch):
    monkeypatch.setattr("jobmeter.cluster.answers.many_jobs._WAITING_SECONDS", 0)
    turns, alice = Turns(), Viewer(user="alice")
    with turns.taken_by(alice), turns.taken_by(alice):
        with pytest.raises(Refusal, match="busy"), turns.taken_by(alice):
            pass
        with turns.taken_by(Viewer(user="bob")):
            pass


def test_tasks_that_wait_keep_the_request():
    def queued(shown, count, state="pending"):
        return QueuedJob(shown, shown, "alice", "", "", ("q",), state, 0, tasks=count)

    waiting = WaitingTasks()
    assert waiting.of("5", "alice") is None
    shapes = {"5_[3-9]": 7, "6[].server": 2, "7.30": 1, "8": 1}
    waiting.take([queued("5_2", 1, "running"), *map(queued, shapes, shapes.values())])
    assert [waiting.of(each, "alice") for each in ("5", "6[]", "7", "8")] == [7, 2, 1, 0]
    told = {"kinds": {"finished": 2}, "waiting": 7, "end_time_seconds": 0, "time": T0}
    assert ReportedSiblings(told, is_array=True).doubt().startswith("With 7 tasks yet to end")
