"""The series in which cluster mode describes itself, under the agent's names."""

import platform
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobmeter import __version__
from jobmeter.base.health import Health
from jobmeter.export.agent_series import FAMILIES

_HELP = {family.name: family.help for family in FAMILIES}


class _HealthCollector(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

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


def own_registry(health: Health) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_HealthCollector(health))
    ProcessCollector(registry=registry)
    return registry
