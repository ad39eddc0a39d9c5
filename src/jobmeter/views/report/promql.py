"""Prometheus's query API, and queries that are safe to build from any text."""

import json
import math
import sys
import urllib.parse
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from jobmeter.base.errors import UserError
from jobmeter.views.client import Client
from jobmeter.views.node_usage import Timeline

Labels = dict[str, str]
Key = TypeVar("Key")

OPS_AGENT = "jobmeter_ops_agent"  # a label that we put on the rows that it has collected

_OPS_AGENTS_CLUSTERS = ("__gce__", "__bms__")
_TERM = "jobmeter_term"
_LONGEST_QUERY = 6000  # encoded, since proxies refuse a URL of 8 KiB
_ROWS_IN_AN_ANSWER = 30_000  # about 25 MiB while it is read
_FEWEST_TERMS = 4


def selector(metric: str, **labels: str) -> str:
    """A series selector. `metric` is a trusted name; label values are quoted."""
    return f"{metric}{{{','.join(f'{name}={_quoted(value)}' for name, value in labels.items())}}}"


def among(series: str, label: str, values: Collection[str]) -> str:
    """Narrows a selector that has labels, unless the values are too many for a query."""
    escaped = ("".join(f"\\{c}" if c in r"\.+*?()|[]{}^$" else c for c in v) for v in values)
    matcher = f",{label}=~{_quoted('|'.join(sorted(set(escaped))))}}}"
    return series[:-1] + matcher if _encoded_length(matcher) < _LONGEST_QUERY / 2 else series


def span(seconds: float, step: int | None = None) -> str:
    """The range of a selector, or with a `step` that of a subquery."""
    return f"[{max(1, math.ceil(seconds))}s{f':{step}s' if step else ''}]"


def between(start: float, end: float, at: float, step: int | None = None) -> str:
    """As `span`, for a query that is run `at` a later time."""
    back = max(0, math.floor(at - end))
    return span(at - back - start, step) + (f" offset {back}s" if back else "")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _encoded_length(query: str) -> int:
    return len(urllib.parse.quote_plus(query, errors="replace"))


class PrometheusApi:
    """Runs queries. With a `cluster` it drops others' series, which reuse ids and node names."""

    def __init__(self, client: Client, cluster: str | None) -> None:
        self._client = client
        self.cluster = cluster
        self.url = client.url
        self.warning = ""  # the first with which it said that an answer may be incomplete

    def instant(self, query: str, at: float) -> list[tuple[Labels, float]]:
        rows = self._ask("query", query=query, time=at)
        return [(labels, points[0][1]) for labels, points in rows if points]

    def together(
        self, queries: Mapping[Key, str], at: float, rows_each: int = 1
    ) -> Iterator[tuple[Key, Labels, float]]:
        """Runs many queries in few requests. Google's service takes no pattern of names."""
        keys = list(queries)
        for union in _unions(queries.values(), rows_each):
            for labels, value in self.instant(union, at):
                yield keys[int(labels.pop(_TERM))], labels, value

    def stepped_together(
        self, queries: Mapping[Key, str], start: float, end: float, step: int, rows_each: int = 1
    ) -> Iterator[tuple[Key, Labels, Timeline]]:
        keys = list(queries)
        for union in _unions(queries.values(), rows_each):
            times = {"start": min(start, end), "end": end, "step": step}
            for labels, points in self._ask("query_range", query=union, **times):
                yield keys[int(labels.pop(_TERM))], labels, points

    def samples(self, series: str, start: float, end: float) -> list[tuple[Labels, Timeline]]:
        """What was scraped, with the times of the scrapes."""
        return self._ask("query", query=series + span(end - start), time=end)

    def _ask(self, route: str, **parameters: object) -> list[tuple[Labels, Timeline]]:
        body = self._client.fetch(f"/api/v1/{route}", parameters)
        try:
            answer = json.loads(body, object_hook=_compact)
            rows = [row for row in answer["data"]["result"] if self._is_ours(row[0])]
            # Thanos warns of a store that did not answer, and VictoriaMetrics has a flag for it.
            doubts = [w for w in answer.get("warnings") or () if not w.startswith("PromQL ")]
            doubts += ["a part of its storage did not answer"] * bool(answer.get("isPartial"))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise UserError(f"{self.url} did not give a valid Prometheus API response") from None
        self.warning = self.warning or next(iter(doubts), "")
        return rows

    def _is_ours(self, labels: Labels) -> bool:
        return labels.get("cluster", self.cluster) == self.cluster or not self.cluster


def _unions(queries: Collection[str], rows_each: int) -> Iterator[str]:
    most = max(_FEWEST_TERMS, _ROWS_IN_AN_ANSWER // max(1, rows_each))
    terms: list[str] = []
    for index, query in enumerate(queries):
        term = f'label_replace({query},"{_TERM}","{index}","job",".*")'
        is_too_long = _encoded_length(" or ".join([*terms, term])) > _LONGEST_QUERY
        if terms and (len(terms) == most or is_too_long):
            yield " or ".join(terms)
            terms = []
        terms.append(term)
    if terms:
        yield " or ".join(terms)


def _compact(found: dict[str, Any]) -> object:
    """Makes each row small as soon as it is read, since an answer can have very many."""
    if not isinstance(labels := found.get("metric"), dict):
        return found
    told = found["values"] if "values" in found else [found["value"]]
    points = [(float(at), value) for at, text in told if math.isfinite(value := float(text))]
    if labels.get("cluster") in _OPS_AGENTS_CLUSTERS:
        # The Ops Agent names every target's cluster so, which moves our own label aside.
        labels[OPS_AGENT] = labels.pop("cluster")
        if "exported_cluster" in labels:
            labels["cluster"] = labels.pop("exported_cluster")
    return {name: sys.intern(value) for name, value in labels.items()}, points
