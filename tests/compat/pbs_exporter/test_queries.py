"""The kinds of join in pbs_exporter's dashboards, in a real Prometheus that scrapes three hosts.

node1 is the recorded node, and node2 has that cluster's job files. Job 6 starts on node1 and job 7
on node2, and each spans both.
"""

import os
import shutil
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support import recordings
from tests.support.exporters import Exporter, installed
from tests.support.fake_node import MIB
from tests.support.prometheus_server import run_prometheus
from tests.support.sample_jobs import sample_cgroup, sample_node
from tests.support.sites import Site
from tests.support.waiting import wait_for

MASTER = "pbs-master-v1"
JOBS = {job["job_id"].partition(".")[0]: job for job in recordings.truth(MASTER)["jobs"]}
ON_NODE2 = {"6": "0-1", "7": "2-6"}
WITH_OWNER = "* on (jobid, runcount) group_left (username) pbs_job_info"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    node1 = recordings.unpack(MASTER, directory / "node1")
    node2 = sample_node(directory / "node2", "v1", "node2")
    shutil.copytree(recordings.NODES / MASTER / "node2-jobs", node2.pbs.spool)
    cgroups = {
        jobid: sample_cgroup(node2, f"pbs_jobs.service/jobid/{jobid}.node1", {"cpuset.cpus": cpus})
        for jobid, cpus in ON_NODE2.items()
    }
    environment = os.environ | {"PATH": str(Site(directory).load(MASTER).bin)}
    hosts = {
        "node1": [f"--path.rootfs={node1}"],
        "node2": [f"--path.rootfs={node2.rootfs}"],
        "head": ["--node.enabled", "--no-cgroup.enabled", "--no-job.enabled"],
    }
    with ExitStack() as stack:
        targets = []
        for host, flags in hosts.items():
            exporter = Exporter([installed("pbs_exporter"), *flags], env=environment)
            address = f"127.0.0.1:{stack.enter_context(exporter).port}"
            targets.append({"targets": [address], "labels": {"instance": host}})
        scrapes = {"job_name": "pbs", "static_configs": targets}
        prometheus = stack.enter_context(run_prometheus(scrapes))
        prometheus.wait("count(count by (instance) (pbs_cgroup_cpus or pbs_node_info)) == 3")

        def by(label, expression):
            rows = prometheus.query(expression)
            values = {labels.get(label, ""): value for labels, value in rows}
            assert len(values) == len(rows), f"more than one row for a {label}: {rows}"
            return values

        yield SimpleNamespace(
            by=by, prometheus=prometheus, node1=node1, node2=node2, cgroups=cgroups
        )


def requested(resource):
    return {jobid: int(job["requested"].get(resource, 0)) for jobid, job in JOBS.items()}


def test_each_job_has_one_info_series_from_its_primary_node(cluster):
    rows = [labels for labels, _ in cluster.prometheus.query("pbs_job_info")]
    assert sorted((r["jobid"], r["username"], r["node"], r["instance"]) for r in rows) == sorted(
        (jobid, job["user"], *[job["exec_host"].partition("/")[0]] * 2)
        for jobid, job in JOBS.items()
    )


@pytest.mark.parametrize("resource", ["ncpus", "ngpus"])
def test_requests_count_once_and_equal_the_allocations_of_both_nodes(cluster, resource):
    assert cluster.by("jobid", f"pbs_job_requested_{resource} {WITH_OWNER}") == requested(resource)
    allocated = f"sum by (jobid) (pbs_job_allocated_{resource} {WITH_OWNER})"
    assert cluster.by("jobid", allocated) == requested(resource)


def test_usage_on_a_sister_node_finds_its_owner(cluster):
    expected = Counter()
    for job in JOBS.values():
        (memory,) = (path for path in job["cgroup_dirs"] if "/memory/" in path)
        expected[job["user"]] += int((cluster.node1 / memory / "memory.usage_in_bytes").read_text())
    for jobid in ON_NODE2:
        expected[JOBS[jobid]["user"]] += 100 * MIB
    usage = f"sum by (username) (pbs_cgroup_mem_usage_bytes {WITH_OWNER})"
    assert cluster.by("username", usage) == expected


def test_cpus_of_the_nodes_on_which_a_job_has_processes(cluster):
    busy = (
        'pbs_cgroup_cpus{jobid=~"6|7"} and on (instance, jobid, runcount) pbs_cgroup_pid_usage > 0'
    )
    assert cluster.by("jobid", f"sum by (jobid) ({busy})") == {"6": 3, "7": 6}
    assert cluster.by("jobid", f"count by (jobid) ({busy})") == {"6": 2, "7": 2}


def test_a_nodes_running_jobs_include_those_that_started_elsewhere(cluster):
    running = 'pbs_job_info{state="R"} and on (jobid, runcount) pbs_cgroup_cpus{instance="%s"}'
    assert cluster.by("jobid", running % "node2").keys() == ON_NODE2.keys()
    assert cluster.by("jobid", running % "node1").keys() == {
        jobid for jobid, job in JOBS.items() if job["state"] == "R"
    }


def test_jobs_and_allocations_meet_the_head_nodes_vnodes(cluster):
    placed = "pbs_job_info * on (node, vnode) group_left () pbs_node_state_available"
    assert cluster.by("jobid", placed) == dict.fromkeys(JOBS, 1)
    allocated = (
        'label_replace(pbs_job_allocated_ncpus, "node", "$1", "instance", "(.+)")'
        ' * on (node, vnode) group_left () pbs_node_info{node="node2"}'
    )
    assert cluster.by("vnode", f"sum by (vnode) ({allocated})") == {"0": 4, "1": 3}


def test_jobs_without_a_memory_limit_stay_out_of_sums(cluster):
    limits = 'sum by (jobid) (pbs_cgroup_mem_limit_bytes{instance="node1"} < 1e18)'
    assert cluster.by("jobid", limits)["6"] == JOBS["6"]["hook_data"]["mem"]
    assert all(limit < 1 << 40 for limit in cluster.by("jobid", limits).values())


def test_a_job_that_ends_keeps_one_row_and_gains_an_end_time(cluster):
    """Changes the cluster, so it comes last."""
    cluster.cgroups["7"].remove()
    (cluster.node2.pbs.spool / "7.node1.JB").unlink()
    ended = "pbs_job_end_time * on (jobid, runcount) group_left (state) pbs_job_info"
    ((labels, _),) = wait_for(lambda: cluster.prometheus.query(ended))
    assert (labels["jobid"], labels["state"]) == ("7", "E")
    # node1 has not yet heard of the end, and its share still finds the owner.
    assert cluster.by("instance", f'pbs_cgroup_cpus{{jobid="7"}} {WITH_OWNER}') == {"node1": 1}
