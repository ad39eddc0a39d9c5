"""One round of the GPU collector: who holds which GPU, who has used it, and the mapping files."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

from jobmeter.base.findings import Finding
from jobmeter.cgroup.readings import GPU_UTILIZATION
from jobmeter.collectors.gpu import diagnosis, inventory, mapping_writer, series, session
from jobmeter.collectors.gpu.assignment import Assignment
from jobmeter.collectors.gpu.makers import NVIDIA
from jobmeter.collectors.gpu.owners import find_owners
from jobmeter.collectors.gpu.settings import GpuSettings
from jobmeter.collectors.gpu.sources import GpuSources
from jobmeter.collectors.gpu.usage import GpuUsage
from jobmeter.collectors.protocol import Collector, Report, Round, Services, Surroundings
from jobmeter.model.gpus import Gpu, GpuReading
from jobmeter.model.job import JobKey, JobView
from jobmeter.model.series import Sample, in_units

_REVIEW = 30  # how often all is read and written again, though nothing is known to have changed
_READ_MAPPING = 0.5
_RETRY_WRITING = 1
_WAIT_AT_START, _WAIT_ONCE = 1, 2 * session.TIMEOUT  # for the driver's first answer


class GpuCollector(Collector):
    """No round waits for a reading of the GPUs, so jobs get their GPUs even while one hangs."""

    def __init__(
        self, surroundings: Surroundings, services: Services, settings: GpuSettings
    ) -> None:
        self._node = surroundings.node
        self._health = surroundings.node.health
        self._once = surroundings.once
        self._services = services
        self._settings = settings
        self._sources = GpuSources(self._node, settings.read, services.calls)
        self._session = self._new_session()
        self._usage = GpuUsage()
        self._inventory = inventory.Inventory()
        self._assignments: dict[JobKey, Assignment] = {}
        self._written: dict[str, bytes] | None = None
        self._review_at = self._mapping_at = -math.inf
        self._write_at = math.inf
        self._start_up_ends: float | None = None
        self._health.declare(*["dcgm_mapping"] * bool(settings.read or settings.write))

    def collect(self, round: Round) -> Report:
        now, reading = round.now, self._session.take()
        if is_review := now >= self._review_at:
            self._review_at = now + _REVIEW
            self._sources.forget_configuration()
        changed = self._follow(round.jobs)
        if is_review or any(assignment.job.live for assignment in changed):
            self._sources.read_driver()
            if self._sources.maker is not self._session.maker and not self._session.is_open:
                self._session = self._new_session()
        if self._settings.read and (changed or now >= self._mapping_at):
            self._sources.read_mapping()
            self._mapping_at = now + _READ_MAPPING
        self._ask_schedulers(self._update_inventory(), now)
        # An ended job stays as it is, once it has had its last energy.
        current = {*changed, *(a for a in self._assignments.values() if a.job.live), *self._owed()}
        moved = [each for each in current if self._resolve(each)]
        self._usage.set_live(each for each in self._assignments.values() if each.job.live)
        self._account(reading, now)

        ended = [each for each in changed if not each.job.live and each.gpus]
        is_wanted = self._wants_readings()
        held = self._addresses(self._usage.live)
        self._session.ask(
            is_wanted, bool(round.is_tick or moved or ended), self._to_ask(), len(held)
        )
        # The file of a job that only its processes can place should outlast the agent's restart.
        if not (is_starting := self._is_starting(is_wanted, now)):
            self._write_mapping(is_review, now)
        if self._settings.read or self._written is not None:
            self._health.report("dcgm_mapping", self._sources.works("dcgm_mapping"))
        return Report(
            self._samples(current),
            success=self._sources.works("gpu"),
            is_idle=not is_wanted,
            wake_at=min(self._next_due(), (is_starting and self._start_up_ends) or math.inf),
            is_complete=not (is_starting or self._owed()),
        )

    def findings(self, jobs: Sequence[JobView]) -> Iterable[Finding]:
        reader = self._session if self._may_read() else None
        if reader and not reader.call.failure:
            reader.take(wait=True)  # a round's reading may leave out the free GPUs
            reader.ask(is_wanted=True, is_due=True)
            reader.take(wait=True)
            self._update_inventory()
        return diagnosis.findings(
            self._node, self._settings, self._sources, self._inventory, self._usage, reader
        )

    def _new_session(self) -> session.GpuSession:
        maker = self._sources.maker
        self._health.declare(*[maker.source] * (self._settings.nvml or maker is not NVIDIA))
        return session.GpuSession(self._services, self._node, maker)

    def _follow(self, jobs: Sequence[JobView]) -> list[Assignment]:
        """Give each job its assignment. Returns those whose jobs have changed in what matters."""
        before, changed = self._assignments, []
        self._assignments = {job.key: before.get(job.key) or Assignment(job) for job in jobs}
        for job in jobs:
            assignment = self._assignments[job.key]
            earlier, assignment.job = assignment.job, job
            is_new = job.key not in before
            if earlier.revision == job.revision and not is_new:
                continue
            side = self._sources.side_of(job.scheduler)
            clues = side and side.clues(job)
            if is_new or clues != assignment.clues:
                assignment.clues, assignment.ask_at = clues, -math.inf
            elif job.live and not earlier.live and side and side.is_polled:
                assignment.ask_at = -math.inf
            elif (earlier.live, earlier.exported) == (job.live, job.exported):
                continue
            changed.append(assignment)
        return changed

    def _update_inventory(self) -> bool:
        """Whether the node's GPUs have changed."""
        before, reader = self._inventory, self._session
        found = inventory.combine(
            self._sources.driver, reader.reading, reader.is_open, self._settings.order
        )
        if found == before and found.caps is before.caps:
            return False  # the same object is the quickest to compare
        self._inventory = found
        return found != before

    def _ask_schedulers(self, has_other_gpus: bool, now: float) -> None:
        """What an index meant when the job started holds for all its life, with two exceptions."""
        due = []
        for assignment in self._assignments.values():
            meant_nothing = has_other_gpus and not assignment.told  # the driver had not answered
            may_count_instances = assignment.asked_before_nvml and self._session.is_open
            if assignment.ask_at <= now or (
                assignment.job.live and (meant_nothing or may_count_instances)
            ):
                assignment.asked_before_nvml = not self._session.is_open
                due.append(assignment)
        if due:
            self._sources.ask(due, self._inventory.cards, now)

    def _resolve(self, assignment: Assignment) -> bool:
        """Whether the job now holds other GPUs. One that has ended keeps those that it had."""
        before = assignment.gpus.keys()
        if not assignment.job.live and (before or assignment.released):
            return False
        assignment.resolve(self._sources.listed(assignment.job), self._inventory)
        if assignment.unknown != assignment.reported_unknown and self._knows_all_gpus():
            assignment.reported_unknown = assignment.unknown
            if missing := ", ".join(map(str, assignment.unknown)):
                cause = f"was allocated {missing}, which cannot be found on this node"
                self._health.error("gpu", f"job {assignment.job.jobid}", cause)
        return assignment.gpus.keys() != before

    def _knows_all_gpus(self) -> bool:
        may_learn_more = self._may_read() and not (
            self._session.call.failure
            or (
                self._session.is_open
                and self._session.reading
                and not self._session.reading.is_partial
            )
        )
        return bool(self._inventory.cards) and not may_learn_more

    def _account(self, reading: GpuReading | None, now: float) -> None:
        if self._session.call.failure:
            self._usage.interrupt()
        elif reading:
            pids = {process.pid for use in reading.uses.values() for process in use.processes or ()}
            jobs = [assignment.job for assignment in self._usage.live] if pids else []
            owners = find_owners(self._node.proc, pids, jobs, self._services.job_of_process)
            self._usage.enter(reading, owners, self._inventory, now)

    def _may_read(self) -> bool:
        has_driver = self._sources.driver.cards or self._node.path("/dev/nvidiactl").exists()
        return (self._settings.nvml or self._session.maker is not NVIDIA) and bool(has_driver)

    def _wants_readings(self) -> bool:
        return self._may_read() and any(
            assignment.gpus or (assignment.is_unclaimed and assignment.job.exported)
            for assignment in self._usage.live
        )

    def _to_ask(self) -> dict[int, str | None] | None:
        """The GPUs that a reading must open, or None for all."""
        live = self._usage.live
        may_be_anywhere = any(a.is_in_doubt or (a.is_unclaimed and a.job.exported) for a in live)
        if may_be_anywhere or not self._sources.driver.cards:
            return None
        return self._addresses([*live, *self._owed()])

    def _addresses(self, assignments: Iterable[Assignment]) -> dict[int, str | None]:
        """The PCI addresses of their GPUs, by position in PCI order."""
        uuids = {gpu.uuid for each in assignments for gpu in each.gpus.values()}
        cards = enumerate(self._inventory.cards)
        return {at: card.pci for at, card in cards if card.uuid in uuids}

    def _is_starting(self, is_wanted: bool, now: float) -> bool:
        """Whether the driver's first answer is still worth waiting for."""
        if self._start_up_ends is None:
            self._start_up_ends = now + (_WAIT_ONCE if self._once else _WAIT_AT_START) * is_wanted
        call = self._session.call
        has_failed = call.failure and not call.is_running and not self._session.is_open
        return now < self._start_up_ends and is_wanted and not (self._session.reading or has_failed)

    def _owed(self) -> list[Assignment]:
        """The ended jobs to whose totals the next reading will add."""
        return [each for each in self._usage.counting() if not each.job.live]

    def _next_due(self) -> float:
        due = [self._review_at, self._write_at, *(a.ask_at for a in self._assignments.values())]
        return min(due + [self._mapping_at] * bool(self._settings.read and self._usage.live))

    def _samples(self, assignments: Iterable[Assignment]) -> dict[JobKey, Sequence[Sample]]:
        samples: dict[JobKey, Sequence[Sample]] = {}
        for assignment in assignments:
            if assignment.gpus or assignment.released or assignment.job.samples:
                # One look cannot tell what a job has used so far.
                gpus = self._usage.gpus(
                    assignment, self._session.current, with_totals=not self._once
                )
                samples[assignment.job.key] = [*map(sample_of, gpus), _timeline_sample(gpus)]
        return samples

    def _write_mapping(self, is_review: bool, now: float) -> None:
        directory = self._settings.write
        if not directory or self._settings.only_looks:
            return
        wanted = mapping_writer.contents(
            (gpu, each.job.jobid) for each in self._usage.live for gpu in each.gpus.values()
        )
        if is_review or now >= self._write_at or wanted != self._written:
            self._written, self._write_at = wanted, math.inf
            write = partial(mapping_writer.reconcile, directory, wanted, self._settings.leave_empty)
            if not self._sources.attempt(
                "dcgm_mapping", "write", directory, lambda: write() or True
            ):
                self._write_at = now + _RETRY_WRITING


def _timeline_sample(gpus: Sequence[Gpu]) -> Sample:
    known = [gpu.utilization for gpu in gpus if gpu.utilization is not None]
    return Sample({GPU_UTILIZATION: in_units(sum(known) / len(known), 6) if known else None})


def sample_of(gpu: Gpu) -> Sample:
    values = {
        series.SHARED: gpu.shared,
        series.UTILIZATION: in_units(gpu.utilization, 4),
        series.MEMORY_USED: gpu.memory_used,
        series.BUSY: in_units(gpu.busy_seconds, 3),
        series.MEASURED: in_units(gpu.measured_seconds, 3),
        series.MEMORY_PEAK: gpu.memory_peak,
        series.MEMORY_TOTAL: gpu.memory_total,
        series.ENERGY: in_units(gpu.energy_joules, 3),
        series.SM_ACTIVE: in_units(gpu.sm_seconds, 3),
        series.TENSOR_ACTIVE: in_units(gpu.tensor_seconds, 3),
        series.ACTIVITY_MEASURED: in_units(gpu.activity_seconds, 3),
        series.UNCORRECTED_ERRORS: gpu.uncorrected_errors,
        **{series.THROTTLED[r]: in_units(s, 3) for r, s in (gpu.throttled_seconds or {}).items()},
    }
    labels = {
        "gpu": gpu.index,
        "uuid": gpu.uuid,
        "gpu_instance": gpu.instance,
        "minor": gpu.minor,
        "model": gpu.model,
        "instance_uuid": gpu.instance_uuid,
    }
    return Sample(values, series.GPU, labels)
