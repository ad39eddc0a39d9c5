"""Prometheus's query API, and selectors that are safe to build from any text."""

import json
import math
from typing import Any

from jobmeter.base.errors import UserError
from jobmeter.views.client import Client
from jobmeter.views.node_usage import Timeline

Labels = dict[str, str]


def selector(metric: str, **labels: str) -> str:
    """A series selector. `metric` is a trusted name or pattern; label values are quoted."""
    pairs = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items()]
    if metric.isidentifier():
        return f"{metric}{{{','.join(pairs)}}}"
    return "{" + ",".join([f'__name__=~"{metric}"', *pairs]) + "}"


def span(seconds: float) -> str:
    return f"[{max(1, math.ceil(seconds))}s]"


class PrometheusApi:
    """Runs queries. With a `cluster` it drops others' series, which reuse ids and node names."""

    def __init__(self, client: Client, cluster: str | None) -> None:
        self._client = client
        self.cluster = cluster
        self.url = client.url

    def instant(self, query: str, at: float) -> list[tuple[Labels, float]]:
        rows = self._ask("query", query=query, time=at)
        values = [(row["metric"], float(row["value"][1])) for row in rows]
        return [(labels, value) for labels, value in values if math.isfinite(value)]

    def samples(self, series: str, start: float, end: float) -> list[tuple[Labels, Timeline]]:
        """What was scraped, with the times of the scrapes."""
        return _timelines(self._ask("query", query=series + span(end - start), time=end))

    def stepped(
        self, query: str, start: float, end: float, step: int
    ) -> list[tuple[Labels, Timeline]]:
        return _timelines(self._ask("query_range", query=query, start=start, end=end, step=step))

    def _ask(self, route: str, **parameters: object) -> list[dict[str, Any]]:
        match self._client.get(f"/api/v1/{route}", parameters):
            case {"status": "success", "data": {"result": list(rows)}}:
                return [row for row in rows if self._is_ours(row["metric"])]
        raise UserError(f"{self.url} does not answer as Prometheus does")

    def _is_ours(self, labels: Labels) -> bool:
        return not self.cluster or labels.get("cluster", self.cluster) == self.cluster


def _timelines(rows: list[dict[str, Any]]) -> list[tuple[Labels, Timeline]]:
    return [
        (row["metric"], [(at, float(v)) for at, v in row["values"] if math.isfinite(float(v))])
        for row in rows
    ]
