"""Who holds which GPU, and who has used how much of it. Nothing here reads a file or waits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from jobmeter.collectors.gpu import shares
from jobmeter.collectors.gpu.assignment import PROCESS_LIST, Assignment
from jobmeter.collectors.gpu.inventory import Inventory
from jobmeter.model.gpu_names import Name
from jobmeter.model.gpus import Gpu, GpuReading, Place, Use
from jobmeter.model.job import JobKey


class GpuUsage:
    def __init__(self) -> None:
        self.live: list[Assignment] = []
        self._holders: dict[str | None, list[tuple[int | None, Assignment]]] = {}
        self._owners: Mapping[int, JobKey] = {}
        # Each GPU's energy counter at the last reading, and the job that had it to itself then.
        self._counters: dict[Place, tuple[int, Assignment]] = {}

    def set_live(self, assignments: Iterable[Assignment]) -> None:
        self.live = list(assignments)
        self._holders = {}
        for assignment in self.live:
            for card, instance in assignment.gpus:
                self._holders.setdefault(card, []).append((instance, assignment))

    def holders(self, place: Place) -> set[Assignment]:
        """To hold a whole GPU is to hold each of its instances."""
        card, instance = place
        on_card = self._holders.get(card, ())
        return {holder for at, holder in on_card if at == instance or None in (at, instance)}

    def enter(
        self, reading: GpuReading, owners: Mapping[int, JobKey], inventory: Inventory
    ) -> None:
        """Book the energy since the last reading. `owners` has the job of each pid."""
        self._owners = owners
        self._learn_from_processes(reading, inventory)
        counters, self._counters = self._counters, {}
        for place, use in reading.uses.items():
            if use.millijoules is None:
                continue
            if place in counters:
                before, holder = counters[place]
                # The counter starts again when the driver is reloaded or the GPU is reset.
                is_reset = use.millijoules < before
                holder.millijoules[place] += use.millijoules - (0 if is_reset else before)
            for holder in self.holders(place):
                if place in holder.gpus and self._is_alone(holder, place, use):
                    holder.millijoules.setdefault(place, 0)
                    holder.crowded.discard(place)
                    self._counters[place] = (use.millijoules, holder)
                else:
                    holder.crowded.add(place)
        # Across a reading that lacks the counter, a job that stays loses no energy.
        for place, (before, holder) in counters.items():
            unread = reading.uses.get(place, Use()).millijoules is None
            if unread and self.holders(place) == {holder}:
                self._counters[place] = (before, holder)

    def counting(self) -> list[Assignment]:
        """Those to whose energy the next reading will add."""
        return [holder for _, holder in self._counters.values()]

    def interrupt(self) -> None:
        """NVML is silent. What it says later may not be booked to a job that has left meanwhile."""
        staying = ((p, c) for p, c in self._counters.items() if self.holders(p) == {c[1]})
        self._counters = dict(staying)

    def gpus(
        self, assignment: Assignment, reading: GpuReading | None, with_energy: bool
    ) -> tuple[Gpu, ...]:
        live, gpus = assignment.job.live, []
        for place, gpu in (
            assignment.gpus if live else assignment.released | assignment.gpus
        ).items():
            use = reading.uses.get(place) if reading else None
            if live and use and self._is_alone(assignment, place, use):
                gpu = shares.whole(gpu, use)
            elif live and use:
                gpu = shares.part(gpu, use, assignment.job.key, self._owners)
            shared = live and len(self.holders(place)) > 1
            is_counted = with_energy and place in assignment.millijoules
            is_told = not live or (use and use.millijoules is not None and not shared)
            energy = None
            if is_counted and is_told and place not in assignment.crowded:
                energy = assignment.millijoules[place] / 1000
            gpus.append(replace(gpu, shared=shared, energy_joules=energy))
        return tuple(sorted(gpus, key=lambda gpu: (gpu.index or 0, gpu.instance or 0)))

    def _is_alone(self, assignment: Assignment, place: Place, use: Use) -> bool:
        """A process of no job, such as an MPS server, works for the job that was given the GPU."""
        key = assignment.job.key
        allowed = {key} if assignment.is_unclaimed else {key, None}
        users = {self._owners.get(process.pid) for process in use.processes or ()}
        return self.holders(place) <= {assignment} and users <= allowed

    def _learn_from_processes(self, reading: GpuReading, inventory: Inventory) -> None:
        """A job keeps a GPU that it has used, even idle, until another job turns up there."""
        used: dict[JobKey, set[Place]] = {}
        for place, use in reading.uses.items():
            for process in use.processes or ():
                if job := self._owners.get(process.pid):
                    used.setdefault(job, set()).add(place)
        learners = [h for h in self.live if h.is_unclaimed and (h.gpus or h.job.key in used)]
        taken = {place for assignment in learners for place in used.get(assignment.job.key, ())}
        for assignment in learners:
            places = used.get(assignment.job.key, set()) | {
                place
                for place in assignment.gpus
                if place not in taken and all(h.is_unclaimed for h in self.holders(place))
            }
            found = (inventory.find(Name("uuid", uuid or "", at)) for uuid, at in places)
            gpus = list(filter(None, found))
            assignment.hold(PROCESS_LIST if gpus else None, gpus)
        if learners:
            self.set_live(self.live)
