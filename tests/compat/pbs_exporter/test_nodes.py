"""pbs_exporter's node series, against what the real one served."""

import json
import os
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from prometheus_client import generate_latest

from jobmeter.base.health import Health
from jobmeter.cluster.own_series import OwnSeries
from jobmeter.compat.pbs_exporter.nodes import PbsNodeCollector
from tests.support.sites import DATA, PBS, Series
from tests.support.waiting import wait_for

pytest_plugins = ["tests.support.site_fixtures"]


def scrape(timeout=120):
    health = Health()
    nodes = PbsNodeCollector(timeout, health).text()
    return Series((nodes + generate_latest(OwnSeries(health))).decode())


def test_every_series_equals_the_real_exporters(pbs):
    page = scrape()
    ours = {key: value for key, value in page.values.items() if key[0].startswith("pbs_")}
    assert ours == Series(pbs.read("pbs_exporter.prom")).values
    assert page.total("jobmeter_collector_success", collector="node") == 1


@pytest.mark.parametrize("recording", PBS)
def test_every_release_gives_each_vnode(site, recording):
    site.load(recording)
    cpus = scrape().by("node", "pbs_node_ncpus")
    assert cpus == {"node1": 8, "node2": 8, "node3": 64}


@pytest.mark.parametrize(
    "trap",
    sorted(DATA.glob("*/traps/pbsnodes-*")),
    ids=lambda path: f"{path.parts[-3]}-{path.stem}",
)
def test_a_comment_that_breaks_the_json_costs_nothing(pbs, trap):
    (pbs.replies / "pbsnodes-av.json").write_bytes(trap.read_bytes())
    page = scrape()
    assert page.by("node", "pbs_node_ncpus") == {"node1": 8, "node2": 8, "node3": 64}
    assert page.total("jobmeter_errors_total") == 0


@pytest.mark.parametrize(("name", "label"), [("node2[10]", "10"), ("node2_0", "node2_0")])
def test_fault_7_vnodes_of_any_name_are_kept(pbs, name, label):
    pbs.edit("pbsnodes-av.json", "node2[0]", name)
    assert scrape().by("vnode", "pbs_node_ncpus", node="node2") == {label: 4, "1": 4}


def test_two_vnodes_never_share_their_labels(pbs):
    pbs.edit("pbsnodes-av.json", "node2[1]", "gpu[0]")
    assert scrape().by("vnode", "pbs_node_ncpus", node="node2") == {"0": 4, "gpu[0]": 4}


@pytest.mark.parametrize(
    ("state", "bits", "available"),
    [
        ("Stale", 512, 0),
        ("job-sharing", 0, 1),
        ("free,initializing", 1, 0),
        ("free,sleep", 8193, 1),
        ("job-busy,offline", 36, 0),
    ],
)
def test_fault_8_states(pbs, state, bits, available):
    pbs.edit("pbsnodes-av.json", "state-unknown,down,offline", state)
    page = scrape()
    assert page.total("pbs_node_state_info", node="node3") == bits
    assert page.total("pbs_node_state_available", node="node3") == available


def test_fault_25_a_warning_or_a_wrong_type_costs_one_value(pbs):
    pbs.script("pbsnodes", 'echo "auth: retrying" >&2; answer')
    pbs.edit("pbsnodes-av.json", '"ncpus":\t64', '"ncpus":\t"lots"')
    page = scrape()
    assert page.by("node", "pbs_node_ncpus") == {"node1": 8, "node2": 8}
    assert page.total("pbs_node_mem_bytes", node="node3") == 2**40
    assert page.total("jobmeter_errors_total", source="node") == 1
    assert not page.failing()


def test_json_that_a_wrapper_printed_on_one_line(pbs):
    document = json.loads(pbs.read("pbsnodes-av.json")) | {"comment": "half: \ud83d"}
    pbs.write("pbsnodes-av.json", json.dumps(document))
    assert scrape().total("pbs_node_ncpus") == 80


@pytest.mark.parametrize("count", ["9" * 400, "9" * 5000])
def test_a_count_too_large_for_prometheus_costs_that_value(pbs, count):
    pbs.edit("pbsnodes-av.json", '"ncpus":\t64', f'"ncpus":\t{count}')
    assert scrape().by("node", "pbs_node_ncpus") == {"node1": 8, "node2": 8}


def test_a_server_with_no_nodes_is_no_failure(pbs):
    pbs.script("pbsnodes", 'echo "pbsnodes: Server has no node list" >&2; exit 1')
    assert not scrape().failing()


@pytest.mark.parametrize(
    ("body", "timeout"),
    [("exit 1", 120), ("answer | head -c 1500", 120), ("true", 120), ("answer; sleep 600", 0.5)],
)
def test_a_failure_gives_no_series_and_says_so(pbs, body, timeout):
    pbs.script("pbsnodes", body)
    page = scrape(timeout)
    assert page.total("pbs_node_info") is None
    assert page.failing() == {"node"}


def test_simultaneous_scrapes_share_one_command(pbs, tmp_path, monkeypatch):
    os.mkfifo(gate := tmp_path / "gate")
    pbs.script("pbsnodes", f"cat {gate}; answer")
    collector = PbsNodeCollector(120, Health())
    waiting = []

    class Watched(Future):
        def result(self):
            waiting.append(self)
            return super().result()

    monkeypatch.setattr("jobmeter.compat.pbs_exporter.nodes.Future", Watched)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: collector.text(), range(4))
        wait_for(lambda: len(waiting) == 3, "three scrapes to wait for the fourth", pause=0.02)
        gate.write_text("")
        assert [text.count(b"# TYPE") for text in results] == [9] * 4
    assert len(pbs.called("pbsnodes")) == 1
    pbs.script("pbsnodes")
    collector.text()
    assert len(pbs.called("pbsnodes")) == 2
