"""The questions of Jobstats' report, in a real Prometheus, about a job on two nodes with GPUs."""

import time
from contextlib import ExitStack

import pytest

from tests.support.exporters import installed
from tests.support.fake_node import GIB, MIB, FakeNode
from tests.support.fake_node.gpus import MINORS
from tests.support.prometheus_server import run_prometheus

JOB = "cluster='lab',jobid='42'"
WHOLE = f"{{{JOB},step='',task=''}}"
# Each node's share: CPUs, memory limit, and the GPU's index.
SHARES = {"node1": ("0-3", 4 * GIB, 0), "node2": ("2-3", 2 * GIB, 3)}


def use(node, jobid, seconds, anon, shmem):
    memory = {"anon": anon, "shmem": shmem, "file": GIB}
    files = {"cpu.stat": {"usage_usec": round(seconds * 1e6)}, "memory.stat": memory}
    node.slurm.cgroups[jobid].write(files)


def start(node, jobid, cpus, limit, gpu):
    node.slurm.prolog(jobid, gpus=str(gpu))
    job = node.slurm.run_tasks(jobid, 1000 + jobid)
    job.write({"cpuset.cpus": cpus, "cpuset.cpus.effective": cpus, "memory.max": limit})


@pytest.fixture(scope="module")
def ask(tmp_path_factory, stand_in):
    """Runs job 42 to its end beside job 420, and asks afterwards, as the report does."""
    nodes = {name: FakeNode(tmp_path_factory.mktemp(name)) for name in SHARES}
    with ExitStack() as stack:
        targets = []
        for number, (name, node) in enumerate(nodes.items(), start=1):
            node.use_nvml(stand_in)
            node.gpus.load_driver()
            node.slurm.configure()
            start(node, 42, *SHARES[name])
            start(node, 420, "8-15", 64 * GIB, 1)
            use(node, 42, 1, number * 900 * MIB, 50 * MIB)
            use(node, 420, 9999, 60 * GIB, 0)
            node.nvml.set(SHARES[name][2], percent=30 * number, used=number * GIB)
            node.nvml.set(1, percent=99, used=39 * GIB)
            exporter = node.agent(
                "--metrics.schema=jobstats", program=[installed("cgroup_exporter")]
            )
            address = f"127.0.0.1:{stack.enter_context(exporter).port}"
            labels = {"instance": f"{name}:9306", "cluster": "lab"}
            targets.append({"targets": [address], "labels": labels})
        scrapes = {"job_name": "nodes", "static_configs": targets}
        prometheus = stack.enter_context(run_prometheus(scrapes, interval="1s"))
        began = time.time()
        # A subquery sees only what lasts across one of its steps.
        prometheus.wait(f"count(count_over_time(nvidia_gpu_duty_cycle{{{JOB}}}[9m:]) > 1) == 2")

        for number, node in enumerate(nodes.values(), start=1):
            use(node, 42, 100.5 * number, 10 * MIB, 0)
        prometheus.wait(f"count(cgroup_cpu_total_seconds{WHOLE} > 100) == 2")
        for node in nodes.values():
            node.slurm.end_tasks(42)
            node.slurm.epilog(42)
        prometheus.wait(f"absent({{{JOB}}})")

        def answer(expression):
            """By node and, for a GPU, by minor number."""
            rows = prometheus.query(expression.replace("SPAN", f"{time.time() - began + 1:.0f}s"))
            keys = [(row["instance"].partition(":")[0], row.get("minor_number")) for row, _ in rows]
            assert len(set(keys)) == len(rows), rows
            return [(*key, value) for key, (_, value) in sorted(zip(keys, rows, strict=True))]

        yield answer


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"cgroup_memory_total_bytes{WHOLE}[SPAN]", [4 * GIB, 2 * GIB]),
        (f"cgroup_cpu_total_seconds{WHOLE}[SPAN]", [100.5, 201]),
        (f"cgroup_cpus{WHOLE}[SPAN]", [4, 2]),
        (
            f"(cgroup_memory_rss_bytes{WHOLE} + cgroup_memory_shmem_bytes{WHOLE})[SPAN:]",
            [950 * MIB, 1850 * MIB],
        ),
    ],
)
def test_cpu_and_memory_of_each_node(ask, expression, expected):
    assert ask(f"max_over_time({expression})") == [
        (name, None, value) for name, value in zip(SHARES, expected, strict=True)
    ]


@pytest.mark.parametrize(
    "selection",
    [f"{{{JOB}}}", "{cluster='lab'} and nvidia_gpu_jobId == 42"],
    ids=["by_label", "by_series"],
)
@pytest.mark.parametrize(
    ("function", "series", "expected"),
    [
        ("max_over_time", "memory_total_bytes", [40 * GIB, 40 * GIB]),
        ("max_over_time", "memory_used_bytes", [GIB, 2 * GIB]),
        ("avg_over_time", "duty_cycle", [30, 60]),
    ],
)
def test_each_gpu_under_either_setting_of_the_report(ask, selection, function, series, expected):
    assert ask(f"{function}((nvidia_gpu_{series}{selection})[SPAN:])") == [
        (name, str(MINORS[gpu]), value)
        for (name, (_, _, gpu)), value in zip(SHARES.items(), expected, strict=True)
    ]
