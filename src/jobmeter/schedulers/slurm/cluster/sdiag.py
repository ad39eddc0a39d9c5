"""The controller's statistics, from the text of `sdiag`, which has no JSON before 23.02."""

import re
from dataclasses import dataclass, field

from jobmeter.base.commands import CommandError
from jobmeter.model.queue import Statistics

_MICROSECOND = 1_000_000
_SECTIONS = {
    "Main schedule statistics": "main",
    "Main scheduler exit": "main exit",
    "Backfilling stats": "backfill",
    "Backfill exit": "backfill exit",
}
_FIGURE = re.compile(r"(.+?):\s*(?:([0-9]{1,20})(?: microseconds)?|.*\(([0-9]{1,20})\))")
_MOMENT = re.compile(r"(sdiag output at|Data since) .*\(([0-9]{1,20})\)")
_CALL = re.compile(r"(\S+?)\s*\(\s*[0-9]+\) count:([0-9]{1,20}) .*total_time:([0-9]{1,20})\b")


@dataclass
class Sdiag(Statistics):
    # By sdiag's own words, after their section's where it has one: "main/Last cycle".
    figures: dict[str, int] = field(default_factory=dict)


def parse(text: str) -> Sdiag:
    if not text.endswith("\n") or "Remote Procedure Call statistics" not in text:
        raise CommandError("the reply of sdiag is cut short")
    summary, _, rest = text.partition("Remote Procedure Call statistics by message type")
    figures = _figures(summary)
    calls = _CALL.findall(rest.partition("Remote Procedure Call statistics by user")[0])

    def by_cycle(figure: str, unit: int = 1) -> dict[str, float]:
        return pick({cycle: f"{cycle}/{figure}" for cycle in ("main", "backfill")}, unit)

    def pick(keys: dict[str, str], unit: int = 1) -> dict[str, float]:
        return {label: figures[key] / unit for label, key in keys.items() if key in figures}

    families = {
        "cycle_last_seconds": by_cycle("Last cycle", _MICROSECOND),
        "cycle_mean_seconds": by_cycle("Mean cycle", _MICROSECOND),
        "cycle_max_seconds": by_cycle("Max cycle", _MICROSECOND),
        "cycles_total": by_cycle("Total cycles"),
        "cycle_jobs": by_cycle("Last queue length"),
        "backlog": pick({"nodes": "Agent queue size", "accounting": "DBD Agent queue size"}),
        "threads": pick({"": "Server thread count"}),
        "backfilled_jobs_total": pick(
            {"": "backfill/Total backfilled jobs (since last slurm start)"}
        ),
        "calls_total": {call: float(count) for call, count, _ in calls},
        "call_seconds_total": {call: int(spent) / _MICROSECOND for call, _, spent in calls},
    }
    return Sdiag(families, figures)


def _figures(summary: str) -> dict[str, int]:
    figures: dict[str, int] = {}
    section = ""
    for line in summary.splitlines():
        if line[:1].strip():
            section = next((v for k, v in _SECTIONS.items() if line.startswith(k)), line)
        prefix = f"{section}/" if line[:1].isspace() else ""
        if line.startswith("Backfilling stats"):
            figures["backfill/active"] = int("in the middle of" in line)
        elif match := _MOMENT.fullmatch(line) or _FIGURE.fullmatch(line.strip()):
            figures[prefix + match[1]] = int(match[2] or match[3])
    return figures
