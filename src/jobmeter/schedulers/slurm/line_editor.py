"""Reads a Slurm job's options, writes its directives, and changes its time."""

import re

from jobmeter.model.request import Grant, Submission
from jobmeter.schedulers.job_script import JobScript, Splice
from jobmeter.schedulers.script_editor import (
    ScriptEditor,
    ceiling,
    counted,
    sentences,
)
from jobmeter.schedulers.slurm import directives, options
from jobmeter.schedulers.slurm.directives import Component
from jobmeter.schedulers.slurm.layout import TaskLayout, from_copy
from jobmeter.schedulers.slurm.options import MEMORY_FORMS
from jobmeter.schedulers.slurm.steps import SrunLines
from jobmeter.schedulers.submit_side import format_time_limit

_CLASHES = {
    **dict.fromkeys(MEMORY_FORMS, "any --mem, --mem-per-cpu or --mem-per-gpu"),
    "cpus-per-task": "any --cpus-per-task or --cpus-per-gpu",
    "gres": "any --gres or --gpus-per-node",
    "time": "any --time or --time-min",
}
_LINE_START, _LINE_END = re.compile(r"#SBATCH\s*"), re.compile(r"\s*")
_SIGNAL_SLACK = 60  # seconds by which Slurm may send --signal early


class SbatchLineEditor(ScriptEditor):
    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        index = submission.display_id.partition("+")[2]
        self._is_component = bool(index)
        self._components = [Component(0, list(from_copy(self.copy, submission).values()))]
        self._index = 0
        if self.source:
            self._read_script(self.source, options.count(index))
        self._asked = self._components[self._index].in_force
        self._layout = TaskLayout(self._asked, submission, self.copy)
        self._steps = SrunLines(self.body)
        if self.source and not self.is_another_job:
            for asked, had in self._layout.differences():
                self._differs(asked, had, is_layout=True)
            if "time-min" not in self._asked:
                self._check_time(self._asked_time())

    def _read_script(self, script: JobScript, index: int | None) -> None:
        found = directives.read(script)
        self._components = found.components
        if found.ignored:
            self._warnings.append(
                f"sbatch ignores line {found.ignored[0]} of the script: a directive must begin "
                "its line, and come before the first command."
            )
        if found.lsf_line:
            self.is_another_job = True
            self._warnings.append(
                f"sbatch also reads the #BSUB line {found.lsf_line}, so nothing is lowered."
            )
        parts = len(self._components)
        if parts > 1 and index is None:
            asked = f"a heterogeneous job of {parts} components"
            self._differs(asked, "no id such as 40+0 that names one", is_layout=True)
        elif (index or 0) >= parts:
            self._differs(counted(parts, "component"), f"one numbered {index}", is_layout=True)
        else:
            self._index = index or 0

    def _time(self, seconds: int) -> Grant:
        asked, limit = self._asked_time(), self.submission.time_limit
        self._may_set_time(seconds, asked)
        target, remark = ceiling(seconds, 60) * 60, ""
        if signals := [c.in_force["signal"] for c in self._components if "signal" in c.in_force]:
            lead = max(options.signal_lead(signal.value.text) or 0 for signal in signals)
            longer = ceiling(seconds + lead + _SIGNAL_SLACK, 60) * 60
            remark = f"Its --signal comes up to {lead + _SIGNAL_SLACK} s before the limit"
            # More than it had could be more than its partition grants.
            if longer <= (limit or asked or longer):
                target, remark = longer, f"{remark}, which makes {format_time_limit(longer)}."
            elif target < (had := limit or asked or 0):
                target, remark = had, f"{remark}, so it keeps {format_time_limit(had)}."
            else:
                remark = ""
        if target < (asked or limit or target + 1):
            self._steps.check_time(target)
        # Later components take the first one's time unless they have their own.
        for index, component in enumerate(self._components):
            own, least = (component.in_force.get(name) for name in ("time", "time-min"))
            if options.duration(own.value.text) != target if own else not index:
                self._put("time", format_time_limit(target), index)
            if least and (options.duration(least.value.text) or 0) > target:
                self._put("time-min", format_time_limit(target), index)
            elif least and options.duration(least.value.text) != target:
                remark = sentences(remark, f"With {least.typed}, Slurm may still give it less.")
        return Grant([target], remark)

    def _asked_time(self) -> int | None:
        times = (c.in_force.get("time") for c in reversed(self._components[: self._index + 1]))
        return next((options.duration(option.value.text) for option in times if option), None)

    def _pin(self) -> str:
        pins = {
            name: n for name, n in (self._layout.pins() or {}).items() if name not in self._changes
        }
        for name, count in pins.items():
            self._put(name, str(count))
        return "The new lines keep its tasks spread over the nodes as they were." if pins else ""

    def _put(self, name: str, value: str, index: int | None = None) -> None:
        index = self._index if index is None else index
        component = self._components[index]
        key, line = name if index == self._index else f"{name} {index}", f"#SBATCH --{name}={value}"
        clashes = _CLASHES.get(name, f"any --{name}")
        if not (option := component.in_force.get(name)):
            self._add(key, line, component.place, clashes)
            return
        if option.resource:
            line = f"#PBS -l {option.resource}={value}"
        # The copy does not tell which of two options a job with GPUs was given.
        is_sure = (
            self.source or name in MEMORY_FORMS or not any(share.gpus for share in self.shares)
        )
        self._change(key, line, option.typed if is_sure else clashes, option.value.becomes(value))

    def _remove(self, name: str) -> None:
        self._change(name, "", self._asked[name].typed, self._without(name))

    def _without(self, name: str) -> list[Splice]:
        """Each time that it is given, with the line if it has that to itself."""
        splices = []
        for option in self._components[self._index].given:
            if option.name == name and self.source:
                start, end = option.extent
                line = self.source.lines[option.value.line - 1]
                text = self.source.text
                is_first = _LINE_START.fullmatch(text, line.start, start)
                if is_first and _LINE_END.fullmatch(text, end, line.end):
                    start, end = line.start, line.end
                splices.append(Splice(start, end))
        return splices
