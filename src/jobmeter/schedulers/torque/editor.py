"""Changes a Torque job's request. docs/users/job-scripts.md has the rules."""

from collections.abc import Sequence

from jobmeter.model.request import Grant, Submission
from jobmeter.schedulers.job_script import Word
from jobmeter.schedulers.pbs.resource_list import ResourceListEditor, node_counts, spelled, whole
from jobmeter.schedulers.script_body import NAMED_GPUS
from jobmeter.schedulers.script_editor import (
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
    sum_if_known,
    tied,
    within,
)

_BY_PROCESS = ("pmem", "pvmem")


class TorqueEditor(ResourceListEditor):
    last_wins = True
    allows_stray_words = True
    time_clashes = "any -l walltime"

    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self._nodes = self.resources.get("nodes")
        self._numbers: dict[str, int] = {}  # that are changed in `nodes`
        self._slots = [share.cpus or 0 for share in self.shares]
        had = sum_if_known(self._slots)
        if self._nodes and self.shares:
            self._check_node_counts(may_share_hosts=True)
        elif self.source and had and "L" not in self.letters and "procs" not in self.resources:
            asked = self.amount("ncpus") or 1
            if asked != had:
                self._differs(counted(asked, "CPU"), str(had), is_layout=True)
        asked_memory, memory = self.amount("mem"), sum_if_known(s.memory for s in self.shares)
        if asked_memory and memory and abs(asked_memory - memory) >= MIB:
            self._differs(f"-l mem={spelled(asked_memory)}", in_units(memory))

    def _gpus(self, wanted: Sequence[int]) -> Grant:
        wish = max(wanted)
        had = self._editable("gpus", f"Set gpus={wish} in -l nodes by hand.")
        tied(self.body.line_with(NAMED_GPUS), "names or counts GPUs")
        remark = (
            ""
            if wish
            else "Its queue may refuse a job with no GPU, so remove the last GPU by hand."
        )
        if max(wish, 1) >= had:
            raise Declined(remark)
        self._put_number("gpus", max(wish, 1))
        return Grant([max(wish, 1)], remark)

    def _cpus(self, wanted: Sequence[int]) -> Grant:
        had = self._editable(
            "ppn", f"If its slots are threads and not ranks, set ppn={max(wanted)} by hand."
        )
        line = self.body.line_that_may_start_ranks("PBS_NUM_PPN|PBS_NP", "PBS_NODEFILE")
        tied(line, "may start a rank on each slot")
        if (wish := wanted[0]) >= had:
            raise Declined("")
        if not self.resources.keys() & {"mem", "pmem"}:
            raise Declined(
                f"Its memory may depend on its number of slots, so set ppn={wish} by hand."
            )
        self._put_number("ppn", wish)
        self._slots, kept = [wish], ""
        for name in _BY_PROCESS:
            if each := self.amount(name):
                self._put(name, spelled(part_of(each * had, wish)))
                kept = "Its memory is requested per slot, so that changes too."
        return Grant([wish], kept)

    def _memory(self, wanted: Sequence[int], most: int | None) -> Grant:
        self._need_own_script()
        wish, nodes = max(wanted), len(self.shares)
        total, each = self.amount("mem"), self.amount("pmem")
        slots = [share.cpus or 0 for share in self.shares]
        if "L" in self.letters or not all(slots) or (nodes > 1 and not self.source):
            hint = "" if self.source else NAME_THE_SCRIPT
            raise Declined(sentences(f"Ask by hand for {spelled(wish)} on each node.", hint))
        had = [
            share.memory or (each or 0) * count or (total or 0) * count // sum(slots) or None
            for share, count in zip(self.shares, slots, strict=True)
        ]
        if not exceeds(wanted, had):
            return self._cut_memory(wanted, total, each)
        top, count = max(zip(wanted, self._slots, strict=True), key=lambda p: p[0] / p[1])
        by_slot = part_of(top, count)
        in_all = top if nodes == 1 else max(by_slot * sum(self._slots), wish * nodes)
        amounts = [by_slot * n for n in self._slots] if each or nodes > 1 else [top]
        within(most, amounts)
        remark = division(top, count, "slot", spelled(by_slot)) if each or nodes > 1 else ""
        if each:
            self._raise("pmem", "pvmem", by_slot)
        if total or not each:
            self._raise("mem", "vmem", in_all)
            if nodes > 1:
                remark = sentences(remark, f"All its nodes together need {spelled(in_all)}.")
        return Grant(amounts, remark)

    def _cut_memory(self, wanted: Sequence[int], total: int | None, each: int | None) -> Grant:
        nodes = len(self.shares)
        if nodes == 1 or each:
            raise Declined(
                "Torque also makes pmem, and mem on one node, the limit of what a process may"
                " reserve, which can be far more than it uses. Lower it by hand, and try it."
            )
        if self.resources.get("naccesspolicy") or not self._nodes:
            raise Declined(WHOLE_NODES if self._nodes else "The next run may have other nodes.")
        top, count = max(zip(wanted, self._slots, strict=True), key=lambda p: p[0] / p[1])
        memory = max(part_of(top * sum(self._slots), count), max(wanted) * nodes)
        if not total or memory >= total:
            raise Declined("")
        self._put("mem", spelled(memory))
        share = memory // nodes
        remark = f"{in_units(share)} on each of {nodes} nodes is {spelled(memory)} in all."
        return Grant([min(share, memory * n // sum(self._slots)) for n in self._slots], remark)

    def _raise(self, name: str, with_swap: str, memory: int) -> None:
        had, address_space = self.amount(name) or 0, self.amount(with_swap)
        if memory <= had and name not in self._changes:
            return
        self._put(name, spelled(memory), "any -l mem or pmem")
        if address_space:
            gap = max(0, address_space - had) if had else 0
            self._put(with_swap, spelled(max(address_space, memory + gap)))

    def _editable(self, name: str, by_hand: str) -> int:
        """What `nodes` has of it, on one node. The slots of several are ranks."""
        self._need_own_script()
        if not self.source:
            raise Declined(f"{by_hand} {NAME_THE_SCRIPT}")
        parts = node_counts(self._nodes) if self._nodes else []
        if [count for count, _ in parts] != [1] or name not in parts[0][1]:
            raise Declined(by_hand)
        if "naccesspolicy" in self.resources or "#excl" in self.resources["nodes"].text:
            raise Declined(WHOLE_NODES)
        return whole(parts[0][1][name].text)

    def _put_number(self, name: str, count: int) -> None:
        self._numbers[name] = count
        nodes, hash_sign, rest = self.resources["nodes"].text.partition("#")
        named = ((part.as_setting()[0], part.text) for part in Word(nodes).split(":"))
        parts = (
            f"{key}={self._numbers[key]}" if key in self._numbers else old for key, old in named
        )
        self._put("nodes", ":".join(parts) + hash_sign + rest)
