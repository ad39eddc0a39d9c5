"""The series in which cluster mode describes itself.

Those that the agent has too take their names and help from the agent's declaration.
"""

import platform
import time
from collections.abc import Iterator

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobmeter import __version__
from jobmeter.base.health import Health
from jobmeter.cluster.page_writer import PageWriter
from jobmeter.export.agent_series import FAMILIES

_HELP = {family.name: family.help for family in FAMILIES}


class OwnSeries(Collector):
    """The version, the collectors' health and the process's usage, as they are at a scrape."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._process = ProcessCollector(registry=None)

    def collect(self) -> Iterator[Metric]:
        name = "jobmeter_build_info"
        build = GaugeMetricFamily(name, _HELP[name], labels=["version", "python"])
        build.add_metric([__version__, platform.python_version()], 1)
        yield build

        name = "jobmeter_collector_success"
        success = GaugeMetricFamily(name, _HELP[name], labels=["collector"])
        for collector, worked in sorted(self._health.collectors().items()):
            success.add_metric([collector], worked)
        yield success

        name = "jobmeter_errors_total"
        errors = CounterMetricFamily(name, _HELP[name], labels=["source"])
        for source, count in sorted(self._health.errors().items()):
            errors.add_metric([source], count)
        yield errors

        for family in self._process.collect():
            # A counter's family lacks the `_total` that its sample has.
            family.documentation = _HELP.get(family.samples[0].name, family.documentation)
            yield family


def add_poll_times(page: PageWriter, began: float) -> None:
    took = time.time() - began
    page.add_one(
        "jobmeter_cluster_poll_timestamp_seconds",
        "Unix time at which the last poll of the scheduler began.",
        round(began, 3),
    )
    page.add_one(
        "jobmeter_cluster_poll_duration_seconds",
        "How long the last poll of the scheduler took.",
        round(took, 3),
    )
