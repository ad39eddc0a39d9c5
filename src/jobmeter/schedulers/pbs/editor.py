"""Changes a PBS job's request. docs/users/job-scripts.md has the rules."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from jobmeter.base.errors import UserError
from jobmeter.model.request import Grant, Submission
from jobmeter.schedulers.job_script import Word
from jobmeter.schedulers.pbs import chunks
from jobmeter.schedulers.pbs.chunks import Chunk, Placed
from jobmeter.schedulers.pbs.resource_list import (
    ResourceListEditor,
    duration,
    node_counts,
    spelled,
)
from jobmeter.schedulers.script_body import NAMED_GPUS
from jobmeter.schedulers.script_editor import (
    ALREADY_ENOUGH,
    MIB,
    NAME_THE_SCRIPT,
    NOT_ITS_REQUEST,
    WHOLE_NODES,
    Declined,
    ceiling,
    counted,
    division,
    exceeds,
    in_units,
    part_of,
    sentences,
    sum_if_known,
    tied,
    within,
)
from jobmeter.schedulers.submit_side import format_time_limit

_OF_A_CHUNK = ("ncpus", "mem", "vmem", "ngpus", "mpiprocs", "ompthreads")
_OF_THE_JOB = {"walltime", "min_walltime", "max_walltime", "soft_walltime", "cput", "place"}
_ARRANGEMENTS = ("free", "pack", "scatter", "vscatter")
_LOOSE = "Its nodes had several chunks, which the next run may group differently."

_Plan = list[tuple[Chunk, int]]


class PbsEditor(ResourceListEditor):
    last_wins = False
    allows_stray_words = False
    time_clashes = "any -l walltime, min_walltime or max_walltime"

    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        told: list[Chunk] = []
        with suppress(UserError):
            told = chunks.parse(Word(self.copy["select"])) if "select" in self.copy else []
        self._chunks, self._is_select = told, True
        self._memory_differs = False
        if "select" in self.resources:
            self._chunks = chunks.parse(self.resources["select"])
        elif "nodes" in self.resources:
            self._chunks = []
        elif self.resources.keys() - _OF_THE_JOB:  # PBS refuses a `select` beside most of those
            values = {name: word for name, word in self.resources.items() if name in _OF_A_CHUNK}
            self._chunks, self._is_select = [Chunk(1, values)], False
        elif self.source and not told:
            self._chunks = chunks.parse(Word("1"))
        place = self.resources.get("place")
        self._place_parts = (place.text if place else self.copy.get("place", "")).split(":")
        if self.source and self.shares:
            self._check(told)
        elif not self._fits():
            self._chunks = []  # as after a job has given nodes back
        self._placed = chunks.placement(self._chunks, self.shares) if self._chunks else None

    def _check(self, told: Sequence[Chunk]) -> None:
        if not self._chunks:
            self._check_node_counts(may_share_hosts=False)
            return
        if told and told is not self._chunks:
            pairs = list(zip(self._chunks, told, strict=False))
            for own, other in pairs:
                own.defaults = other.values
            names = ("ncpus", "ngpus", "mpiprocs")
            if [c.count for c in self._chunks] != [c.count for c in told] or any(
                own.had(name) != other.had(name) for own, other in pairs for name in names
            ):
                self._differs(self._as_asked(), f"select={self.copy['select']}", is_layout=True)
                return
        cpus = sum_if_known(share.cpus for share in self.shares)
        if not self._fits():
            had = counted(len(self.shares), "node") + (
                f" and {counted(cpus, 'CPU')}" if cpus else ""
            )
            self._differs(self._as_asked(), had, is_layout=True)
            return
        gpus = sum_if_known(share.gpus for share in self.shares)
        if gpus and gpus != self._total("ngpus") and not self._is_exclusive:
            self._differs(counted(self._total("ngpus"), "GPU"), str(gpus), is_layout=True)
            return
        named = sum(
            chunk.count * (chunk.had("ncpus") if "ncpus" in chunk.values else 1)
            for chunk in self._chunks
        )
        if (named := 1 if told is self._chunks else named) != self._total("ncpus"):
            self._differs(counted(named, "CPU"), str(self._total("ncpus")))
        asked, memory = self._total("mem"), sum_if_known(share.memory for share in self.shares)
        if asked and memory and abs(asked - memory) >= MIB:
            self._memory_differs = True
            self._differs(f"{in_units(asked)} in all", in_units(memory))

    def _as_asked(self) -> str:
        if "select" in self.resources:
            return f"select={self.resources['select'].text}"
        return f"one chunk of {counted(self._total('ncpus'), 'CPU')}"

    def _fits(self) -> bool:
        count, nodes = sum(chunk.count for chunk in self._chunks), len(self.shares)
        cpus = sum_if_known(share.cpus for share in self.shares)
        if cpus and not self._is_exclusive and not self._accounts_for(self._total("ncpus"), cpus):
            return False
        if "pack" in self._place_parts:
            return nodes == 1
        return count == nodes if "scatter" in self._place_parts else count >= nodes

    def _total(self, name: str) -> int:
        return sum(chunk.count * chunk.had(name) for chunk in self._chunks)

    @property
    def _is_exclusive(self) -> bool:
        nodes = self.resources.get("nodes")
        is_placed_so = {"excl", "exclhost"} & set(self._place_parts)
        return bool(is_placed_so or (nodes and "#excl" in nodes.text))

    def _gpus(self, wanted: Sequence[int]) -> Grant:
        placed = self._editable(f"Set ngpus by hand to {max(wanted)} for each node.")
        tied(self.body.line_with(NAMED_GPUS), "names or counts GPUs")
        plan = _plan(placed, "ngpus", wanted, lambda c, n: min(max(n, 1), c.had("ngpus")))
        remark = ""
        if not all(wanted):
            remark = (
                "Its queue may refuse a job with no GPU. To use none, remove ngpus and choose a"
                " queue that has none."
            )
        return Grant(*self._commit("ngpus", plan, wanted, remark))

    def _cpus(self, wanted: Sequence[int]) -> Grant:
        placed = self._editable(
            f"Set ncpus by hand so that a node has {counted(max(wanted), 'CPU')},"
            " with no fewer than its mpiprocs, and keep the rest of the request."
        )
        ranks = sum(chunk.count * chunk.had("mpiprocs") for chunk in self._chunks)
        line = self.body.line_that_counts_cpus(r"\bNCPUS\b", "PBS_NODEFILE", ranks)
        tied(line, "names or counts CPUs")
        if 1 < self._total("ncpus") <= ranks:
            raise Declined(
                f"Each of its {ranks} ranks needs a CPU, so it can request fewer CPUs only with "
                "fewer ranks."
            )
        cpus = sum_if_known(share.cpus for share in self.shares) or 0
        unasked = max(1, cpus // max(1, self._total("ncpus")))  # where ncpus counts whole cores
        wanted = [ceiling(wish, unasked) for wish in wanted]

        def rounded(chunk: Chunk, count: int) -> int:
            own = max(1, chunk.had("mpiprocs"))
            return min(ceiling(max(count, 1), own) * own, chunk.had("ncpus"))

        plan = _plan(placed, "ncpus", wanted, rounded)
        remark = f"Here ncpus counts cores, which makes {max(wanted)}." if unasked > 1 else ""
        chunk, count = plan[0]
        if sum(chunk.count for chunk in self._chunks) > len(self.shares):
            remark = sentences(remark, "They are divided among a node's chunks as before.")
        elif (own := chunk.had("mpiprocs")) > 1 and len(plan) == 1:
            ranked = f"Each of a chunk's {own} ranks gets {count // own}, which makes {count}."
            remark = sentences(remark, ranked)
        amounts, remark = self._commit("ncpus", plan, wanted, remark)
        for chunk, count in plan:
            each = max(1, count // max(1, chunk.had("mpiprocs")))
            if count < chunk.had("ncpus") and chunk.had("ompthreads") > each:
                chunk.new["ompthreads"] = each
            if "mem" not in chunk.values and chunk.had("mem"):  # a hook may count it by the CPU
                chunk.new["mem"] = part_of(chunk.had("mem"), 1)
        self._write()
        return Grant([amount * unasked for amount in amounts], remark)

    def _memory(self, wanted: Sequence[int], most: int | None) -> Grant:
        had = [share.memory for share in self.shares]
        is_cut = not exceeds(wanted, had)
        self._need_own_script()
        if is_cut and self._is_exclusive:
            raise Declined(WHOLE_NODES)
        if "nodes" in self.resources:
            return self._memory_of_nodes(max(wanted), most, is_cut)
        if not self._chunks:
            raise Declined(
                f"Set mem by hand so that a node's chunks have {spelled(max(wanted))} in all, and"
                f" keep the rest of the request. {NAME_THE_SCRIPT}"
            )
        has_several = sum(chunk.count for chunk in self._chunks) > len(self.shares)
        if self._memory_differs and (has_several or len(self._chunks) > 1):
            raise Declined(NOT_ITS_REQUEST)
        if self._memory_differs and not is_cut and self._chunks[0].had("mem") > max(wanted):
            raise Declined(ALREADY_ENOUGH)
        if self._placed:
            plan = _plan(self._placed, "mem", wanted, lambda _, memory: part_of(memory, 1))
            amounts, remark = _amounts(self._placed, plan), ""
            if has_several and len(plan) == 1:
                remark = division(wanted[0], plan[0][0].count, "chunk", spelled(plan[0][1]))
            elif has_several:
                remark = "It is divided among a node's chunks as before."
        else:
            plan, amounts, remark = self._loose_memory(wanted, is_cut)
        within(most, amounts)
        for chunk, memory in plan:
            _check_vmem(memory, chunk.had("mem"), chunk.had("vmem"))
        for chunk, memory in plan:
            if memory or chunk.had("mem"):
                chunk.new["mem"] = memory
            if chunk.had("vmem") and memory > chunk.had("mem"):
                chunk.new["vmem"] = _raised_vmem(memory, chunk.had("mem"), chunk.had("vmem"))
        self._write()
        return Grant(amounts, sentences(remark, self._pin()))

    def _loose_memory(self, wanted: Sequence[int], is_cut: bool) -> tuple[_Plan, list[int], str]:
        """A cut gives each chunk what a whole node needs. A rise is in proportion."""
        wish, had = max(wanted), [share.memory or 0 for share in self.shares]
        if not (all(had) and all(chunk.had("mem") for chunk in self._chunks)):
            raise Declined(f"{_LOOSE} Set mem by hand, so that a node has {spelled(wish)}.")
        top, bottom = max(zip(wanted, had, strict=True), key=lambda pair: pair[0] / pair[1])
        plan = [(chunk, part_of(chunk.had("mem") * top, bottom)) for chunk in self._chunks]
        if not is_cut:
            remark = (
                f"Each chunk grows in the same proportion as from {in_units(bottom)} to "
                f"{in_units(top)}."
            )
            return plan, [ceiling(memory * top, bottom) for memory in had], remark
        if any(chunk.had("mem") <= wish for chunk in self._chunks):
            each = spelled(max(memory for _, memory in plan))
            raise Declined(
                f"{_LOOSE} If all chunks need the same amount, mem={each} is enough for each."
            )
        remark = f"{_LOOSE} So each chunk gets what a whole node needs."
        return [(chunk, wish) for chunk in self._chunks], [wish] * len(had), remark

    def _memory_of_nodes(self, wish: int, most: int | None, is_cut: bool) -> Grant:
        """PBS divides `mem` evenly among the nodes of an old-style request."""
        nodes = sum(count for count, _ in node_counts(self.resources["nodes"]))
        memory, had, vmem = wish * nodes, self.amount("mem") or 0, self.amount("vmem") or 0
        within(most, [wish])
        if not is_cut and memory < had:
            raise Declined(ALREADY_ENOUGH)
        _check_vmem(memory, had, vmem)
        self._put("mem", spelled(memory))
        if vmem and not is_cut and memory > had:
            self._put("vmem", spelled(_raised_vmem(memory, had, vmem)))
        remark = f"{in_units(wish)} on each of {nodes} nodes is {spelled(memory)} in all."
        return Grant([wish] * nodes, remark if nodes > 1 else "")

    def _time(self, seconds: int) -> Grant:
        if "min_walltime" in self.resources or "min_walltime" in self.copy:
            raise Declined(
                "PBS picks its time between min_walltime and max_walltime. To be sure of enough,"
                f" set min_walltime={format_time_limit(seconds)} by hand."
            )
        soft = self.amount("soft_walltime") or 0
        with suppress(ValueError):
            soft = soft or duration(self.copy.get("soft_walltime", ""))
        if soft <= seconds:
            return super()._time(seconds)
        remark = f"PBS refuses less than its soft_walltime, {format_time_limit(soft)}."
        return Grant(super()._time(soft).amounts, remark)

    def _editable(self, by_hand: str) -> list[Placed]:
        self._need_own_script()
        if self._is_exclusive:
            raise Declined(WHOLE_NODES)
        if "nodes" in self.resources:
            raise Declined(
                "With -l nodes, a smaller request means fewer ranks. That is yours to decide."
            )
        if not self._chunks:
            raise Declined(f"{by_hand} {NAME_THE_SCRIPT}")
        if not self._placed:
            raise Declined(f"{_LOOSE} {by_hand}")
        return self._placed

    def _commit(
        self, name: str, plan: _Plan, wanted: Sequence[int], remark: str
    ) -> tuple[list[int], str]:
        amounts = _amounts(self._placed or [], plan)
        if all(count == chunk.had(name) for chunk, count in plan) or exceeds(wanted, amounts):
            raise Declined(
                sentences(remark, "That would not lower the request.") if all(wanted) else remark
            )
        for chunk, count in plan:
            if count != chunk.had(name):
                chunk.new[name] = count
        self._write()
        return amounts, sentences(remark, self._pin())

    def _write(self) -> None:
        if not self._is_select:
            for name, value in self._chunks[0].changes().items():
                self._put(name, value)
            for name in self._chunks[0].new.keys() - self._chunks[0].changes().keys():
                self._undo(name)
            return
        edited = [chunk.edited() for chunk in self._chunks]
        select, own = "+".join(text for text, _ in edited), self.resources.get("select")
        if not any(chunk.changes() for chunk in self._chunks):
            self._undo("select")
        elif own:
            splices = [splice for _, splices in edited for splice in splices]
            self._change("select", self._line("select", select), f"-l select={own.text}", splices)
        else:
            # PBS makes a `select`, and packs or scatters it, for a request in the old style.
            is_own = "free" in self._place_parts
            old_style = "" if is_own else ", or any -l nodes, ncpus, ngpus and mem"
            self._put("select", select, f"-l select={self.copy.get('select')}{old_style}")

    def _pin(self) -> str:
        """Smaller chunks could share a node, and others could part."""
        count, nodes = sum(chunk.count for chunk in self._chunks), len(self.shares)
        arrangement = "pack" if nodes == 1 else "scatter"
        is_fixed = arrangement in self._place_parts or all(chunk.host for chunk in self._chunks)
        has_changed = "select" in self._changes and "place" not in self._changes
        if count == 1 or is_fixed or not has_changed or not (nodes == 1 or nodes == count):
            return ""
        rest = [part for part in self._place_parts if part and part not in _ARRANGEMENTS]
        self._put("place", ":".join([arrangement, *rest]))
        return f"With place={arrangement}, its chunks stay on {counted(nodes, 'node')}."


def _plan(
    placed: Sequence[Placed], name: str, wanted: Sequence[int], rounded: Callable[[Chunk, int], int]
) -> _Plan:
    """Chunks that share a node divide its amount as they did before."""
    plan = []
    for nodes, own, are_together in placed:
        wish = max(wanted[index] for index in nodes)
        total = sum(chunk.count * chunk.had(name) for chunk in own)
        count = sum(chunk.count for chunk in own)
        for chunk in own:
            part = wish
            if are_together and total:
                part = ceiling(wish * chunk.had(name), total)
            elif are_together:
                part = ceiling(wish, count)
            plan.append((chunk, rounded(chunk, part)))
    return plan


def _amounts(placed: Sequence[Placed], plan: _Plan) -> list[int]:
    planned, amounts = {id(chunk): amount for chunk, amount in plan}, {}
    for nodes, own, are_together in placed:
        total = sum(chunk.count * planned[id(chunk)] for chunk in own)
        least = min(planned[id(chunk)] for chunk in own)
        amounts.update(dict.fromkeys(nodes, total if are_together else least))
    return [amounts[index] for index in sorted(amounts)]


def _check_vmem(memory: int, had: int, vmem: int) -> None:
    if memory < vmem and had in (0, vmem):
        raise Declined(
            "A node without swap refuses a mem below vmem, and vmem may limit address space. How "
            "much address space the job needs is not known. Lower both by hand."
        )


def _raised_vmem(memory: int, had: int, vmem: int) -> int:
    return part_of(memory + max(0, vmem - had) * bool(had), 1)
