"""A command as the subject of a report."""

import re
import time
from dataclasses import dataclass

from jobmeter.model.waste import SLACK_SECONDS
from jobmeter.views import formatting
from jobmeter.views.report.from_records import usage_of
from jobmeter.views.report.job import ReportedJob, Run
from jobmeter.wrapper.child import Child
from jobmeter.wrapper.enclosure import Enclosure
from jobmeter.wrapper.measurement import Measurement

_SECONDS_TO_STOP = 90  # after a limit, within which a scheduler enforces it


class CommandRun(Run):
    """Unlike a node, it is told the command's own exit status."""

    @property
    def timed_out(self) -> bool:
        return self.labels.get("outcome") == "timeout"

    @property
    def state(self) -> str:
        return "completed" if self.exit_code == 0 and not self.timed_out else super().state


@dataclass
class ReportedCommand(ReportedJob):
    @property
    def title(self) -> str:
        job = f" in job {self.labels['jobid']}" if "jobid" in self.labels else ""
        return f"Command {self.labels['command']}{job}"


def reported(
    name: str, measurement: Measurement, enclosure: Enclosure, child: Child, was_told_to_stop: bool
) -> ReportedCommand:
    record, end = measurement.record(), child.ended_time or time.time()
    record["read_time_seconds"] = end
    record.pop("unobserved", None)  # what the kernel has counted covers the first moments
    if need := record.pop("memory_needed_peak_bytes", 0):
        record["memory_needed_peak_bytes"] = need
        record["memory_peak_bytes"] = max(need, record.get("memory_peak_bytes", 0))
    else:  # it was over before the first sample
        record = {k: v for k, v in record.items() if not re.fullmatch("memory_.*peak_bytes", k)}
    if (code := child.returncode) is not None:
        record |= {
            "running": 0,
            "end_time_seconds": end,
            "exit_code": 128 - code if code < 0 else code,
        }
    usage = usage_of(record["node"], [record], {})
    usage.seen = end
    for label in ("jobid", "scheduler", "name"):
        usage.labels.pop(label, None)
    usage.labels["command"] = name
    command = ReportedCommand([run := CommandRun([usage])])
    if not enclosure.job:
        return command

    usage.labels |= {"jobid": enclosure.job.jobid, "scheduler": enclosure.scheduler}
    usage.memory_beside = measurement.others_memory()
    run.unnamed_nodes = max(0, (enclosure.facts.allocation.nodes or 1) - 1)
    if was_told_to_stop and -1 <= end - (limit_time(enclosure, child) or 0) <= _SECONDS_TO_STOP:
        usage.labels["outcome"], usage.figures["running"] = "timeout", 0
    command.conditions.append("the job runs nothing but this command")
    command.notes.append(f"jobmeter measured only this command, and only on {usage.node}.")
    others, earlier = (
        measurement.others_cpu_seconds(),
        child.start_time - (enclosure.facts.start_time or end),
    )
    if enclosure.job.is_one_of_many_tasks:
        run.is_in_doubt = True
        command.notes.append("It was one of several tasks, and the others are not in the figures.")
    elif others > 1 + 0.05 * run.elapsed + 0.1 * (run.cpu_seconds or 0):
        run.is_in_doubt = True
        used = formatting.duration(others)
        command.notes.append(f"Other processes of the job used {used} of CPU time meanwhile.")
    elif earlier > SLACK_SECONDS:
        ran = formatting.duration(earlier)
        command.doubt = f"The job had run for {ran} before this command, so nothing is lowered."
    return command


def limit_time(enclosure: Enclosure, child: Child) -> float | None:
    """The time of day at which the job's time limit runs out."""
    facts = enclosure.facts
    return facts.time_limit and (facts.start_time or child.start_time) + facts.time_limit
