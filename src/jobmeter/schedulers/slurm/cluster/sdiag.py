"""The controller's statistics, from the text of `sdiag`, which has no JSON before 23.02."""

import re

from jobmeter.base.commands import CommandError
from jobmeter.model.queue import Statistics

_MICROSECOND = 1_000_000
_SECTIONS = {
    "Main schedule statistics": "main",
    "Main scheduler exit": "main exit",
    "Backfilling stats": "backfill",
    "Backfill exit": "backfill exit",
}
_VALUE = re.compile(r"(.+?):\s*(?:([0-9]{1,20})(?: microseconds)?|.*\(([0-9]{1,20})\))")
_TIMESTAMP = re.compile(r"(sdiag output at|Data since) .*\(([0-9]{1,20})\)")
_CALL = re.compile(r"(\S+?)\s*\(\s*[0-9]+\) count:([0-9]{1,20}) .*total_time:([0-9]{1,20})\b")


def parse(text: str) -> Statistics:
    """The statistics. In `raw`, a name is sdiag's own, after its section's: `main/Last cycle`."""
    if not text.endswith("\n") or "Remote Procedure Call statistics" not in text:
        raise CommandError("the reply of sdiag is cut short")
    summary, _, rest = text.partition("Remote Procedure Call statistics by message type")
    raw = _raw_values(summary)
    calls = _CALL.findall(rest.partition("Remote Procedure Call statistics by user")[0])

    def by_cycle(line: str, unit: int = 1) -> dict[str, float]:
        return pick({cycle: f"{cycle}/{line}" for cycle in ("main", "backfill")}, unit)

    def pick(keys: dict[str, str], unit: int = 1) -> dict[str, float]:
        return {label: raw[key] / unit for label, key in keys.items() if key in raw}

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
    return Statistics(families, raw)


def _raw_values(summary: str) -> dict[str, int]:
    raw: dict[str, int] = {}
    section = ""
    for line in summary.splitlines():
        if line[:1].strip():
            section = next((v for k, v in _SECTIONS.items() if line.startswith(k)), line)
        prefix = f"{section}/" if line[:1].isspace() else ""
        if line.startswith("Backfilling stats"):
            raw["backfill/active"] = int("in the middle of" in line)
        elif match := _TIMESTAMP.fullmatch(line) or _VALUE.fullmatch(line.strip()):
            raw[prefix + match[1]] = int(match[2] or match[3])
    return raw
