"""Collects the families of one page, and turns them into Prometheus's text format."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobmeter._native.text import labels, labels_of
from jobmeter.cluster.large_family import large_family
from jobmeter.export.labels import clean

__all__ = ["PageWriter", "labels", "labels_of"]


@dataclass(frozen=True)
class _SmallFamily(Collector):
    name: str
    meaning: str
    label_names: Sequence[str]
    values: Mapping[tuple[str, ...], float]
    is_counter: bool

    def collect(self) -> Iterator[Metric]:
        kind = CounterMetricFamily if self.is_counter else GaugeMetricFamily
        # Through a dict, since cutting can make two labels one, and a page may hold it but once.
        values = {tuple(map(clean, key)): value for key, value in self.values.items()}
        family = kind(self.name, self.meaning)
        for key, value in values.items():
            pairs = zip(self.label_names, key, strict=True)
            family.add_sample(self.name, {label: text for label, text in pairs if text}, value)
        yield family


class PageWriter:
    """Keeps only values, so a page that is never scraped is never rendered.

    A family with no values is left out, and so is a label that is empty.
    """

    def __init__(self) -> None:
        self._families: list[Callable[[], bytes]] = []

    def add(
        self,
        name: str,
        meaning: str,
        label_names: Sequence[str],
        values: Mapping[tuple[str, ...], float],
        is_counter: bool = False,
    ) -> None:
        """A small family, from its values by those of its labels."""
        if values:
            self.add_collector(_SmallFamily(name, meaning, label_names, values, is_counter))

    def add_by(self, label: str, name: str, meaning: str, values: Mapping[str, float]) -> None:
        """A small gauge with one label."""
        self.add(name, meaning, [label], {(key,): value for key, value in values.items()})

    def add_one(self, name: str, meaning: str, value: float | None) -> None:
        """A gauge with no label."""
        self.add(name, meaning, (), {} if value is None else {(): value})

    def add_large(self, name: str, meaning: str, samples: Iterable[tuple[str, float]]) -> None:
        """A gauge with a series for each job, node or user, from its values by their `labels`."""
        self._families.append(partial(large_family, name, meaning, dict(samples)))

    def add_collector(self, collector: Collector) -> None:
        """One of prometheus-client's own, which is read when the page is rendered."""
        self._families.append(partial(generate_latest, collector))

    def __bytes__(self) -> bytes:
        return b"".join([render() for render in self._families])
