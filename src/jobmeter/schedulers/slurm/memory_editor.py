"""Changes a Slurm job's memory, or keeps it while its CPUs or GPUs change."""

from collections.abc import Sequence

from jobmeter.model.request import Grant, Submission
from jobmeter.schedulers.job_script import Splice
from jobmeter.schedulers.script_editor import (
    ALREADY_ENOUGH,
    MIB,
    NAME_THE_SCRIPT,
    WHOLE_NODES,
    Declined,
    counted,
    division,
    exceeds,
    in_units,
    part_of,
    sentences,
    within,
)
from jobmeter.schedulers.slurm import options
from jobmeter.schedulers.slurm.line_editor import SbatchLineEditor
from jobmeter.schedulers.slurm.options import MEMORY_FORMS
from jobmeter.schedulers.submit_side import format_memory

UNEVEN = (
    "Its tasks are not known to be spread evenly, and the next run may spread them differently."
)


class SlurmMemoryEditor(SbatchLineEditor):
    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self._memory_form = next((name for name in MEMORY_FORMS if name in self._asked), "")
        self._cpu_form = self._layout.cpu_form()  # these three follow the edits
        self._cpus_changed = False
        self._gpu_counts = [share.gpus or 0 for share in self.shares]
        if self.source and not self.is_another_job:
            self._check_memory()

    def _check_memory(self) -> None:
        each = self._memory_each()
        for share, times in zip(self.shares, self._memory_units(), strict=True):
            if each and times and share.memory:
                # With --hint, either the threads or the cores may count.
                either = (times, share.cpus, share.cores) if self._is_by_cpu else (times,)
                if share.memory not in (each * n for n in either if n):
                    self._differs(self._asked[self._memory_form].typed, in_units(share.memory))
                    return

    def _memory(self, wanted: Sequence[int], most: int | None) -> Grant:
        had, form = self._had_memory(), self._memory_form
        is_cut, floor = not exceeds(wanted, had), ""
        if is_cut or form != "mem" or not 0 < self._memory_each() < max(wanted):
            self._need_own_script()
        if form and not self._memory_each() and not is_cut:
            raise Declined(f"With {self._asked[form].typed} it has all of a node's memory.")
        if is_cut:
            if self._layout.is_exclusive:
                raise Declined(WHOLE_NODES)
            least, line = self._steps.least_memory()
            if least > min(wanted):
                wanted = [max(wish, least) for wish in wanted]
                floor = f"Line {line} of the script gives a step {in_units(least)}."
        name = form or ("mem-per-cpu" if self._steps.run_side_by_side else "mem")
        each, amounts, remark = self._divide(name, wanted, is_cut)
        if most and max(amounts) > most and name != "mem" and self._can_be_by_node():
            name = "mem"
            each, amounts, remark = self._divide(name, wanted, is_cut)
        within(most, amounts)
        is_as_written = name == form and form not in self._changes and self.source
        if not is_cut and is_as_written and each < self._memory_each():
            raise Declined(ALREADY_ENOUGH)
        is_no_less = any(own and new >= own for new, own in zip(amounts, had, strict=True))
        if is_cut and is_no_less and (floor or remark or name != "mem"):
            raise Declined(self._no_less(sentences(floor, remark), max(wanted)))
        self._put_memory(name, each)
        is_bound = name == "mem" and self._layout.nodes == 1
        pinned = "" if is_bound or self.is_another_job else self._pin()
        return Grant(amounts, sentences(floor, remark, pinned))

    def _divide(self, name: str, wanted: Sequence[int], is_cut: bool) -> tuple[int, list[int], str]:
        """The option's amount, what each node then has, and the arithmetic."""
        layout, wish = self._layout, max(wanted)
        is_loose = is_cut and layout.pins() is None
        if name == "mem":
            self._need_own_memory_line()
            if is_loose and layout.nodes > 1:
                wish = sum(wanted)
                remark = f"{UNEVEN} So each node gets what all need together, {in_units(wish)}."
                return wish, [wish] * layout.nodes, remark
            return wish, [wish] * layout.nodes, ""
        noun, why = "CPU" if name == "mem-per-cpu" else "GPU", ""
        units = self._gpu_counts if noun == "GPU" else self._counted_cpus()
        if not all(units):
            raise Declined(f"Its {noun}s are not known on every node, so set --{name} by hand.")
        pairs = zip(wanted, units, strict=True)
        wish, parts = max(pairs, key=lambda pair: pair[0] / pair[1])
        if is_loose or (is_cut and noun == "CPU" and not layout.tasks_per_node):
            wish, parts = max(wanted), 1 if noun == "GPU" else layout.count("cpus-per-task") or 1
            why = f"{UNEVEN} So each task gets what a whole node needs."
        elif is_cut and noun == "CPU":
            wish, (parts, line) = max(wanted), self._fewest_cpus()
            if line:
                why = f"The step on line {line} gets the memory of only {counted(parts, 'CPU')}."
        each = part_of(wish, parts)
        remark = sentences(why, division(wish, parts, noun, format_memory(each, "M", "G")))
        return each, [each * count for count in units], remark

    def _fewest_cpus(self) -> tuple[int, int]:
        """Those asked for, since a step's memory is not rounded up to whole cores."""
        layout, form = self._layout, self._cpu_form
        tasks, each = layout.tasks_per_node or 1, layout.count("cpus-per-task") or 1
        if form and form.name == "cpus-per-task":
            each = form.each
        fewest, line = self._steps.fewest_cpus(tasks, each, layout.nodes)
        if form and form.name == "cpus-per-gpu" and not line:
            fewest = form.each * form.units
        return min(fewest, *self._counted_cpus()), line

    def _no_less(self, arithmetic: str, wish: int) -> str:
        if self._layout.pins() is not None:
            return sentences(arithmetic, "That would not lower the request.")
        return sentences(
            UNEVEN,
            f"With --nodes and --ntasks-per-node fixed, {in_units(wish)} on each node is enough.",
            "" if self.source else NAME_THE_SCRIPT,
        )

    @property
    def _is_by_cpu(self) -> bool:
        return self._memory_form == "mem-per-cpu"

    def _memory_each(self) -> int:
        return options.size(self._layout.text(self._memory_form)) or 0

    def _memory_units(self) -> list[int]:
        """How many times the option counted on each node, or 0."""
        if self._memory_form == "mem-per-gpu":
            return [share.gpus or 0 for share in self.shares]
        if not self._is_by_cpu:
            return [1] * len(self.shares)
        if not self.source:
            return [(share.memory or 0) // self._memory_each() for share in self.shares]
        is_by_core = self._layout.has_one_thread_per_core
        return [(share.cores if is_by_core else share.cpus) or 0 for share in self.shares]

    def _counted_cpus(self) -> list[int]:
        """Those by which the next run's memory is counted."""
        if (form := self._cpu_form) and self._cpus_changed:
            return [form.each * form.units] * len(self.shares)
        return self._memory_units() if self._is_by_cpu else [s.cpus or 0 for s in self.shares]

    def _had_memory(self) -> list[int | None]:
        pairs = zip(self.shares, self._memory_units(), strict=True)
        return [share.memory or self._memory_each() * units or None for share, units in pairs]

    def _need_memory_kept(self) -> None:
        if self._memory_form in ("", "mem-per-cpu") and not all(self._had_memory()):
            if not self.source:
                raise Declined(f"Its memory may be requested per CPU. {NAME_THE_SCRIPT}")
        elif not self._memory_form:
            self._need_own_memory_line()

    def _keep_memory(self) -> str:
        """After a change of CPUs or GPUs. With no option, a site's default may count by either."""
        had = max(memory or 0 for memory in self._had_memory())
        if not had or (self._memory_form and not self._memory_each()):
            return ""
        name = self._memory_form or ("mem-per-cpu" if self._steps.run_side_by_side else "mem")
        counts = {"mem-per-cpu": self._counted_cpus(), "mem-per-gpu": self._gpu_counts}
        parts = max(1, min(counts.get(name, [1])))
        # Rounding up could pass what the node has.
        if had % (parts * MIB) and self._can_be_by_node():
            name, parts = "mem", 1
        self._put_memory(name, part_of(had, parts))
        if not self._memory_form:
            return (
                "Memory is now requested explicitly, so that it does not shrink with the CPUs or "
                "GPUs."
            )
        noun = "CPU" if self._is_by_cpu else "GPU"
        return f"Its memory is requested per {noun}, so that line changes too."

    def _can_be_by_node(self) -> bool:
        is_plain = not (self._is_component or self._steps.run_side_by_side)
        is_read = self.body.line_with("SLURM_MEM_PER_")
        return is_plain and not is_read and self._layout.pins() is not None

    def _need_own_memory_line(self) -> None:
        """A component's --mem also holds for the next, unless that has its own."""
        following = self._components[self._index + 1 :][:1]
        if (self._is_component and not self.source) or any(
            "mem" not in component.in_force for component in following
        ):
            raise Declined(
                "In a heterogeneous job, a component's --mem also applies to those after it. Give "
                "each component its own --mem by hand."
            )

    def _put_memory(self, name: str, amount: int) -> None:
        self._undo(*MEMORY_FORMS)
        option = self._asked.get(self._memory_form)
        if option and option.name == name and amount == self._memory_each():
            return
        spelled = format_memory(amount, *(("mb", "gb") if option and option.resource else "MG"))
        if option and option.name != name:
            line, place = f"#SBATCH --{name}={spelled}", self._components[self._index].place
            splices = [*self._without(option.name), Splice(place, place, f"{line}\n")]
            self._change(name, line, option.typed, splices)
        else:
            self._put(name, spelled)
