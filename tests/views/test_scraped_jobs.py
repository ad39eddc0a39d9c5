"""Reports from a real Prometheus whose scrapes are doubled, relabelled, reset or missing."""

import itertools
import math
import re

import pytest
from pytest import approx

from jobmeter.model.request import QueueLimits
from jobmeter.views.client import Client
from jobmeter.views.report.from_prometheus import PrometheusSource
from jobmeter.views.report.promql import PrometheusApi
from jobmeter.web.client_config import ClientConfig
from tests.support.prometheus_server import run_prometheus
from tests.support.scraped_jobs import AT, GIB, HOUR, START, job_page, scrapes, watched
from tests.support.simulation.history import RECEIVER_FLAGS
from tests.support.simulation.remote_write import write

END, LINGERED = 2 * HOUR, 2 * HOUR + 120
CPU = "cpu_usage_seconds_total"
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def server():
    with run_prometheus(flags=RECEIVER_FLAGS) as running:
        yield running


class Site:
    """One job, on a cluster of its own."""

    def __init__(self, server, command):
        self.server, self.command = server, command
        self.jobid = str(next(_numbers))
        self.target = {"job": "agents", "cluster": f"c{self.jobid}"}
        self.flags = (self.jobid, AT, f"--cluster=c{self.jobid}")

    def page(self, *arguments, **figures):
        return job_page(self.jobid, *arguments, **figures)

    def scrape(self, instance, page=None, since=7, until=LINGERED, **labels):
        recorded = scrapes(page or self.page(), since, until)
        write(self.server, recorded.scraped(instance=instance, **self.target | labels))

    def serve(self, since, until, **series):
        """Cluster mode's series, each with its labels and its value."""
        page = {f"hpc_{name}{{{labels}}}".encode(): v for name, (labels, v) in series.items()}
        self.scrape("head:9341", lambda _: page, since, until, job="cluster")

    def judge(self, end, outcome, run_seconds=None, limit=None, run=1):
        key = f'jobid="{self.jobid}"' + f',run="{run}"' * bool(run)
        info = f'jobid="{self.jobid}",run="1",display_id="{self.jobid}",user="ann",queue="batch"'
        self.serve(10, end + 300, queue_job_info=(info, 1))
        ends = {"queue_job_run_seconds": run_seconds, "queue_job_time_limit_seconds": limit}
        told = {name: (key, value) for name, value in ends.items() if value}
        if outcome:
            told["queue_job_outcome"] = (f'{key},outcome="{outcome}"', 1)
            self.serve(end + 20, end + 300, **told)

    def down(self, instance):
        self.scrape(instance, lambda _: {b"up": 0}, -600, END + 600)

    def report(self):
        return self.command.json(*self.flags, f"--prometheus={self.server.address}")

    def run(self):
        return self.report()["runs"][-1]

    def load(self, at=START + 12 * HOUR, with_plots=False):
        client = Client(self.server.address, ClientConfig(), 60)
        api = PrometheusApi(client, self.target["cluster"])
        return PrometheusSource(api, at, 400 * 24 * HOUR, with_plots).load(self.jobid)

    def usage(self):
        (usage,) = self.load().runs[-1].usages
        return usage


@pytest.fixture
def site(server, command):
    return Site(server, command)


def restarting(rate, *resets, keeps=0):
    """A counter that begins again at those ages, each just after a scrape."""
    return lambda age: rate * (age - max((0, *(at - keeps for at in resets if at < age))))


def assert_whole(site, name="n1"):
    report = site.report()
    (run,) = report["runs"]
    assert [node["node"] for node in run["nodes"]] == [name]
    assert (run["state"], run["elapsed_seconds"], report["notes"]) == ("ended", END, [])
    assert run["cpu_seconds"] == approx(4 * END, rel=1e-3)
    assert report["next_request"]["memory_bytes_per_node"] < 4 * GIB


def assert_nothing_is_lowered(report):
    request = report["next_request"]
    assert request["directives"] == []
    assert not [f for f in report["runs"][-1]["findings"] if f["severity"] == "waste"]


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({"instance": "n1", "replica": "a"}, {"instance": "n1", "replica": "b"}, None),
        ({"instance": "n1", "rack": "a"}, {"instance": "n1"}, None),
        ({"instance": "n1:9307", "job": "pbs"}, {"instance": "n1"}, None),
        ({"instance": "n1.site.org:9307"}, {"instance": "n1"}, None),
        ({"instance": "192.0.2.1:9307"}, {"instance": "elsewhere"}, "n1"),
    ],
)
@pytest.mark.parametrize("change", [None, HOUR], ids=["at once", "in turn"])
@pytest.mark.parametrize("resets", [(), (1807, 5407)], ids=["steady", "reset"])
def test_two_targets_of_a_node_are_one_node(site, first, second, named, change, resets):
    page = site.page(node=named, **{CPU: restarting(4, *resets)})
    site.scrape(page=page, until=change or LINGERED, **first)
    site.scrape(page=page, since=7 + (change or 0), **second)
    assert_whole(site)


def test_a_node_is_followed_from_its_address_to_its_name(site):
    site.scrape("192.0.2.1:9307", until=HOUR)
    site.scrape("n1", since=HOUR + 7)
    assert_whole(site)


def test_nodes_that_are_all_renamed_at_once_are_not_doubled(site):
    for number in (1, 2):
        site.scrape(f"192.0.2.{number}:9307", until=HOUR)
        site.scrape(f"n{number}", since=HOUR + 7)
    run = site.run()
    assert ([node["node"] for node in run["nodes"]], run["cpu_seconds"]) == (["n1", "n2"], 8 * END)


def test_two_agents_behind_one_host_stay_two_nodes(site):
    site.scrape("gateway:1")
    site.scrape("gateway:2")
    assert site.run()["cpus"] == 8


def test_a_replica_that_stops_loses_nothing(site):
    page = site.page(**{CPU: restarting(4, 1807, 5407)})
    site.scrape("n1", page, until=4000, replica="a")
    site.scrape("n1", page, since=3007, replica="b")
    assert_whole(site)


def test_a_reset_between_two_targets_is_seen(site):
    page = site.page(**{CPU: restarting(4, 1777)})
    site.scrape("n1:9307", page, until=1800)
    site.scrape("n1", page, since=1807)
    assert_whole(site)


def test_a_reset_while_the_agent_is_away_is_seen(site):
    page = site.page(**{CPU: lambda age: 4 * (age if age < 1000 else age - 2000)})
    site.scrape("n1", page, since=10, until=1000)
    site.scrape("n1", page, since=2010)
    assert site.run()["cpu_seconds"] == 4 * 970 + 4 * (END - 2000)


def test_every_counter_outlives_a_reset(site):
    gpu = 'gpu="0",uuid="GPU-0"'
    page = site.page(
        oom_kills_total=lambda age: int(600 < age < HOUR or age > 5000),
        pressure_stall_seconds_total={'resource="io",kind="full"': restarting(0.5, 3607)},
        cpu_busy_ratio_bucket={'le="0.1"': restarting(1, 3607), 'le="+Inf"': restarting(10, 3607)},
        gpu_info={gpu: 1},
        gpu_busy_seconds_total={gpu: lambda age: min(age, 3000) * (age <= 3607)},
        gpu_measured_seconds_total={gpu: restarting(1, 3607)},
    )
    site.scrape("n1", page)
    usage = site.usage()
    assert (usage.oom_kills, usage.stalled("io", "full")) == (2, 0.5)
    assert usage.busy_buckets == {0.1: END, math.inf: 10 * END}
    assert (usage.gpus[0].busy_seconds, usage.gpus[0].measured_seconds) == (3000, END)


def test_what_a_counter_keeps_in_a_fall_is_not_counted_twice(site):
    site.scrape("n1", site.page(**{CPU: restarting(4, 5407, keeps=5000)}))
    report = site.report()
    assert 4 * (END - 30) <= report["runs"][0]["cpu_seconds"] <= 4 * END
    assert "The total is a lower bound" in report["notes"][0]
    assert_nothing_is_lowered(report)


def test_an_end_between_two_steps_is_not_the_jobs(site):
    site.scrape("n1", site.page(600), until=700)
    site.scrape("n1", since=907, until=HOUR)
    run = site.run()
    assert (run["state"], run["elapsed_seconds"]) == ("lost", approx(3577, abs=1))


@pytest.mark.parametrize("nodes", [["n1"], ["n1", "n2"]])
def test_series_that_stop_early_lower_nothing(site, nodes):
    for node in nodes:
        site.scrape(node, until=1000 if node == "n1" else LINGERED)
    report = site.report()
    first = report["runs"][0]["nodes"][0]
    assert (first["elapsed_seconds"], first["cpu_efficiency"]) == (approx(997), approx(1))
    assert "lost" in [finding["code"] for finding in report["runs"][0]["findings"]]
    assert_nothing_is_lowered(report)


@pytest.mark.parametrize(
    ("count", "is_down", "words"),
    [
        (3, False, "The figures cover only 2 of its 3 nodes"),
        (3, True, "There is no record from n3"),
        (None, True, "Prometheus could not scrape n3 during the run"),
    ],
)
def test_a_node_that_was_never_scraped_is_missed(site, count, is_down, words):
    for node in ("n1", "n2"):
        site.scrape(node, site.page(nodes=count))
    if is_down:
        site.down("n3:9307")
    report = site.report()
    assert words in report["notes"][0]
    assert_nothing_is_lowered(report)


@pytest.mark.parametrize("told_by", ["the job", "cluster mode", "a replica"])
def test_a_node_that_cannot_have_had_the_job_is_not_missed(site, told_by):
    site.scrape("n1", site.page(nodes=1 if told_by == "the job" else None))
    site.down("n3")
    if told_by == "cluster mode":
        site.serve(-600, END, node_allocated_cpus=('node="n3"', 0))
    if told_by == "a replica":
        site.scrape("n3", lambda _: {b"up": 1}, replica="b")
    assert_whole(site)


@pytest.mark.parametrize("doubt", [{"warnings": ["store 2 is\x1b down"]}, {"isPartial": True}])
def test_a_partial_answer_is_not_taken_for_a_whole_one(site, command, doubt):
    site.scrape("n1")
    with watched(site.server, **doubt) as proxy:
        report = command.json(*site.flags, proxy.flag)
        assert "its answer is incomplete" in command.error("none", proxy.flag)
    (note,) = report["notes"]
    assert "may lack a part of the job" in note and note.isprintable()
    assert_nothing_is_lowered(report)


@pytest.mark.parametrize(
    ("outcome", "limit", "state"),
    [
        ("completed", 20 * HOUR, "completed"),
        ("timeout", END, "out of time"),
        ("cancelled", None, "cancelled"),
    ],
)
def test_the_scheduler_has_the_last_word(site, outcome, limit, state):
    site.scrape("n1", site.page(time_limit_seconds=END if state == "completed" else 12 * HOUR))
    site.judge(END, outcome, END - 2, limit)
    run = site.run()
    assert (run["state"], run["elapsed_seconds"]) == (state, END - 2)
    assert run["time_limit_seconds"] == (limit or 12 * HOUR)


def test_the_scheduler_tells_how_a_job_ended_long_after_its_series(site):
    site.scrape("n1", until=1000)
    site.judge(END, "completed", END)
    report = site.report()
    (run,) = report["runs"]
    assert (run["state"], run["elapsed_seconds"]) == ("completed", END)
    assert run["cpu_efficiency"] == approx(1)
    assert_nothing_is_lowered(report)


def test_a_job_that_the_scheduler_still_lists_is_running(site):
    site.scrape("n1", until=1000)
    site.judge(END, None)
    (run,) = site.load(START + HOUR).runs
    assert (run.state, run.elapsed, run.is_partial) == ("running", HOUR, True)


def test_an_outcome_of_a_run_that_never_began_is_not_that_of_the_one_before(site):
    site.scrape("n1")
    site.judge(END, "cancelled", run=None)
    assert site.run()["state"] == "ended"


def test_a_later_run_that_no_node_saw_is_told_of(site):
    site.scrape("n1")
    site.judge(END, None)
    info = f'jobid="{site.jobid}",run="2",display_id="{site.jobid}",user="ann",queue="batch"'
    site.serve(3 * HOUR, 4 * HOUR, queue_job_info=(info, 1))
    report = site.report()
    assert "went on to run 2" in report["notes"][0]
    assert_nothing_is_lowered(report)


@pytest.mark.parametrize("told_by", ["the gauge", "the scheduler"])
def test_suspended_time_is_found_where_no_counter_has_it(site, told_by):
    figures = {CPU: lambda age: 4 * (age - min(HOUR, max(0, age - 1800)))}
    if told_by == "the gauge":
        figures["suspended"] = lambda age: int(1800 <= age < 5400)
    else:
        site.judge(END, "completed", HOUR)
    site.scrape("n1", site.page(**figures))
    run = site.run()
    found = [run[key] for key in ("elapsed_seconds", "suspended_seconds", "cpu_efficiency")]
    assert found == approx([HOUR, HOUR, 1])


def test_limits_come_from_the_queue_or_else_from_its_nodes(site):
    site.scrape("n1")
    assert site.load().limits == QueueLimits()
    for node, queue, size in (("a", "batch", 64), ("b", "batch", 128), ("c", "big", 512)):
        memory, served = (f'node="{node}"', size * GIB), (f'node="{node}",queue="{queue}"', 1)
        site.serve(11 * HOUR, 12 * HOUR, node_memory_bytes=memory, node_queue_info=served)
    assert site.load().limits == QueueLimits(None, 128 * GIB)
    for hour, seconds in ((12, math.inf), (13, HOUR)):
        own = {"time_limit_seconds": seconds, "node_memory_bytes": 120 * GIB}
        told = {f"queue_{name}": ('queue="batch"', value) for name, value in own.items()}
        site.serve(hour * HOUR - 600, hour * HOUR, **told)
        assert site.load(START + hour * HOUR).limits == QueueLimits(seconds, 120 * GIB)


def test_steps_and_every_plain_figure_arrive(site):
    steps = {
        "step_running": {'step="0"': 0, 'step="batch"': 0},
        f"step_{CPU}": {'step="0"': restarting(3, 3607), 'step="batch"': 1},
        "step_memory_peak_bytes": {'step="0"': lambda age: GIB if age < HOUR else 5},
    }
    site.scrape("n1", site.page(tasks=8, whole_node=1, node_memory_bytes=64 * GIB, **steps))
    usage = site.usage()
    found = {step.labels["step"]: (step.cpu_seconds, step.memory_peak) for step in usage.steps}
    assert found == {"0": (3 * END, GIB), "batch": (1, None)}
    assert [usage.figures[n] for n in ("tasks", "whole_node", "node_memory_bytes")] == [
        8,
        1,
        64 * GIB,
    ]


@pytest.mark.parametrize("suspended", [0, 5000])
def test_the_high_quantile_of_cores_is_of_the_time_that_it_ran(site, suspended):
    def cores(age):
        ran = (age - suspended) / (END - suspended)
        return 0 if ran < 0 else 4 if ran < 0.04 else 3 if ran < 0.2 else 1

    figures = {"cpu_window_max_cores": cores, "suspended_seconds_total": suspended}
    site.scrape("n1", site.page(**figures), until=END + 600)
    figures = site.usage().figures
    assert (figures["cpu_high_cores"], figures["cpu_peak_cores"]) == (3, 4)


def test_the_first_releases_swap_counts_as_needed(site):
    site.scrape("n1", site.page(memory_swap_bytes=lambda age: GIB * (age < HOUR)))
    assert site.usage().memory_needed == 3 * GIB


def test_a_gpu_that_few_scrapes_caught_is_not_measured(site):
    seldom, always = 'gpu="0",uuid="a"', 'gpu="1",uuid="b"'
    use = {
        seldom: lambda age: 0 if age < 600 else None,
        always: lambda age: 0.5 if age < END else None,
    }
    site.scrape("n1", site.page(gpu_info={seldom: 1, always: 1}, gpu_utilization_ratio=use))
    assert [(gpu.name, gpu.utilization) for gpu in site.usage().measured_gpus] == [("1", 0.5)]


def test_a_plot_is_level_through_a_reset_and_a_new_target(site):
    page = site.page(**{CPU: restarting(4, 1807)})
    site.scrape("n1:9307", page, until=HOUR)
    site.scrape("n1", page, since=HOUR + 7)
    (usage,) = site.load(with_plots=True).runs[0].usages
    assert (usage.cpu[0][0], usage.cpu[-1][0]) == (START, START + END)
    assert [cores for _, cores in usage.cpu] == approx([4] * len(usage.cpu))


def test_a_thousand_nodes_take_few_queries(site, command):
    """Its three runs have resets, kills and a node that dies, each of which takes more."""
    for run in range(3):
        kinds = [
            scrapes(
                site.page(
                    600,
                    run=run + 1,
                    start=run * HOUR,
                    oom_kills_total=lambda age, kind=kind: int(age > 100 * kind + 100),
                    **{CPU: restarting(4, 307)},
                ),
                run * HOUR + 7,
                run * HOUR + (720 if kind else 500),
                interval=60,
            )
            for kind in range(4)
        ]
        nodes = range(1000 if run == 2 else 4)
        rows = (kinds[n % 4].scraped(instance=f"n{n}", **site.target) for n in nodes)
        write(site.server, list(itertools.chain.from_iterable(rows)))
    with watched(site.server) as proxy:
        run = command.json(*site.flags, proxy.flag)["runs"][-1]
    assert (len(run["nodes"]), run["oom_kills"]) == (1000, 1000)
    assert run["cpu_efficiency"] == approx(1)
    assert run["nodes"][0]["first_kill"]["latest_time_seconds"] == START + 2 * HOUR + 127
    queries = [parameters["query"] for _, parameters, _ in proxy.requests]
    assert len(queries) < 50
    assert proxy.longest < 8000
    assert not [query for query in queries if "__name__" in query]


def test_only_a_page_fetches_timelines_and_only_those_that_it_plots(site, command):
    for number in range(80):
        needs = {"memory_resident_peak_bytes": (15 if number == 57 else 2) * GIB}
        site.scrape(f"n{number}", site.page(300, **needs), until=400)
    with watched(site.server) as proxy:
        command.text(*site.flags, proxy.flag)
        assert not [path for path, _, _ in proxy.requests if path.endswith("_range")]
        assert "n57, the fullest" in command.text(*site.flags, proxy.flag, "--html")
    ranges = " ".join(
        asked["query"] for path, asked, _ in proxy.requests if path.endswith("_range")
    )
    assert 32 <= len(set(re.findall(r"\bn[0-9]+", ranges))) <= 64


@pytest.mark.parametrize("flag", ["--http.config.file", "--client.config.file"])
def test_a_tenant_is_named_in_every_query(site, command, tmp_path, flag):
    site.scrape("n1")
    (file := tmp_path / "client.yml").write_text(
        "http_headers:\n  X-Scope-OrgID: {values: [hpc]}\n"
    )
    with watched(site.server) as proxy:
        command.text(*site.flags, proxy.flag, f"{flag}={file}")
    assert {headers["X-Scope-OrgID"] for _, _, headers in proxy.requests} == {"hpc"}
