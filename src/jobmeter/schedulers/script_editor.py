"""What the schedulers' editors share: the list of changes, and the words for them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from jobmeter.base.text import printable
from jobmeter.model.request import Edit, Grant, Submission
from jobmeter.schedulers.job_script import JobScript, Splice
from jobmeter.schedulers.request_editor import RequestEditor
from jobmeter.schedulers.script_body import ScriptBody
from jobmeter.schedulers.submit_side import format_time_limit

MIB = 2**20
WHOLE_NODES = "It asks for whole nodes, so a smaller request would free nothing."
NOT_ITS_REQUEST = "The script is not what the job ran with, so this is left as it is."
NAME_THE_SCRIPT = "With --script=FILE, jobmeter works it out from the job's script."
ALREADY_ENOUGH = "The script already asks for at least that much."
_CUT_SHORT = 8192  # characters, at which the history cuts a value


class Declined(Exception):
    """Why a wish gets no line, in whole sentences. It is raised before anything is changed."""


class Change(NamedTuple):
    edit: Edit
    splices: Sequence[Splice]


class ScriptEditor(RequestEditor):
    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self.shares = submission.shares
        self.source = None if submission.script is None else JobScript(submission.script)
        self.body = ScriptBody(self.source)
        self.copy = {  # the scheduler's
            name: value
            for name, value in submission.request.items()
            if len(value) < _CUT_SHORT and value.isprintable()
        }
        self.is_another_job = False  # the script has other nodes, tasks, CPUs or GPUs
        self._changes: dict[str, Change] = {}
        self._warnings: list[str] = []

    def set_gpus(self, wanted: Sequence[int]) -> Grant:
        had = [share.gpus for share in self.shares]
        return self._grant(wanted, had, lambda: self._gpus(_no_more(wanted, had)))

    def set_cpus(self, wanted: Sequence[int]) -> Grant:
        had = [share.cpus for share in self.shares]
        some = [max(1, wish) for wish in wanted]
        return self._grant(wanted, had, lambda: self._cpus(_no_more(some, had)))

    def set_memory(self, wanted: Sequence[int], most: int | None) -> Grant:
        had = [share.memory for share in self.shares]
        whole = [max(1, ceiling(wish, MIB)) * MIB for wish in wanted]
        return self._grant(wanted, had, lambda: self._memory(whole, most))

    def set_time(self, seconds: int) -> Grant:
        return self._grant([seconds], [self.submission.time_limit], lambda: self._time(seconds))

    def edits(self) -> list[Edit]:
        edits = dict.fromkeys(change.edit for change in self._changes.values())
        return [Edit(printable(edit.line), printable(edit.replaces)) for edit in edits]

    def script(self) -> str:
        splices = (splice for change in self._changes.values() for splice in change.splices)
        return self.source.spliced(splices) if self.source else ""

    def warnings(self) -> list[str]:
        return list(map(printable, self._warnings))

    def _gpus(self, wanted: Sequence[int]) -> Grant:
        raise NotImplementedError

    def _cpus(self, wanted: Sequence[int]) -> Grant:
        raise NotImplementedError

    def _memory(self, wanted: Sequence[int], most: int | None) -> Grant:
        """`wanted` is in whole MiB."""
        raise NotImplementedError

    def _time(self, seconds: int) -> Grant:
        raise NotImplementedError

    def _grant(
        self, wanted: Sequence[int], had: Sequence[int | None], edit: Callable[[], Grant]
    ) -> Grant:
        if not wanted:
            return Grant(None)
        if list(wanted) == list(had) and not self._warnings:
            return Grant(wanted)
        try:
            return edit()
        except Declined as why:
            return Grant(None, printable(str(why)))

    def _change(self, key: str, line: str, replaces: str, splices: Sequence[Splice]) -> None:
        self._changes[key] = Change(Edit(line, replaces), splices)

    def _add(self, key: str, line: str, place: int, clashes: str) -> None:
        """`clashes` is what a script that we have not seen may have in its place."""
        splices = [Splice(place, place, f"{line}\n")]
        self._change(key, line, "" if self.source else clashes, splices)

    def _undo(self, *keys: str) -> None:
        for key in keys:
            self._changes.pop(key, None)

    def _differs(self, asked: str, had: str, is_layout: bool = False) -> None:
        self.is_another_job |= is_layout
        cause = (
            "It was submitted with other options, or this is another script, so nothing is lowered"
            if is_layout
            else "An option at submission, a later change or the site's rules overrode the script, "
            "and may do so again"
        )
        self._warnings.append(f"The script asks for {asked}, but the job had {had}. {cause}.")

    def _check_time(self, asked: int | None) -> None:
        if asked and (limit := self.submission.time_limit) and asked != limit:
            self._differs(f"a time of {format_time_limit(asked)}", format_time_limit(limit))

    def _need_own_script(self) -> None:
        if self.is_another_job:
            raise Declined(NOT_ITS_REQUEST)

    def _may_set_time(self, seconds: int, asked: int | None) -> None:
        """Another job's script can be given more time, but not less."""
        limit = self.submission.time_limit
        if limit and asked and limit < seconds < asked:  # its limit was cut, and it ran out
            raise Declined(f"The script already asks for {format_time_limit(asked)}.")
        if seconds <= (asked or limit or seconds):
            self._need_own_script()


def _no_more(wanted: Sequence[int], had: Sequence[int | None]) -> Sequence[int]:
    if exceeds(wanted, had):
        raise Declined("Its nodes are not known to have more, so ask for them by hand.")
    return wanted


def tied(line: int, what: str) -> None:
    """Declines if there is such a line."""
    if line:
        raise Declined(f"Line {line} of the script {what}, so change both by hand.")


def within(most: int | None, amounts: Iterable[int]) -> None:
    if most and (highest := max(amounts)) > most:
        raise Declined(
            f"In the form that the request uses, that comes to {in_units(highest)} on a node, "
            "which is more than the scheduler grants."
        )


def exceeds(wanted: Sequence[int], had: Iterable[int | None]) -> bool:
    return any(own is not None and wish > own for wish, own in zip(wanted, had, strict=True))


def sum_if_known(amounts: Iterable[int | None]) -> int | None:
    listed = list(amounts)
    return None if None in listed or not listed else sum(amount or 0 for amount in listed)


def ceiling(amount: int, divisor: int) -> int:
    return -(-amount // divisor)


def part_of(memory: int, parts: int) -> int:
    """Rounded up to whole MiB."""
    return ceiling(memory, parts * MIB) * MIB


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def in_units(memory: int) -> str:
    mebibytes = ceiling(memory, MIB)
    return f"{mebibytes} MiB" if mebibytes % 1024 else f"{mebibytes // 1024} GiB"


def division(memory: int, parts: int, noun: str, spelled: str) -> str:
    if parts == 1:
        return ""
    rounded = ", rounded up" if memory % (parts * MIB) else ""
    return f"{in_units(memory)} over {counted(parts, noun)} is {spelled} for each{rounded}."


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
