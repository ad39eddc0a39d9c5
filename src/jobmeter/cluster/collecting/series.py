"""The series in which collecting describes itself."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobmeter.cluster.collecting.schedule import STATES

_REFUSALS = ("invalid", "too_large", "too_many", "not_placed")


class CollectingSeries(Collector):
    """Thread-safe, with one writer."""

    def __init__(self) -> None:
        self.agents: Mapping[str, int] = {}  # by state
        self.waiting: int | None = None
        self.last_success: float | None = None
        self._lock = threading.Lock()
        self._stored = 0
        self._refused = Counter(dict.fromkeys(_REFUSALS, 0))

    def count(self, stored: int, refused: Mapping[str, int]) -> None:
        with self._lock:
            self._stored += stored
            self._refused.update(refused)

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            stored, refusals = self._stored, sorted(self._refused.items())
        yield CounterMetricFamily(
            "jobmeter_cluster_records_stored_total",
            "Records stored in the history, whether joined to their run or still waiting for it.",
            stored,
        )
        refused = CounterMetricFamily(
            "jobmeter_cluster_records_refused_total",
            "Records that the history refused, or gave up matching to a run.",
            labels=["reason"],
        )
        for reason, count in refusals:
            refused.add_metric([reason], count)
        yield refused

        by_state = self.agents
        agents = GaugeMetricFamily(
            "jobmeter_cluster_agents",
            "Nodes, by the outcome of the last request for their records.",
            labels=["state"],
        )
        for state in STATES:
            agents.add_metric([state], by_state.get(state, 0))
        yield agents

        if self.waiting is not None:
            yield GaugeMetricFamily(
                "jobmeter_cluster_records_waiting",
                "Stored records for which the scheduler has not reported a run on their node.",
                self.waiting,
            )
        if self.last_success is not None:
            yield GaugeMetricFamily(
                "jobmeter_cluster_records_success_timestamp_seconds",
                "Unix time at which an agent last answered and its whole answer was stored.",
                round(self.last_success, 3),
            )
