"""Nodes on which a run was, or may have been, and that Prometheus has nothing of."""

from collections.abc import Iterator, Sequence

from jobmeter.base.text import natural
from jobmeter.views import formatting
from jobmeter.views.node_usage import highest
from jobmeter.views.report.job import Run
from jobmeter.views.report.promql import among, between
from jobmeter.views.report.scraped.nodes import START_SLACK, ScrapedNode, host_of
from jobmeter.views.report.scraped.targets import JobSeries

_SHORTEST_SPAN = 120  # that has a scrape


def mark_unseen_nodes(
    series: JobSeries, runs: Sequence[tuple[Run, Sequence[ScrapedNode]]]
) -> Iterator[str]:
    """Gives the notes on those that are only suspected."""
    counts = [highest(usage.figures.get("nodes") for usage in run.usages) for run, _ in runs]
    open_runs = {
        index: nodes
        for index, ((_, nodes), count) in enumerate(zip(runs, counts, strict=True))
        if count is None or count > len(nodes)
    }
    for index, names in _unscraped(series, open_runs).items():
        (run, nodes), count = runs[index], counts[index]
        if count is None:
            if names:
                run.is_in_doubt = True
                which = f"run {run.number}" if runs[1:] else "the run"
                yield (
                    f"Prometheus could not scrape {formatting.listed(names)} during {which}, so "
                    "it is not known whether the job ran there too. The figures cover the "
                    f"{formatting.counted(len(nodes), 'node')} on which it was seen."
                )
        elif len(names) == count - len(nodes):
            run.missing_nodes = names
        else:
            run.unnamed_nodes = int(count) - len(nodes)


def _unscraped(series: JobSeries, runs: dict[int, Sequence[ScrapedNode]]) -> dict[int, list[str]]:
    """The agents that were down all through each run, but for those of nodes that had no job."""
    at, server, spans, queries = series.at, series.server, {}, {}
    for index, nodes in runs.items():
        start, end = min(node.since for node in nodes), min(at, max(node.until for node in nodes))
        spans[index] = between(min(start + START_SLACK, end - _SHORTEST_SPAN), end, at)
        scrape_jobs = {t.labels.get("job", "") for node in nodes for t in node.targets}
        up = among('up{instance!=""}', "job", scrape_jobs)
        # Another replica, or another scrape job, may have reached it.
        queries[index] = f"max by(instance,cluster)(max_over_time({up}{spans[index]}))==0"
    down: dict[int, set[str]] = {index: set() for index in runs}
    for index, labels, _ in server.together(queries, at):
        if _is_of(labels.get("cluster", ""), runs[index]):
            down[index].add(host_of(labels["instance"]))
    for index, nodes in runs.items():
        down[index] -= {node.name for node in nodes}
        down[index] -= {host_of(target.instance) for node in nodes for target in node.targets}
    # Polls lag, so a node that had the job seems empty for a part of the time.
    queries = {
        index: f"quantile_over_time(0.25,hpc_node_allocated_cpus{spans[index]})==0"
        for index in runs
        if down[index]
    }
    empty: dict[int, set[str]] = {index: set() for index in runs}
    for index, labels, _ in server.together(queries, at):
        if _is_of(labels.get("cluster", ""), runs[index]):
            empty[index].add(labels.get("node", ""))
    return {
        index: sorted(
            (host for host in hosts if empty[index].isdisjoint((host, host.partition(".")[0]))),
            key=natural,
        )
        for index, hosts in down.items()
    }


def _is_of(cluster: str, nodes: Sequence[ScrapedNode]) -> bool:
    return not (cluster and nodes[0].cluster) or cluster == nodes[0].cluster
