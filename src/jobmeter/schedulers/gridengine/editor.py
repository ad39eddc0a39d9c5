"""Changes a Grid Engine job's request. docs/users/job-scripts.md has the rules."""

import re
from collections.abc import Sequence
from contextlib import suppress

from jobmeter.base.errors import UserError
from jobmeter.model.request import Grant, Submission
from jobmeter.schedulers.gridengine import directives, memory
from jobmeter.schedulers.gridengine.allocation import GPU_RESOURCES
from jobmeter.schedulers.gridengine.directives import ADDRESS_SPACE, RESIDENT, TIMES, HardOptions
from jobmeter.schedulers.job_script import Word
from jobmeter.schedulers.script_body import NAMED_GPUS
from jobmeter.schedulers.script_editor import (
    MIB,
    NAME_THE_SCRIPT,
    NOT_ITS_REQUEST,
    WHOLE_NODES,
    Declined,
    ScriptEditor,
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
from jobmeter.schedulers.submit_side import format_memory, format_time_limit

_SIZES = (*RESIDENT, *ADDRESS_SPACE)
# Sites name their parallel environments. These names are given to those that stay on one host.
_FOR_THREADS = re.compile(
    r"(?i)(?!.*mpi).*(smp|(?<![a-z])omp|openmp|thread|shm|shared|serial|multicore)"
)
# Other parts of the job have resources of their own, which the totals do not tell apart.
_SCOPED = ("-scope", "-masterl", "-petask")


class GridEngineEditor(ScriptEditor):
    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self._told = HardOptions()
        with suppress(UserError):
            told = HardOptions()
            told.add_resources(Word(self.copy.get("-l", "")))
            if environment := self.copy.get("-pe"):
                name, _, slots = environment.partition(" ")
                told.set_environment(name, Word(slots))
            self._told = told
        self._own = directives.read(self.source) if self.source else self._told
        self._resources = self._told.resources | self._own.resources
        self._slots = [share.cpus or 0 for share in self.shares]  # follows the edits
        self._memory_differs = False
        self._is_by_slot = self._find_whether_by_slot()
        if self.source and self.shares:
            self._check()

    def _amount(self, name: str, options: HardOptions | None = None) -> int:
        resources = options.resources if options else self._resources
        return directives.amount(name, resources[name][1]) if name in resources else 0

    def _request_name(self) -> str:
        """The resource that a node reports as the job's memory."""
        return next((name for name in memory.RESOURCES if self._amount(name)), "")

    def _find_whether_by_slot(self) -> bool | None:
        """A site may have the resource count once for the job. None is unknown."""
        name = self._request_name()
        each = self._amount(name, self._told) or self._amount(name)
        share = max(self.shares, key=lambda share: share.cpus or 0, default=None)
        if not (share and share.cpus and each):
            return None
        if share.cpus == 1 or (not share.memory and name == "h_rss"):
            return True
        for is_by_slot, total in ((True, each * share.cpus), (False, each)):
            if share.memory and abs(share.memory - total) < MIB:
                return is_by_slot
        return None

    def _check(self) -> None:
        own, told, had = self._own, self._told, sum_if_known(s.cpus for s in self.shares)
        ranges = directives.slot_ranges(own.slots or Word("1"))
        asked = f"-pe {own.environment} {own.slots.text}" if own.slots else "one slot"
        if had and not any(least <= had <= most for least, most in ranges):
            self._differs(asked, counted(had, "slot"), is_layout=True)
        elif own.slots and told.slots and own.environment != told.environment:
            self._differs(asked, f"-pe {told.environment}", is_layout=True)
        for name, (typed, value) in own.resources.items():
            other = told.resources.get(name, (typed, value))[1]
            if name.lower() in GPU_RESOURCES and other.text != value.text:
                self._differs(f"-l {typed}={value.text}", other.text, is_layout=True)
            elif name in _SIZES and directives.amount(name, other) != self._amount(name):
                self._memory_differs = True
                self._differs(f"-l {typed}={value.text}", other.text)
        share, name = self.shares[0], self._request_name()
        if name in own.resources and share.memory and not self._warnings:
            totals = (self._amount(name) * times for times in (1, share.cpus or 1))
            if all(abs(total - share.memory) >= MIB for total in totals):
                self._memory_differs = True
                self._differs(f"-l {name}={own.resources[name][1].text}", in_units(share.memory))
        self._check_time(self._amount("h_rt", own))

    def _gpus(self, wanted: Sequence[int]) -> Grant:
        self._may_lower()
        wish = max(wanted)
        name = next((name for name in self._resources if name.lower() in GPU_RESOURCES), "")
        text = self._resources[name][1].text if name else ""
        share = self.shares[0]
        if len(self.shares) > 1 or not re.fullmatch("[0-9]{1,6}", text) or not share.gpus:
            raise Declined(f"Ask by hand for {counted(wish, 'GPU')} on each host.")
        tied(self.body.line_with(f"{NAMED_GPUS}|SGE_HGR"), "names or counts GPUs")
        if not int(text) or share.gpus not in (int(text), int(text) * self._slots[0]):
            raise Declined(NOT_ITS_REQUEST)
        times = share.gpus // int(text)
        each = max(1, ceiling(wish, times))
        remark = f"That is {each} for each of its {times} slots." if times > 1 else ""
        if not wish:
            remark = "Its queue may refuse a job with no GPU, so remove the last GPU by hand."
        if each >= int(text):
            raise Declined(remark)
        self._put(name, str(each))
        return Grant([each * times], remark)

    def _cpus(self, wanted: Sequence[int]) -> Grant:
        self._may_lower()
        own, share = self._own, self.shares[0]
        by_hand = (
            f"If its slots are threads and not ranks, ask for {max(wanted)} by hand, and note "
            "that memory is requested per slot."
        )
        if len(self.shares) > 1:
            raise Declined(
                "Its slots are ranks, so it can request fewer slots only with fewer ranks."
            )
        if not self.source:
            raise Declined(f"{by_hand} {NAME_THE_SCRIPT}")
        if not (own.slots and share.cpus and _FOR_THREADS.match(own.environment)):
            raise Declined(by_hand)
        line = self.body.line_that_may_start_ranks("NSLOTS", r"PE_HOSTFILE|/machines\b|\bqrsh\b")
        tied(line, "may start a rank on each slot")
        tied(own.others.get("-binding", 0), "binds it to cores")
        wish, had = wanted[0], share.cpus
        if wish >= had:
            raise Declined("")
        self._need_all_known(f"so set {counted(wish, 'slot')} by hand")
        line_text, typed = f"#$ -pe {own.environment} {wish}", f"{own.environment} {own.slots.text}"
        self._change("-pe", line_text, f"-pe {typed}", own.slots.becomes(str(wish)))
        self._slots = [wish]
        by_slot = [name for name in _SIZES if self._amount(name) and self._counts_by_slot(name)]
        for name in by_slot:
            self._put_size(name, part_of(self._amount(name) * had, wish))
        kept = "Its memory is requested per slot, so that changes too."
        return Grant([wish], kept if by_slot else "")

    def _need_all_known(self, by_hand: str) -> None:
        """Any amount may be for each slot, and so may a default that the job does not show."""
        if self._memory_differs or self._is_by_slot is None:
            raise Declined(f"Its memory may depend on its number of slots, {by_hand}.")
        share = self.shares[0]
        for name, (typed, value) in self._resources.items():
            is_once = name.lower() in GPU_RESOURCES and value.text == str(share.gpus)
            is_known = is_once or name in (*_SIZES, *TIMES, "h_stack", "s_stack", "h_core")
            if not is_known and re.match("[0-9.]", value.text):
                raise Declined(f"Its {typed} may apply per slot, {by_hand}.")

    def _counts_by_slot(self, name: str) -> bool:
        return bool(self._is_by_slot) or name != self._request_name()

    def _memory(self, wanted: Sequence[int], most: int | None) -> Grant:
        self._need_own_script()
        wish, name = max(wanted), self._request_name()
        if self._memory_differs:
            raise Declined(NOT_ITS_REQUEST)
        if self._is_by_slot is None or not all(self._slots) or self._own.others.keys() & _SCOPED:
            hint = "" if self.source or name else NAME_THE_SCRIPT
            by_hand = (
                f"Ask by hand for {in_units(wish)} on each host, in the resource that your site "
                "uses. Most such resources apply per slot."
            )
            raise Declined(sentences(by_hand, hint))
        times = [(share.cpus or 1) if self._is_by_slot else 1 for share in self.shares]
        had = [self._amount(name) * count for count in times]
        units = self._slots if self._is_by_slot else times
        top, parts = max(zip(wanted, units, strict=True), key=lambda pair: pair[0] / pair[1])
        if exceeds(wanted, had):
            return self._raise_memory(name, top, parts, units, most)
        self._may_lower()
        if name not in RESIDENT:
            raise Declined(
                f"Its {name} limits address space, and a program may reserve far more of that "
                "than it uses. Lower it by hand, and try it."
            )
        why, resident = "", [other for other in RESIDENT if self._amount(other)]
        if self._is_by_slot and resident != ["mem_free"]:  # which nothing enforces
            least = directives.slot_ranges(self._own.slots or Word("1"))
            if len(self.shares) > 1 or not self._stays_on_one_host():
                top, fewest = wish, 1
            else:
                fewest = parts if "-pe" in self._changes else min(parts, *(n for n, _ in least))
            if fewest < parts:
                why = f"The next run may have only {counted(fewest, 'slot')} on a host."
            alike, parts = _size(part_of(top, parts)), fewest
            if part_of(top, parts) * units[0] >= had[0] and why:
                raise Declined(f"{why} If it has as many as now, {name}={alike} is enough.")
        each = part_of(top, parts)
        if each * units[0] >= had[0]:
            raise Declined("")
        for other in resident:
            own = each if other == name or self._is_by_slot else part_of(top, self._slots[0])
            self._put_size(other, min(own, self._planned(other)))
        remark = sentences(why, division(top, parts, "slot", _size(each)))
        return Grant([each * count for count in units], remark)

    def _raise_memory(
        self, name: str, top: int, parts: int, units: Sequence[int], most: int | None
    ) -> Grant:
        each, before = part_of(top, parts), self._planned(name)
        within(most, [each * count for count in units])
        others = [other for other in _SIZES if other != name and self._amount(other)]
        for other in others:
            self._put_size(other, part_of(self._planned(other) * each, before))
        self._put_size(name, each)
        along = f"Its {' and '.join(others)} must grow in proportion." if others else ""
        remark = sentences(division(top, parts, "slot", _size(each)), along)
        return Grant([each * count for count in units], remark)

    def _planned(self, name: str) -> int:
        """The amount that keeps what the job had."""
        if not self._counts_by_slot(name) or "-pe" not in self._changes:
            return self._amount(name)
        return part_of(self._amount(name) * (self.shares[0].cpus or 1), self._slots[0])

    def _stays_on_one_host(self) -> bool:
        return not self._own.slots or bool(_FOR_THREADS.match(self._own.environment))

    def _time(self, seconds: int) -> Grant:
        hard, soft = map(self._amount, TIMES)
        self._may_set_time(seconds, hard or soft)
        if not soft:
            self._put("h_rt", format_time_limit(seconds), "any -l h_rt or s_rt")
            return Grant([seconds])
        if not hard:
            self._put("s_rt", format_time_limit(seconds))
            return Grant([seconds])
        # s_rt sends a signal that ends most programs. More than it had could fit no queue.
        gap, had = max(0, hard - soft), self.submission.time_limit or hard
        limit = min(seconds + gap, max(seconds, had))
        if limit <= gap:
            raise Declined("Its s_rt would leave it no time.")
        self._put("h_rt", format_time_limit(limit))
        self._put("s_rt", format_time_limit(limit - gap))
        kept = f"Its s_rt stays {gap} s before h_rt, which is {format_time_limit(limit)}."
        return Grant([limit], kept if gap else "")

    def _may_lower(self) -> None:
        self._need_own_script()
        value = self._resources.get("exclusive", ("", Word("false")))[1]
        if value.text.lower() not in ("false", "0"):
            raise Declined(WHOLE_NODES)

    def _put_size(self, name: str, size: int) -> None:
        self._put(name, _size(size))

    def _put(self, name: str, value: str, clashes: str = "") -> None:
        typed, word = self._resources.get(name, (name, None))
        line, new = f"#$ -l {typed}={value}", directives.amount(name, Word(value))
        if word and (word.text == value or (new and new == self._amount(name))):
            self._undo(name)
        elif word and name in self._own.resources:
            self._change(name, line, f"-l {typed}={word.text}", word.becomes(value))
        else:
            self._add(name, line, self._own.place, clashes)


def _size(size: int) -> str:
    return format_memory(size, "M", "G")
