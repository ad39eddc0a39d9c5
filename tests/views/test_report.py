"""Reports on the simulated day, from a real Prometheus."""

from contextlib import contextmanager
from datetime import datetime, timezone

import pytest
from pytest import approx

from tests.support.prometheus_server import run_prometheus
from tests.support.simulation.agent import GIB, SimulatedAgent
from tests.support.simulation.day import HOSTILE_NAME, HOUR, SPIKE, Day, plan_day
from tests.support.simulation.history import RECEIVER_FLAGS
from tests.support.simulation.remote_write import Recorder, write

CASES = plan_day(0).cases


def codes(run):
    return {finding["code"] for finding in run["findings"]}


def moment(day, seconds):
    return datetime.fromtimestamp(day.start + seconds, timezone.utc).isoformat()


@pytest.mark.parametrize("jobid", CASES)
def test_a_report_names_its_case_and_no_other(report, jobid):
    assert codes(report.json(jobid)["runs"][-1]) == CASES[jobid]


def test_healthy_jobs_have_true_figures_and_no_findings(report, day):
    scripts = {script.jobid: script for _, script in day.all_scripts()}
    for jobid in day.healthy:
        (run,), script = report.json(jobid)["runs"], scripts[jobid]
        assert run["findings"] == [], jobid
        assert run["cpu_efficiency"] == approx(
            script.cores / script.facts.allocation.cpus, rel=1e-3
        )
        assert run["elapsed_seconds"] == approx(script.seconds, abs=0.01)
    assert len(day.healthy) > 250


def test_a_job_shorter_than_a_scrape_is_counted_in_full(report, day):
    short = [script for _, script in day.all_scripts() if script.facts.account == "bursts"]
    for script in short[:20]:
        (run,) = report.json(script.jobid)["runs"]
        assert run["cpu_seconds"] == approx(script.cores * script.seconds, rel=1e-3)
        assert run["findings"] == []
    assert "too short to judge" in report.prose(short[0].jobid)


def test_a_spike_between_scrapes_has_its_size_and_time(report, day):
    (run,) = report.json(101)["runs"]
    (node,) = run["nodes"]
    kill = node["first_kill"]
    assert (run["state"], run["exit_code"]) == ("out of memory", 137)
    assert node["memory_peak_bytes"] == 16 * GIB
    assert 3 * GIB <= kill["memory_before_bytes"] <= 3.5 * GIB
    assert kill["earliest_time_seconds"] <= day.start + SPIKE <= kill["latest_time_seconds"]
    assert kill["latest_time_seconds"] - kill["earliest_time_seconds"] <= 60


@pytest.mark.parametrize(
    ("jobid", "words"),
    [
        (101, "Killed by a memory spike to 16.0 GiB at 02:20:35"),
        (101, "Memory: the need is unknown"),
        (102, "One core busy of 32"),
        (103, "GPU 1 on node03 showed no activity in any sample during 2h"),
        (104, "Stalled on memory for 40% of its time"),
        (105, "Stalled on IO for 60% of its time"),
        (106, "Usage reached 64.0 GiB on node06, but the job itself held at most 3.0 GiB"),
        (109, "Time: the need is unknown"),
        (202, "3 of 4 nodes sat idle node05, node06 and node07"),
        (205, "its start is not known"),
        (205, "7h 36m of CPU time"),
    ],
)
def test_findings_are_in_plain_words(report, jobid, words):
    assert words in report.prose(jobid)


@pytest.mark.parametrize(
    ("jobid", "lines"),
    [
        # Series do not tell how GPUs, nodes and chunks were asked for, so those get no line.
        (103, ["#SBATCH --mem=12G", "#SBATCH --time=02:30:00"]),
        (106, ["#SBATCH --mem=3712M", "#SBATCH --time=02:30:00"]),
        (109, ["#SBATCH --time=04:00:00"]),
        (118, ["#SBATCH --mem=32G"]),
        (202, ["#SBATCH --time=02:30:00"]),
        ("5123[4]", ["#PBS -l walltime=02:30:00"]),
        ("77.3", ["#$ -l h_rt=02:30:00"]),
    ],
)
def test_the_next_request_is_in_the_schedulers_syntax(report, jobid, lines):
    request = report.json(jobid)["next_request"]
    assert request["directives"] == lines
    assert request["memory_need_known"] == (jobid not in (109, 118))  # which were cut short


@pytest.mark.parametrize(
    ("jobid", "before", "after"),
    [
        (103, "#SBATCH -c 8 --gres=gpu:2 --mem=16G", "#SBATCH -c 8 --gres=gpu:1 --mem=12G"),
        (
            5124,
            "#PBS -l select=1:ncpus=8:mpiprocs=8:mem=16gb",
            "#PBS -l select=1:ncpus=8:mpiprocs=8:mem=12gb",
        ),
    ],
)
def test_a_script_tells_what_the_series_do_not(report, tmp_path, jobid, before, after):
    (script := tmp_path / "job").write_text(f"#!/bin/sh\n{before}\n./work\n")
    assert after in report.script(jobid, script).splitlines()


def test_a_requeue_keeps_its_runs_apart(report):
    first, second = report.json(201)["runs"]
    assert (first["run"], codes(first), first["nodes"][0]["node"]) == ("1", {"oom_spike"}, "node02")
    assert (second["run"], second["oom_kills"], second["elapsed_seconds"]) == ("2", 0, HOUR)
    assert first["cpu_seconds"] == approx(7.6 * 1800)
    assert "Run 1: Killed by a memory spike" in report.prose(201)


def test_idle_nodes_count_against_a_job(report):
    (run,) = report.json(202)["runs"]
    assert [node["cpu_efficiency"] for node in run["nodes"]] == approx([0.95, 0, 0, 0])
    assert (run["cpus"], run["cpu_efficiency"]) == (128, approx(0.95 / 4))


def test_gpus_are_judged_one_by_one(report):
    (run,) = report.json(103)["runs"]
    uses = [gpu["utilization"] for gpu in run["nodes"][0]["gpus"]]
    assert uses == approx([0.9 * 0.97, 0], abs=0.01)


def test_a_gpus_bursts_between_scrapes_count(report):
    (run,) = report.json(122)["runs"]
    (gpu,) = run["nodes"][0]["gpus"]
    assert (gpu["utilization"], gpu["memory_bytes"]) == (approx(0.8 * 2 / 3, abs=0.01), 30 * GIB)


def test_a_running_job_is_reported_up_to_its_last_scrape(report, day):
    (run,) = report.json(204, f"--at={moment(day, 23 * HOUR)}")["runs"]
    assert (run["state"], run["findings"]) == ("running", [])
    assert run["elapsed_seconds"] == approx(HOUR, abs=60)
    assert run["cpu_efficiency"] == approx(3.5 / 4, rel=1e-3)


def test_a_hostile_name_is_spelled_out_in_text_and_kept_in_json(report):
    text = report.text(119)
    assert all(line.isprintable() and len(line) <= 80 for line in text.split("\n"))
    assert r"\x1b[2J" in text
    assert report.json(119)["name"] == HOSTILE_NAME


@pytest.mark.parametrize(
    ("typed", "raw"),
    [
        (" 102\r\n", "102"),
        ("102.batch", "102"),
        ("5123[4].server", "5123[4]"),
        ("77.3", "77.3"),
        ("36_2", "37"),  # although job 38 claims to be that task
        ("36_3", "36"),
        ("40+1", "41"),
    ],
)
def test_an_id_is_taken_as_people_type_it(report, typed, raw):
    assert report.json(typed)["jobid"] == raw


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("999999", "no job 999999 at http://127.0.0.1:"),
        ("77", "77 is an array; name one of its tasks: 77.3"),
        ("5123[].server", "name one of its tasks: 5123[4]"),
        ("36_9", "give its raw id (perhaps 39)"),  # which is only another user's claim
        ("302_1", "has been reused since; add --at=TIME"),
        ("303", "alpha and beta each had a job 303; choose one with --cluster"),
        ("", "is not a job id"),
        ("1\x1b[2J", "is not a job id"),
        ("10.*", "no job 10.*"),
        ('1"} or up{job="\\', "no job 1"),
    ],
)
def test_an_id_that_names_no_single_job_gives_one_line(report, typed, message):
    assert message in report.error(typed)


def test_a_reused_id_is_two_jobs(report):
    newer = report.json(301)
    (run,) = newer["runs"]
    assert (newer["user"], run["cpus"], run["oom_kills"]) == ("carol", 4, 0)
    assert run["cpu_seconds"] == approx(3.8 * 1800)
    (note,) = newer["notes"]
    older = report.json(301, note.split()[-1].rstrip("."))
    (run,) = older["runs"]
    assert (older["user"], run["cpus"], run["oom_kills"], older["notes"]) == ("bob", 16, 2, [])


def test_slurm_is_asked_about_the_chosen_cluster(report, tmp_path):
    answer = 'case "$*" in *--clusters=beta*) echo "990_1|303";; *) echo "990_1|304";; esac'
    (tmp_path / "sacct").write_text(f"#!/bin/sh\n{answer}\n")
    assert "990_1 had the raw id 303" in report.error("990_1", "--cluster=beta")


def test_a_cluster_is_chosen_by_name(report):
    assert report.json(303, "--cluster=alpha")["user"] == "alice"
    assert report.json(303, "--cluster=beta")["user"] == "bob"
    assert "no job 303 of cluster gamma" in report.error(303, "--cluster=gamma")


def test_the_search_goes_back_only_so_far(report):
    assert "no job 101" in report.error(101, "--lookback=30d")


@contextmanager
def scraped(day, **clusters):
    """Flags for a Prometheus that has scraped each cluster's `node01`, with its one script."""
    with run_prometheus(flags=RECEIVER_FLAGS) as prometheus:
        for cluster, script in clusters.items():
            node, recorder = SimulatedAgent("node01", [script]), Recorder()
            for now in range(day.start, day.start + 700, 15):
                node.advance(now)
                recorder.scrape(now, node.metrics())
            write(prometheus, recorder.scraped(instance="node01", cluster=cluster))
        yield f"--prometheus={prometheus.address}", "--at=2023-11-15"


def test_a_scrape_on_the_way_up_does_not_hide_a_spike(command):
    day = Day(1_700_000_000)
    climb = {"memory": lambda age: GIB * min(16, max(2, 2 + (age - 580) / 1.5)), "killed_at": 601}
    day.add("1", "node01", 0, 601, **climb)
    with scraped(day, alpha=day.scripts["node01"][0]) as flags:
        prose = command.prose(1, *flags)
    assert "Memory rose from 2.0 GiB to 16.0 GiB between 22:22:50 and 22:23:21" in prose


def test_clusters_that_share_an_id_and_a_nodes_name_stay_apart(command):
    day = Day(1_700_000_000)
    day.add("1", "node01", 0, 600, cpus=2)
    day.add("1", "node01", 0, 600, cpus=16, user="bob", spike_at=300)
    alpha, beta = day.scripts["node01"]
    with scraped(day, alpha=alpha, beta=beta) as flags:
        reports = [command.json(1, *flags, f"--cluster={name}") for name in ("alpha", "beta")]
    found = [(r["user"], r["runs"][0]["cpus"], r["runs"][0]["oom_kills"]) for r in reports]
    assert found == [("alice", 2, 0), ("bob", 16, 1)]
