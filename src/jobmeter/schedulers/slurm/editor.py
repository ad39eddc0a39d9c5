"""Changes a Slurm job's request. docs/users/job-scripts.md has the rules."""

from collections.abc import Sequence

from jobmeter.model.request import Grant
from jobmeter.schedulers.script_body import MPI_LAUNCHER
from jobmeter.schedulers.script_editor import (
    NAME_THE_SCRIPT,
    WHOLE_NODES,
    Declined,
    ceiling,
    counted,
    sentences,
    tied,
)
from jobmeter.schedulers.slurm import options
from jobmeter.schedulers.slurm.layout import CpuForm
from jobmeter.schedulers.slurm.memory_editor import UNEVEN, SlurmMemoryEditor
from jobmeter.schedulers.slurm.options import Option

# With one of these, a job that has no GPU may be refused.
_NEED_GPUS = (
    *("partition", "qos", "constraint", "reservation", "nodelist", "cpus-per-gpu", "mem-per-gpu"),
    *("gpu-bind", "gpu-freq", "gres-flags", "tres-bind"),
)


class SlurmEditor(SlurmMemoryEditor):
    def _gpus(self, wanted: Sequence[int]) -> Grant:
        self._need_own_script()
        layout, wish = self._layout, max(wanted)
        if layout.is_exclusive:
            raise Declined(WHOLE_NODES)
        self._steps.check_gpus()
        option, units = self._gpu_option(wish)
        ((entry, had),) = options.gpu_entries(option)
        is_last = len(option.value.split(",")) == 1
        can_go = self.source and is_last and not any(name in self._asked for name in _NEED_GPUS)
        each = max(ceiling(wish, units), 0 if can_go else 1)
        remark = ""
        if each and not wish:
            remark = (
                f"Its partition may refuse a job with no GPU. To use none, remove {option.typed}"
                " and choose a partition that has none."
            )
        elif units > 1 and each:
            remark = f"That is {each} for each of a node's {units} tasks."
        if each >= had:
            raise Declined(remark or f"With {option.typed} it cannot have fewer.")
        is_by_gpu = self._memory_form in ("", "mem-per-gpu")
        if is_by_gpu:
            self._need_memory_kept()
        self._gpu_counts = [each * units] * layout.nodes
        if each:
            self._put_gpus(option, entry, each)
        else:
            self._remove(option.name)
        kept = self._keep_cpus()
        if is_by_gpu or (self._cpus_changed and self._is_by_cpu):
            kept = sentences(kept, self._keep_memory())
        return Grant(self._gpu_counts, sentences(remark, kept, self._pin()))

    def _gpu_option(self, wish: int) -> tuple[Option, int]:
        """The one that asks for GPUs, and how many times it counts on a node."""
        layout, found = self._layout, self._layout.gpu_options()
        by_hand = f"Ask for {counted(wish, 'GPU')} on each node by hand, with the same tasks."
        gpus = sum(self._gpu_counts)
        if "ntasks-per-gpu" in self._asked:
            raise Declined("With --ntasks-per-gpu, fewer GPUs would be fewer tasks.")
        if not self.source:
            may_be_by_gpu = "ntasks-per-node" not in self._asked and (layout.tasks or gpus) >= gpus
            is_by_task = [option.name for option in found] == ["gpus-per-task"]
            if not found or (may_be_by_gpu and not is_by_task) or not self._cpu_form:
                raise Declined(f"{by_hand} {NAME_THE_SCRIPT}")
        if len(found) != 1 or len(options.gpu_entries(found[0])) != 1 or layout.by_hardware:
            raise Declined(
                "It asks for GPUs in several ways, or its request depends on the node's hardware. "
                f"{by_hand}"
            )
        if layout.pins() is None or (found[0].name == "gpus" and layout.nodes > 1):
            raise Declined(f"The next run may spread its GPUs differently. {by_hand}")
        if not self._cpu_form:
            raise Declined(f"Its number of CPUs may depend on its number of GPUs. {by_hand}")
        return found[0], (layout.tasks_per_node or 1) if found[0].name == "gpus-per-task" else 1

    def _put_gpus(self, option: Option, entry: str, each: int) -> None:
        new = f"{entry.rstrip('0123456789')}{each}"
        entries = (new if old.text == entry else old.text for old in option.value.split(","))
        self._put(option.name, ",".join(entries))

    def _keep_cpus(self) -> str:
        if not (form := self._cpu_form) or form.name != "cpus-per-gpu":
            return ""
        gpus, self._cpus_changed = self._gpu_counts[0], True
        self._put_cpus(CpuForm(form.name, ceiling(form.each * form.units, gpus), gpus))
        return "Its CPUs are requested per GPU, so that line changes too."

    def _cpus(self, wanted: Sequence[int]) -> Grant:
        self._need_own_script()
        layout, wish = self._layout, max(wanted)
        form = self._editable_cpu_form(wish)
        each, remark = self._cpus_each(form, wish)
        self._need_memory_kept()
        self._cpus_changed = True
        self._put_cpus(CpuForm(form.name, each, form.units))
        kept = self._keep_memory() if self._memory_form in ("", "mem-per-cpu") else ""
        amount = each * form.units * self._threads_unasked()
        return Grant([amount] * layout.nodes, sentences(remark, kept, self._pin()))

    def _threads_unasked(self) -> int:
        """How many of a share's CPUs come with each that is asked for."""
        return self.shares[0].cpus_per_core if self._layout.has_one_thread_per_core else 1

    def _cpus_each(self, form: CpuForm, wish: int) -> tuple[int, str]:
        """The option's new amount, and the arithmetic."""
        layout, unasked = self._layout, self._threads_unasked()
        tasks, needed = layout.tasks_per_node or 1, ceiling(wish, unasked)
        steps = [f"It asks for one CPU of each core, which makes {needed}."] * (unasked > 1)
        if needed < tasks:
            if form.each * form.units <= tasks:
                raise Declined(
                    f"Each of a node's {tasks} tasks needs a CPU, so it can request fewer CPUs "
                    "only with fewer tasks."
                )
            needed = tasks
            steps.append(f"Each of a node's {tasks} tasks keeps a CPU.")
        each = ceiling(needed, form.units)
        if form.units > 1 and (needed > tasks or form.name == "cpus-per-gpu"):
            noun = "GPU" if form.name == "cpus-per-gpu" else "task"
            rounded = ", rounded up" if needed % form.units else ""
            over = f"{counted(needed, 'CPU')} over {form.units} {noun}s"
            steps.append(f"{over} is {each} for each{rounded}.")
        if each % (threads := self.shares[0].cpus_per_core // unasked):
            each = ceiling(each, threads) * threads
            steps.append(f"In whole cores that is {each}.")
        least, line = self._steps.least_cpus_per_task(layout.tasks or 1)
        if form.name != "cpus-per-task":
            tied(line, "gives a step CPUs of its own")
            launcher = 0 if layout.names_its_tasks else self.body.line_with(MPI_LAUNCHER)
            tied(launcher, "may start a rank on each CPU")
            if each * form.units < tasks * layout.count("cpus-per-task"):
                raise Declined(
                    "Both --mincpus and --cpus-per-task set its CPUs. Lower them by hand."
                )
        elif least > each:
            each = least
            steps = [f"Line {line} of the script gives a step {counted(least, 'CPU')} per task."]
        if each >= form.each:
            raise Declined(sentences(*steps, "That would not lower the request."))
        is_unseen = not self.source and "cpus-per-task" not in self._asked
        if is_unseen and each * form.units > (self.shares[0].cores or each * form.units):
            raise Declined(
                f"With --hint=nomultithread that would be more than it has. {NAME_THE_SCRIPT}"
            )
        return each, sentences(*steps)

    def _editable_cpu_form(self, wish: int) -> CpuForm:
        layout = self._layout
        by_hand = (
            f"Set --cpus-per-task by hand so that a node's tasks have {counted(wish, 'CPU')} in"
            " all, and keep the tasks and the memory."
        )
        if layout.is_exclusive:
            raise Declined(WHOLE_NODES)
        if layout.by_hardware:
            raise Declined(f"Its CPUs depend on {layout.by_hardware}. {by_hand}")
        if layout.tasks and (not layout.tasks_per_node or layout.pins() is None):
            raise Declined(f"{UNEVEN} {by_hand}")
        if not self._cpu_form and self.source:
            raise Declined(
                "Its CPUs were not set by its request, so a smaller request may not free any."
            )
        if not self._cpu_form:
            raise Declined(f"{by_hand} {NAME_THE_SCRIPT}")
        return self._cpu_form

    def _put_cpus(self, form: CpuForm) -> None:
        self._cpu_form = form
        self._put(form.name, str(form.each))
        if form.name != "mincpus" and self._layout.count("mincpus") > form.each * form.units:
            self._put("mincpus", str(form.each * form.units))
