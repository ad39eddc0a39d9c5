"""A real Prometheus, with our rules, scrapes simulated nodes: series, churn, CPU and memory."""

import asyncio
import contextlib
import gzip
import resource
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial

from tests.support.pages import Page
from tests.support.prometheus_server import Prometheus, run_prometheus
from tests.support.simulation.agent import LINGER, SimulatedAgent
from tests.support.simulation.fleet import Fleet
from tests.support.simulation.history import RULES

Figure = tuple[str, float]
_MIB = 2**20
_WARM_UP = 150  # every target has been scraped and every rule has run
_BURST_JOBS, _BURST_SECONDS = 5, 20  # on each node
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n"
_HEAD += b"Content-Type: text/plain; version=0.0.4\r\n\r\n"


async def _answer(
    node: SimulatedAgent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    ends = (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError)
    with contextlib.closing(writer), contextlib.suppress(*ends):
        while await reader.readuntil(b"\r\n\r\n"):
            node.advance(time.time())
            node.describe_agent()
            page = gzip.compress(node.metrics(), 1)
            writer.write(_HEAD % len(page) + page)


def _own_series(prometheus: Prometheus) -> dict[str, float]:
    """Summed over their labels. The heap is collected first, which leaves what is in use."""
    before = Page(prometheus.fetch("/metrics")).samples
    prometheus.fetch("/debug/pprof/heap?gc=1")
    sums = {"heap": Page(prometheus.fetch("/metrics")).value("go_memstats_heap_alloc_bytes")}
    for sample in before:
        sums[sample.name] = sums.get(sample.name, 0) + sample.value
    return sums | {"time": time.time()}


async def _run(count: int, interval: int, minutes: int) -> AsyncIterator[Figure]:
    fleet, now = Fleet(), time.time()
    horizon = now + 60 * minutes + 3600
    scripts = [list(fleet.scripts(index, now, horizon)) for index in range(count)]
    nodes = [SimulatedAgent(f"node{index:04}", own) for index, own in enumerate(scripts)]
    groups = []
    for node in nodes:
        server = await asyncio.start_server(partial(_answer, node), "127.0.0.1", 0)
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        groups.append({"targets": [address], "labels": {"instance": node.name, "cluster": "big"}})

    job = {"job_name": "jobmeter", "static_configs": groups}
    with run_prometheus(job, interval=f"{interval}s", rule_files=[f"{RULES}/*.yml"]) as prometheus:

        async def after(seconds: float) -> dict[str, float]:
            await asyncio.sleep(seconds)
            return await asyncio.to_thread(_own_series, prometheus)

        async def value(expression: str) -> float:
            return await asyncio.to_thread(prometheus.value, expression)

        first = await after(_WARM_UP)
        last = await after(60 * minutes)

        def rate(name: str) -> float:
            return (last[name] - first[name]) / (last["time"] - first["time"])

        everything = [script for own in scripts for script in own]
        started = sum(first["time"] <= script.start < last["time"] for script in everything)
        daily = started * 86400 / (last["time"] - first["time"])
        created = rate("prometheus_tsdb_head_series_created_total") * 86400
        running = await value("sum(hpc_job_running)")
        yield "Nodes that answer", await value("sum(up)")
        yield "Jobs running, by Prometheus", running
        yield "Jobs running, in truth", sum(s.start <= last["time"] < s.end for s in everything)
        yield "Jobs started a day", daily
        yield "Series on the nodes' pages", await value("sum(scrape_samples_scraped)")
        yield "Series in the head", last["prometheus_tsdb_head_series"]
        yield "New series for each job started", created / daily
        yield "Samples a second", rate("prometheus_tsdb_head_samples_appended_total")
        yield "Cores", rate("process_cpu_seconds_total")
        yield "Heap in use, MiB", last["heap"] / _MIB
        yield "Resident memory, MiB", last["process_resident_memory_bytes"] / _MIB
        spent = rate("prometheus_rule_group_duration_seconds_sum")
        yield "Rules and alerts, seconds of each minute", 60 * spent

        # Finished jobs stay in the head for hours. A burst of them shows what each costs there.
        for node in nodes:
            node.add([fleet.script(time.time() + 1, _BURST_SECONDS, 8) for _ in range(_BURST_JOBS)])
        end = await after(_BURST_SECONDS + LINGER + 2 * interval + 60)
        added = end["prometheus_tsdb_head_series"] - last["prometheus_tsdb_head_series"]
        yield "Series that a burst of short jobs left", added
        yield "Heap for each of them, bytes", (end["heap"] - last["heap"]) / added
        yield "Heap in use after it, MiB", end["heap"] / _MIB
        yield "Resident memory after it, MiB", end["process_resident_memory_bytes"] / _MIB
        ups = f"up[{round(end['time'] - now)}s]"
        yield "Scrapes", await value(f"sum(count_over_time({ups}))")
        yield "Failed scrapes", await value(f"sum(count_over_time({ups}) - sum_over_time({ups}))")
        yield "Failed rule evaluations", end["prometheus_rule_evaluation_failures_total"]
        yield "Missed rule evaluations", end["prometheus_rule_group_iterations_missed_total"]


def measure(nodes: int, interval: int, minutes: int) -> Iterator[Figure]:
    async def collect() -> list[Figure]:
        return [figure async for figure in _run(nodes, interval, minutes)]

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    yield from asyncio.run(collect())
