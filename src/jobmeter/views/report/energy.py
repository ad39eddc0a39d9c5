"""A run's energy and carbon, with what they cover and how they were come by."""

from dataclasses import dataclass
from typing import Any

from jobmeter.model.energy import COVERS, Carbon, EnergyUse
from jobmeter.model.waste import SLACK_SECONDS
from jobmeter.views import formatting
from jobmeter.views.node_usage import NodeUsage
from jobmeter.views.report.job import Run

_NEARLY_ALL = 0.98
_BY_NAME = {
    "rapl": "the processors, and on some nodes the memory",
    "acpi": "what the firmware meters, most often the whole node",
    "cray": COVERS["node"].words,
}


@dataclass(frozen=True)
class RunEnergy:
    joules: float
    covers: str
    is_measured: bool | None  # False if a meter was divided, and None if the source does not tell
    gaps: list[str]  # what the figure leaves out

    def as_json(self, carbon: Carbon | None) -> dict[str, Any]:
        method = {True: "measured", False: "divided", None: None}[self.is_measured]
        return {
            "energy_joules": round(self.joules, 3),
            "energy_covers": self.covers,
            "energy_method": method,
            "energy_is_partial": bool(self.gaps),
            "carbon_grams": carbon and round(carbon.grams(self.joules), 6),
        }

    def sentences(self, carbon: Carbon | None) -> str:
        amount = "At least " * bool(self.gaps) + formatting.energy(self.joules)
        method = {
            True: "It is a measurement, since no other job shared the metered hardware.",
            False: "It is an estimate: each node's reading is divided among its jobs.",
            None: "It is the job's part of each node's reading.",
        }[self.is_measured]
        parts = [f"{amount}, for {self.covers}.", method]
        if self.gaps:
            parts.append(f"It leaves out {' and '.join(self.gaps)}.")
        if carbon:
            parts.append(
                f"That is {formatting.mass(carbon.grams(self.joules))} of CO2e, at "
                f"{carbon.grams_per_kwh:g} g/kWh and a PUE of {carbon.pue:g}."
            )
        return " ".join(parts)


def energy_of(run: Run) -> RunEnergy | None:
    uses = {usage: use for usage in run.usages if (use := usage.energy)}
    if not uses:
        return None
    gaps = []
    if lacking := run.node_count - len(uses):
        gaps.append(f"{lacking} of its {run.node_count} nodes")
    if gpus := sum(use.gpus_left_out for use in uses.values()):
        gaps.append(f"{formatting.counted(gpus, 'GPU')} whose energy is not known")
    if any(map(_has_unmetered_time, uses)):
        gaps.append("a part of its time")
    methods = {_was_alone(usage) if use.meter else True for usage, use in uses.items()}
    covers = list(dict.fromkeys(map(_covers, uses.values())))
    return RunEnergy(
        sum(use.joules for use in uses.values()),
        covers[0] if len(covers) == 1 else f"different parts of its nodes ({'; '.join(covers)})",
        False if False in methods else None if None in methods else True,
        gaps,
    )


def _covers(use: EnergyUse) -> str:
    gpus = "its GPUs" if use.added_gpus > 1 else "its GPU"
    if not use.meter:
        return f"{gpus} alone"
    words = COVERS[use.covers].words if use.covers else _BY_NAME[use.meter]
    return f"{words} ({use.meter})" + f", and {gpus}" * bool(use.added_gpus)


def _was_alone(usage: NodeUsage) -> bool | None:
    if not (metered := usage.figures.get("energy_metered_seconds_total")):
        return None
    return usage.figures.get("energy_alone_seconds_total", 0) >= _NEARLY_ALL * metered


def _has_unmetered_time(usage: NodeUsage) -> bool:
    if (metered := usage.figures.get("energy_metered_seconds_total")) is None:
        return usage.is_partial
    return metered < _NEARLY_ALL * usage.elapsed - SLACK_SECONDS
