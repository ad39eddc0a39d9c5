"""One round of the energy collector: read the meters, and let the jobs pay."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from jobmeter.base.files import read_file
from jobmeter.base.findings import CAPABILITY_FIX, Finding
from jobmeter.collectors.energy import meters, places, series
from jobmeter.collectors.energy.division import MeterAccount, Stake
from jobmeter.collectors.energy.idle import IdleLevel
from jobmeter.collectors.energy.meters import EnergyMeter, Values
from jobmeter.collectors.energy.payers import NodeSize, Payer, Payers
from jobmeter.collectors.protocol import Collector, Report, Round, Services, Surroundings
from jobmeter.model.energy import COVERS, COVERS_KEY
from jobmeter.model.job import JobView
from jobmeter.model.series import Sample, in_units

_SHORTEST = 1  # second between readings: finer ones would show what other jobs compute
_BUSY_FIELDS = (1, 2, 3, 6, 7)  # user, nice, system, irq and softirq
_FIXES = {
    "rapl": CAPABILITY_FIX,
    "acpi": "look for power monitoring in the firmware's settings, and load the module acpi_ipmi",
}


@dataclass
class _Ledger:
    """What is known of one meter."""

    account: MeterAccount = field(default_factory=MeterAccount)
    values: Values | None = None
    unread_seconds: float = 0  # since those


class EnergyCollector(Collector):
    def __init__(self, surroundings: Surroundings, services: Services) -> None:
        self._node, self._once = surroundings.node, surroundings.once
        self._services = services
        online = [core for core in self._node.cores if core is not None]
        cpus = len(online) or surroundings.sampling.node_cpus
        self._size = NodeSize(cpus, len(set(online)) or cpus)
        self._payers = Payers(services, self._size)
        self._meters: dict[str, EnergyMeter] = {}
        self._covers: dict[str, Any] = {}
        self._ledgers: dict[str, _Ledger] = {}
        self._find_at = -math.inf
        self._read_at: float | None = None
        self._read_time = 0.0  # of day
        self._busy: float | None = None
        self._is_new = self._works = True

    def collect(self, round: Round) -> Report:
        if self._once:
            return Report(is_idle=True)
        if self._is_new:
            self._is_new = False
            self._take_over(round)
        if self._read_at is not None and round.now < (allowed := self._read_at + _SHORTEST):
            return Report(success=self._works, wake_at=allowed, is_complete=False)
        if round.now >= self._find_at:
            self._find_meters(round.now)
        seconds = 0 if self._read_at is None else round.now - self._read_at
        found = {name: self._read(meter) for name, meter in self._meters.items()}
        busy_before, self._busy = self._busy, self._node_cpu_seconds()
        busy = 0 if self._busy is None or busy_before is None else self._busy - busy_before
        payers = self._payers.follow(round.jobs, round.now, seconds, round.time - seconds)
        self._read_at, self._read_time, self._works = round.now, round.time, all(found.values())
        charged = [self._charge(n, values, seconds, busy, payers) for n, values in found.items()]
        lone = _lone_holder(payers)
        for payer in payers if any(charged) else ():
            payer.add(series.METERED_TIME, payer.presence * seconds)
            payer.add(series.ALONE_TIME, payer.presence * seconds * (payer is lone))
        return Report(
            {payer.job.key: [payer.sample()] for payer in payers},
            list(self._node_samples()),
            {payer.job.key: self._covers for payer in payers if payer.totals},
            memo=self._memo(),
            success=self._works,
        )

    def findings(self, jobs: Sequence[JobView]) -> Iterable[Finding]:
        self._find_meters(0)
        for name, meter in self._meters.items():
            try:
                self._services.calls.run(name, meter.read)
            except (OSError, ValueError) as error:
                yield Finding(
                    "warn", f"energy meter {name} cannot be read: {error}", _FIXES.get(name, "")
                )
            else:
                yield Finding("ok", f"energy meter {name} covers {COVERS[meter.covers].words}")
        if places.rapl_zones(self._node) and "rapl" not in self._meters:
            is_apu = meters.has_apu(self._node)
            why = (
                "the GPUs' energy already includes the CPUs'"
                if is_apu
                else "it has no zone for a CPU package"
            )
            yield Finding("ok", f"energy meter rapl is not used, since {why}")

    def _find_meters(self, now: float) -> None:
        self._find_at = now + places.LOOK_AGAIN
        calls = self._services.calls
        found = calls.attempt("energy", "find", "the meters", lambda: meters.find(self._node))
        self._meters = self._meters if found is None else found
        self._covers = {COVERS_KEY: {name: meter.covers for name, meter in self._meters.items()}}

    def _read(self, meter: EnergyMeter) -> Values | None:
        return self._services.calls.attempt("energy", meter.name, meter.files[0], meter.read)

    def _node_cpu_seconds(self) -> float | None:
        with suppress(OSError, ValueError, IndexError):
            words = read_file(f"{self._node.proc}/stat").partition(b"\n")[0].split()
            return sum(int(words[at]) for at in _BUSY_FIELDS) / os.sysconf("SC_CLK_TCK")
        return None

    def _charge(
        self, name: str, values: Values | None, seconds: float, busy: float, payers: list[Payer]
    ) -> bool:
        """Whether the meter told what was used."""
        meter, ledger = self._meters[name], self._ledgers.setdefault(name, _Ledger())
        ledger.unread_seconds = span = ledger.unread_seconds + seconds
        if not values:
            return False
        before, ledger.values, ledger.unread_seconds = ledger.values, values, 0
        if not (span and before and before.keys() == values.keys()):
            return False
        if (joules := meter.joules(before, values, span)) is None:
            return False
        has_gpus = COVERS[meter.covers].has_gpus
        stakes = [
            Stake(
                payer.share * payer.presence,
                payer.cpu_seconds,
                payer.gpu_debts.pop(name, 0) + payer.gpu_joules if has_gpus else 0,
            )
            for payer in payers
        ]
        busy = max(busy, sum(stake.cpu_seconds for stake in stakes))
        idle = ledger.account.idle
        if span == seconds and joules:
            if not (has_gpus and any(map(_holds_gpus, payers))):
                idle.observe(joules / seconds, min(1, busy / seconds / self._size.cpus))
            elif idle.watts is None:  # the CPUs do not show how busy such a node is
                idle.observe(joules / seconds, 1)
        if (lone := _lone_holder(payers)) and lone.presence == 1:
            paid, settled = [joules * (payer is lone) for payer in payers], 1.0
            ledger.account.book(joules, joules)
        else:
            paid, settled = ledger.account.divide(joules, span, busy, stakes)
        for payer, stake, amount in zip(payers, stakes, paid, strict=True):
            payer.add(series.OF_JOB[name], amount)
            # The GPUs are read at other moments than the meter, so they can be ahead of it.
            if settled < 1 and payer.job.live:
                payer.gpu_debts[name] = (1 - settled) * stake.gpu_joules
        return True

    def _node_samples(self) -> Iterator[Sample]:
        for name, ledger in self._ledgers.items():
            if ledger.values:
                values = {
                    series.OF_NODE: in_units(ledger.account.total, 3),
                    series.UNATTRIBUTED: in_units(ledger.account.unattributed, 3),
                    series.IDLE_POWER: in_units(ledger.account.idle.watts, 3),
                }
                yield Sample(values, series.METER, {"meter": name})

    def _memo(self) -> dict[str, Any]:
        ledgers = {name: asdict(ledger) for name, ledger in self._ledgers.items()}
        return {"time": self._read_time, "busy": self._busy, "meters": ledgers}

    def _take_over(self, round: Round) -> None:
        """The counters ran on while no agent did, so that time is divided as any other."""
        memo, is_of_this_boot = self._services.memo()
        for name, saved in memo.get("meters", {}).items():
            idle = IdleLevel(**saved["account"]["idle"])
            ledger = self._ledgers[name] = _Ledger(MeterAccount(idle=idle))
            if is_of_this_boot:
                ledger.account = MeterAccount(**{**saved["account"], "idle": idle})
                ledger.values, ledger.unread_seconds = saved["values"], saved["unread_seconds"]
        if memo and is_of_this_boot and (away := round.time - memo["time"]) >= 0:
            self._read_at, self._busy = round.now - away, memo["busy"]


def _lone_holder(payers: Sequence[Payer]) -> Payer | None:
    """The job that had the whole node to itself."""
    return payers[0] if len(payers) == 1 and payers[0].share >= 1 else None


def _holds_gpus(payer: Payer) -> bool:
    return bool(payer.job.facts.allocation.gpus or payer.gpu_mark)
