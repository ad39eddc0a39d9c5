"""Which meters the page shows, under which labels. It cannot hold a series twice."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from jobmeter._native.sampler import Meter, Sampler
from jobmeter.export import labels
from jobmeter.jobs.job import Job, JobObserver
from jobmeter.model.series import PageEntry, Schema

_Place = tuple[int, bytes]  # a label set, and rendered labels


class Page(JobObserver):
    def __init__(
        self, sampler: Sampler, label_sets: Mapping[str, int], schemas: Sequence[Schema]
    ) -> None:
        self._sampler = sampler
        self._label_sets = label_sets
        self._schemas = schemas
        self._published: dict[Hashable, dict[_Place, Meter]] = {}
        # Of the meters that want one place, the last has it.
        self._holders: dict[_Place, tuple[Meter, ...]] = {}

    def job_changed(self, job: Job) -> None:
        schemas = self._schemas if job.shown else ()
        self.publish(job, (view for schema in schemas for view in schema.describe(job)))

    def job_dropped(self, job: Job) -> None:
        self.publish(job, ())

    def publish(self, owner: Hashable, views: Iterable[PageEntry]) -> None:
        """Replace all that `owner` has on the page."""
        before = self._published.get(owner, {})
        after: dict[_Place, Meter] = {}
        for view in views:
            meter = view.meter
            if view.labels is not None:
                place = self._label_sets[view.label_set], labels.render(view.labels)
                meter = after[place] = meter or before.get(place) or Meter(self._sampler)
            if meter and view.values:
                meter.push(view.values)
        for place, meter in before.items() - after.items():
            self._hand_over(place, tuple(m for m in self._holders[place] if m is not meter))
        for place, meter in after.items() - before.items():
            self._hand_over(place, (*self._holders.get(place, ()), meter))
        if after:
            self._published[owner] = after
        else:
            self._published.pop(owner, None)

    def _hand_over(self, place: _Place, holders: tuple[Meter, ...]) -> None:
        label_set, text = place
        if former := self._holders.pop(place, None):
            former[-1].label(label_set, None)
        if holders:
            holders[-1].label(label_set, text)
            self._holders[place] = holders
