"""What the `srun` lines and the variables of a script ask of its job."""

import re

from jobmeter.schedulers.job_script import Word
from jobmeter.schedulers.script_body import NAMED_GPUS, ScriptBody
from jobmeter.schedulers.script_editor import tied
from jobmeter.schedulers.slurm import options
from jobmeter.schedulers.slurm.options import Option

_CPU_VARIABLES = r"SLURM_(?:JOB_)?CPUS_(?:PER_TASK|ON_NODE|PER_NODE|PER_GPU)"
_TASK_VARIABLES = r"SLURM_(?:NTASKS|NPROCS|NNODES|JOB_NUM_NODES)"
_CPUS_SET = r"(?:SRUN|SLURM)_CPUS_PER_TASK=(?![\"']?\$\{?SLURM_CPUS_PER_TASK)"
_IN_BACKGROUND = r"(?<![&>|<])&(?![&>])|\b(?:parallel|xargs)\b"
_OWN_END = r"SLURM_JOB_END_TIME|TimeLimit|[Tt]ime[Ll]eft|%[0-9.]{0,4}[lL]\b"
_OF_GPUS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket", "tres-per-task")
_BY_GPUS = ("ntasks-per-gpu", "cpus-per-gpu", "mem-per-gpu", "gpu-bind", "tres-bind")
_OF_TASKS = ("ntasks", "ntasks-per-node")


class SrunLines:
    """Each `least_` method gives an amount with its line, and declines where it cannot tell one."""

    def __init__(self, body: ScriptBody) -> None:
        self._body = body
        self._options: list[Option] = []
        for line, text in body.commands:
            launches = re.split(r"\bsrun(?=\s)", text)[1:]
            if not launches and (kept := re.match(r"\s*(?:export )?\w+=[\"'(]\s*(?=-)", text)):
                # Options in a variable may be srun's. A letter could be any program's.
                found = _leading_options(line, text[kept.end() :].rstrip(")"))
                self._options += [option for option in found if option.typed.startswith("--")]
            for launch in launches:
                self._options += _leading_options(line, launch)
        has_steps = body.line_with(r"\bsrun\s")
        self.run_side_by_side = bool(has_steps and body.line_with(_IN_BACKGROUND))

    def check_gpus(self) -> None:
        tied(self._line_of(*_OF_GPUS, *_BY_GPUS), "gives a step GPUs of its own")
        tied(self._body.line_with(NAMED_GPUS), "names or counts GPUs")

    def least_cpus_per_task(self, tasks: int) -> tuple[int, int]:
        counts = self._body.line_that_counts_cpus(_CPU_VARIABLES, _TASK_VARIABLES, tasks)
        tied(counts or self._body.line_with(_CPUS_SET), "names or counts CPUs")
        by_cpus = self._line_of("mem-per-cpu") or self._body.line_with("SLURM_MEM_PER_CPU")
        tied(by_cpus, "requests memory per CPU")
        tied(self._line_of("cpus-per-gpu", "tres-per-task", "mincpus"), "gives a step CPUs")
        for option in self._named(*_OF_TASKS, follows=_TASK_VARIABLES):
            if (options.count(option.value.text) or tasks + 1) > tasks:
                tied(option.value.line, "may start more tasks than the job has")
        own = self._named("cpus-per-task", follows="SLURM_CPUS_PER_TASK")
        return self._highest(own, [options.count(each.value.text) for each in own], "CPUs")

    def least_memory(self) -> tuple[int, int]:
        tied(self._line_of("mem-per-cpu", "mem-per-gpu"), "gives a step memory of its own")
        tied(self._body.line_with("SLURM_MEM_PER_"), "depends on the amount of memory")
        own = [option for option in self._named("mem") if option.value.text != "0"]
        return self._highest(own, [options.size(each.value.text) for each in own], "memory")

    def check_time(self, seconds: int) -> None:
        tied(self._body.line_with(_OWN_END), "depends on the time limit")
        for option in self._named("time", "time-min"):
            if not 0 < (options.duration(option.value.text) or 0) <= seconds:
                tied(option.value.line, "gives a step a longer time")

    def fewest_cpus(self, tasks: int, cpus_per_task: int, nodes: int) -> tuple[int, int]:
        """That any step has on a node, whose `tasks` are given. It gets only their memory."""
        line = 0
        for option in self._named(*_OF_TASKS, follows=_TASK_VARIABLES):
            own = options.count(option.value.text) or 1
            if option.name == "ntasks" and nodes > 1:
                own = tasks if own >= tasks * nodes else 1
            if own < tasks:
                tasks, line = own, option.value.line
        for option in self._named("cpus-per-task", follows="SLURM_CPUS_PER_TASK"):
            if (own := options.count(option.value.text) or 1) < cpus_per_task:
                cpus_per_task, line = own, option.value.line
        return tasks * cpus_per_task, line

    def _named(self, *names: str, follows: str = "") -> list[Option]:
        """Without those whose value is just a variable that `follows` the job's request."""
        variable = re.compile(rf"\$\{{?(?:{follows})(?::?-[0-9]+)?\}}?")
        named = (option for option in self._options if option.name in names)
        return [each for each in named if not (follows and variable.fullmatch(each.value.text))]

    def _line_of(self, *names: str) -> int:
        return next((option.value.line for option in self._named(*names)), 0)

    def _highest(self, own: list[Option], amounts: list[int | None], what: str) -> tuple[int, int]:
        highest = 0, 0
        for option, amount in zip(own, amounts, strict=True):
            if amount is None or self.run_side_by_side:
                tied(option.value.line, f"gives a step {what} of its own")
            highest = max(highest, (amount or 0, option.value.line))
        return highest


def _leading_options(line: int, text: str) -> list[Option]:
    """Those before the program, and after each `:` of a heterogeneous step."""
    found = []
    for part in text.split(" : "):
        words = [Word(word.replace('"', "").replace("'", ""), line) for word in part.split()]
        for option in options.read(words):
            if isinstance(option, Option):
                found.append(option)
            elif not option.text.startswith("$"):
                break
    return found
