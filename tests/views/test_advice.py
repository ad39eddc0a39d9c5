"""The advice's rules, on runs whose every figure is given."""

import json
import math
import random
import re

import pytest

from jobmeter.base.errors import UserError
from jobmeter.model.request import QueueLimits
from jobmeter.views import client_settings
from jobmeter.views.node_usage import from_json
from jobmeter.views.report.advice import advise
from jobmeter.views.report.as_json import as_json
from jobmeter.views.report.as_text import as_text
from jobmeter.views.report.findings import examine
from jobmeter.views.report.from_history import job_of
from jobmeter.views.report.job import ReportedJob, Run
from jobmeter.views.report.report_settings import ReportSettings
from jobmeter.views.report.steps import narrowed

MIB, GIB, HOUR, T0 = 2**20, 2**30, 3600, 1_798_000_000
BOUNDS = (0.1, 0.35, 0.65, 0.9, 1.1, math.inf)
DEFAULTS = ReportSettings()


def record(phases=((HOUR, 16),), cpus=16, need=GIB, memory=16 * GIB, sees=("histogram",), **more):
    """Of a node that kept so many cores busy for so many seconds, in turn."""
    length = sum(seconds for seconds, _ in phases)
    made = {
        **{"jobid": "7", "scheduler": "slurm", "running": 0, "cpus": cpus, "tasks": 1},
        **{"start_time_seconds": T0, "end_time_seconds": T0 + length, "oom_kills_total": 0},
        **{"memory_requested_bytes": memory, "memory_limit_bytes": memory},
        **{"memory_needed_peak_bytes": need, "memory_peak_bytes": need},
        "cpu_usage_seconds_total": sum(seconds * cores for seconds, cores in phases),
    }
    if "histogram" in sees:
        made["cpu_busy_ratio_bucket"] = [
            {
                "le": "+Inf" if bound == math.inf else str(bound),
                "value": sum(10 * seconds for seconds, cores in phases if cores <= bound * cpus),
            }
            for bound in BOUNDS
        ]
    if "timeline" in sees:
        levels = [cores for seconds, cores in phases for _ in range(seconds // 360)]
        curve = {"mean": levels, "max": levels}
        made["timeline"] = {"start_time_seconds": T0, "step_seconds": 360, "cpu_cores": curve}
    return made | more


def run(*records, state="completed", limit=48 * HOUR, **told):
    names = [f"n{number}" for number in range(len(records))]
    length = records[0]["end_time_seconds"] - T0
    verdict = {"scheduler": "slurm", "jobid": "7", "display_id": "7", "state": state}
    verdict |= {"start_time": T0, "end_time": T0 + length, "run_seconds": length}
    nodes = zip(names, records, strict=True)
    return {
        "verdict": verdict | {"time_limit": limit, "nodes": names} | told,
        "nodes": [{"node": name, "figures": {}, "records": [each]} for name, each in nodes],
    }


def job(*runs, **limits):
    made = job_of({"cluster": "main", "time": T0 + 99 * HOUR, "runs": runs})
    made.limits = QueueLimits(**limits)
    return made


def from_node(**figures):
    return ReportedJob([Run([from_json(record(**figures), "n0", T0)])])


def advice(*runs, **limits):
    return advise([job(*runs, **limits)], DEFAULTS)


def codes(reported):
    return {finding.code for finding in examine(reported.runs[-1])}


def prose(reported, settings=DEFAULTS):
    return " ".join(as_text(reported, settings).split())


@pytest.mark.parametrize("sees", [(), ("histogram",), ("histogram", "timeline")])
def test_a_job_with_fewer_cores_still_ends_in_time(sees):
    chance, cuts = random.Random(1), 0
    for _ in range(300):
        cpus = chance.choice([4, 16, 64, 128])
        levels = [1, 1, 2, 3, cpus // 4, cpus // 2, cpus]
        phases = [(360 * chance.randint(1, 30), chance.choice(levels)) for _ in range(3)]
        limit = sum(seconds for seconds, _ in phases) * chance.choice([1.1, 1.5, 20])
        advised = advice(run(record(phases, cpus, sees=sees), limit=limit))
        slowed = sum(seconds * max(1, cores / advised.cpus) for seconds, cores in phases)
        assert slowed <= (advised.seconds or limit), (phases, advised)
        cuts += advised.cpus < cpus
    assert cuts > 60


@pytest.mark.parametrize("sees", [("histogram",), ("histogram", "timeline")])
def test_cores_come_from_the_busy_phase(sees):
    advised = advice(run(record([(5 * HOUR, 10), (5 * HOUR, 1)], sees=sees)))
    assert advised.cpus == 10
    assert 12 * HOUR <= advised.seconds <= 12.5 * HOUR


@pytest.mark.parametrize(("cpus", "busy"), [(4, 1), (128, 1), (64, 7), (16, 4)])
def test_a_steady_job_is_cut_to_its_need(cpus, busy):
    advised = advice(run(record([(HOUR, busy)], cpus, sees=("histogram", "timeline"))))
    assert (advised.cpus, advised.seconds, advised.memory) == (busy, 75 * 60, 1280 * MIB)
    assert advised.condition == ""
    assert not any("ntasks" in edit.line or "nodes" in edit.line for edit in advised.edits)


def test_cores_are_kept_where_the_time_for_their_cut_cannot_be_set():
    reported = job(run(record([(HOUR, 1)] * 19 + [(HOUR, 16)]), limit=21 * HOUR), seconds=math.inf)
    script = "#!/bin/sh\n#SBATCH -c 16 --mem=16G -t 21:00:00\n./solve {}\n"
    for words in ("", "--until=$SLURM_JOB_END_TIME"):
        advised = advise([reported], DEFAULTS, script.format(words))
        assert (19 + 16 / advised.cpus) * HOUR <= (advised.seconds or 21 * HOUR)
    assert advise([reported], DEFAULTS, script.format("")).cpus == 2


def test_threads_that_wait_may_be_fewer_on_fewer_cores():
    pool = record([(HOUR, 4)], sees=("timeline",), threads_peak=17)
    assert advice(run(pool)).seconds >= 4 * HOUR


def test_with_smt_a_busy_thread_has_a_core():
    full = job(run(record([(HOUR, 0.99)], 2, cores=1)))
    assert not codes(full) & {"one_core", "cpu_unused"}
    assert re.search(r"CPU 99% .* on 1 core with 2 CPUs", prose(full))
    assert advice(run(record([(HOUR, 4)], 64, cores=32))).cpus == 8


def test_too_many_tasks_are_a_finding_and_no_edit():
    reported = job(run(record([(HOUR, 1)], tasks=16)))
    assert "tasks_idle" in codes(reported)
    assert advise([reported], DEFAULTS).cpus == 16


@pytest.mark.parametrize(
    "state", ["cancelled", "failed", "node_fail", "preempted", "running", "suspended"]
)
def test_a_run_that_did_not_finish_lowers_nothing(state):
    advised = advice(run(record([(HOUR, 1)]), state=state))
    assert (advised.edits, advised.memory_need_known) == ([], False)
    assert "nothing is lowered" in advised.reasons[-1]


def test_a_run_that_was_stopped_raises_only_what_it_lacked():
    timed_out = advice(run(record([(HOUR, 1)]), state="timeout", limit=HOUR))
    assert [edit.line for edit in timed_out.edits] == ["#SBATCH --time=02:00:00"]
    killed = record([(HOUR, 1)], need=16 * GIB, oom_kills_total=1)
    assert [e.line for e in advice(run(killed, state="out_of_memory")).edits] == [
        "#SBATCH --mem=32G"
    ]


def test_a_guess_stays_within_what_the_queue_grants():
    killed = run(record(need=16 * GIB, oom_kills_total=1), state="out_of_memory")
    assert advice(killed, node_memory=20 * GIB).memory == 20 * GIB
    assert advice(killed, node_memory=16 * GIB).edits == []
    assert "may not allow" in advice(killed).reasons[0]
    timed_out = run(record(), state="timeout", limit=HOUR)
    assert advice(timed_out, seconds=1.5 * HOUR).seconds == 1.5 * HOUR
    assert advice(timed_out, seconds=HOUR).edits == []


def test_a_request_that_fitted_is_raised_only_where_that_is_known_to_be_granted():
    tight = run(record(need=14 * GIB), limit=1.1 * HOUR)
    assert advice(tight).edits == []
    roomy = advice(tight, seconds=math.inf, node_memory=64 * GIB)
    assert (roomy.memory, roomy.seconds) == (17 * GIB, 75 * 60)


def test_every_run_of_a_requeued_job_counts():
    first = run(record([(3 * HOUR, 16)], need=8 * GIB), state="preempted", run=1)
    advised = advice(first, run(record(), run=2))
    assert (advised.memory, advised.seconds) == (10 * GIB, 5 * HOUR)


def test_several_jobs_get_the_greatest_need():
    jobs = [job(run(record([(hours * HOUR, 16)], need=(5 - hours) * GIB))) for hours in (2, 1, 3)]
    advised = advise(jobs, DEFAULTS)
    assert (advised.memory, advised.seconds) == (5 * GIB, 4 * HOUR)


def test_a_whole_nodes_spare_memory_is_no_waste():
    reported = job(run(record(whole_node=1)))
    assert "memory_unused" in codes(job(run(record())))
    assert "memory_unused" not in codes(reported)
    assert not any("mem" in edit.line for edit in advise([reported], DEFAULTS).edits)


def test_a_peak_that_nobody_saw_is_not_cut_away():
    gap = {"cause": "agent_away", "from_time_seconds": T0 + 9, "in_totals": True}
    cached = record(memory_peak_bytes=16 * GIB, unobserved=[gap])
    assert advice(run(cached)).memory is None
    assert advice(run(cached | {"memory_peak_bytes": 5 * GIB})).memory == 6 * GIB


def gpus(*busy):
    measured = {"measured_seconds_total": HOUR, "memory_peak_bytes": 0}
    return [{"gpu": str(n), "busy_seconds_total": s, **measured} for n, s in enumerate(busy)]


def test_gpus_are_cut_only_after_the_last_one_in_use():
    request = {"tres-per-node": "gres/gpu:4", "NumTasks": "1"}
    assert advice(run(record(gpus=gpus(HOUR, 0, 0, 0)), request=request)).gpus == 1
    assert advice(run(record(gpus=gpus(0, 0, 0, HOUR)), request=request)).gpus == 4


STEPS = [
    {"step": "batch", "cpu_usage_seconds_total": 2, "memory_peak_bytes": 8 * MIB},
    {
        **{"step": "1", "start_time_seconds": T0 + 60, "end_time_seconds": T0 + 660},
        **{"cpu_usage_seconds_total": 1200, "oom_kills_total": 1},
        **{"memory_peak_bytes": GIB, "memory_limit_bytes": GIB},
    },
]


@pytest.mark.parametrize("peak", [GIB, 16 * GIB], ids=["alone", "beside-page-cache"])
def test_a_steps_own_limit_is_named(peak):
    reported = job(run(record(oom_kills_total=1, memory_peak_bytes=peak, steps=STEPS)))
    assert "Step 1 was killed by its own memory limit" in prose(reported)
    assert "Give step 1 more than its 1.0 GiB" in prose(reported)
    assert advise([reported], DEFAULTS).edits == []


def test_a_step_has_a_row_and_a_report():
    reported = job(run(record(steps=STEPS), record(steps=STEPS[1:])))
    assert re.search(r"Steps .* batch .* 1 10m 2 40m 4.0 1.0 GiB 1.0 GiB 2", prose(reported))
    assert "at most, summed over 2 nodes" in prose(reported)
    step = json.loads(as_json(narrowed(reported, "7.1"), DEFAULTS))
    assert (step["step"], step["next_request"]["directives"]) == ("1", [])
    assert (step["runs"][0]["elapsed_seconds"], step["runs"][0]["cpu_seconds"]) == (600, 2400)
    with pytest.raises(UserError, match=r"no step 7\.2 was measured; measured steps: batch and 1"):
        narrowed(reported, "7.2")


@pytest.mark.parametrize(
    ("figures", "state", "is_cut"),
    [
        ({"exit_code": 0, "time_limit_seconds": 100 * HOUR}, "ended", True),
        ({"exit_code": 0, "time_limit_seconds": HOUR - 20}, "out of time", False),
        ({"exit_code": 0, "time_limit_seconds": 120}, "ended", True),
        ({"exit_code": 143}, "ended", False),
        ({"exit_code": 3}, "failed", False),
    ],
)
def test_a_slurm_node_claims_no_more_than_it_knows(figures, state, is_cut):
    reported = from_node(**figures)
    advised = advise([reported], DEFAULTS)
    assert (reported.runs[0].state, advised.memory == 1280 * MIB) == (state, is_cut)
    assert ("Next time, if this run finished its work" in prose(reported)) == is_cut
    assert "time_unused" not in codes(reported)
    assert (advised.seconds or HOUR) >= HOUR


@pytest.mark.parametrize(
    ("need", "seconds", "words"),
    [
        (GIB, HOUR, "at most 1.0 GiB. Adding 20% gives 1.2 GiB, which is rounded up to 1280 MiB."),
        (70 * MIB, HOUR, "gives 84.0 MiB, but jobmeter never advises less than 128 MiB."),
        (GIB, 4000, "took 1h 6m 40s. Adding 20% gives 1h 20m."),
        (GIB, 100, "took 1m 40s. Adding 20% gives 2m, but jobmeter never advises less than 5m."),
    ],
)
def test_a_reason_shows_its_arithmetic(need, seconds, words):
    assert words in prose(job(run(record([(seconds, 16)], need=need))))


@pytest.mark.parametrize(("source", "is_sampled"), [("cgroup", False), ("processes", True)])
def test_a_sampled_peak_is_called_no_bound(tmp_path, source, is_sampled):
    text = prose(job(run(record(source=source))), site(tmp_path, ""))
    assert ("needed at most" in text) != is_sampled
    assert ("if no spike of memory fell between two samples" in text) == is_sampled


@pytest.mark.parametrize("headroom", ["5%", "20%"])
def test_a_rise_after_the_last_sample_is_covered_with_any_headroom(tmp_path, headroom):
    seen = record(need=1330 * MIB, memory_peak_bytes=1520 * MIB, memory_cache_bytes=20 * MIB)
    advised = advise([job(run(seen))], site(tmp_path, f"headroom: {headroom}"))
    assert advised.memory >= 1500 * MIB * (1 + float(headroom[:-1]) / 100)


def site(tmp_path, text):
    (tmp_path / "client.yml").write_text(text)
    return client_settings.read(tmp_path / "client.yml").report


@pytest.mark.parametrize("text", ["50%", "50 %", "0.5", ".5", "'+50%'"])
def test_the_site_sets_the_headroom(tmp_path, text):
    advised = advise([job(run(record()))], site(tmp_path, f"headroom: {text}\r\n"))
    assert (advised.memory, advised.seconds) == (1536 * MIB, 90 * 60)


@pytest.mark.parametrize("text", ["1.2", "20", "-5%", "much"])
def test_a_headroom_that_could_mean_two_things_is_refused(tmp_path, text):
    with pytest.raises(UserError, match="headroom must be a percentage"):
        site(tmp_path, f"headroom: {text}")


def test_the_site_can_turn_the_advice_off(tmp_path):
    text = prose(job(run(record())), site(tmp_path, "advice: Off"))
    assert "Used 6% of its memory" in text
    assert "Next time" not in text
    assert "#SBATCH" not in text
