"""The `-l` options of a script, as the qsub of PBS or of Torque reads them."""

import os
import re
from collections.abc import Callable, Iterator
from typing import ClassVar

from jobmeter.base.units import clock_seconds
from jobmeter.model.request import Grant, Submission
from jobmeter.schedulers.job_script import JobScript, Quoting, Word, refusal, unreadable
from jobmeter.schedulers.pbs.units import pbs_size
from jobmeter.schedulers.script_editor import ScriptEditor, counted, sum_if_known, tied
from jobmeter.schedulers.submit_side import format_memory, format_time_limit

_USUAL_PREFIX = "#PBS"
_OTHER_PREFIX = re.compile(r"([#:][A-Za-z]\w{0,30})\s+-l\s*(?:select|walltime|nodes|ncpus|mem)=")
_WITH_VALUE = re.compile("[aAbcCdDeFijJkKlLmMNopPqrRStTuvwW]")  # of either qsub


def whole(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ValueError(text)
    return int(text)


def duration(text: str) -> int:
    """Torque also takes days, before the hours."""
    days, _, rest = text.partition(":") if text.count(":") == 3 else ("0", "", text)
    return 86400 * whole(days) + clock_seconds(rest)


_VALUES: dict[str, tuple[Callable[[str], int], str]] = {
    **dict.fromkeys(("ncpus", "ngpus", "mpiprocs", "ompthreads"), (whole, "a count")),
    **dict.fromkeys(("mem", "vmem", "pmem", "pvmem"), (pbs_size, "a size such as 4gb")),
    **dict.fromkeys(("walltime", "soft_walltime"), (duration, "a time such as 2:30:00")),
}


def amount(name: str, value: Word) -> int | None:
    """None for a resource that no edit depends on. Raises `UserError`."""
    if name not in _VALUES:
        return None
    parse, wanted = _VALUES[name]
    try:
        return parse(value.text)
    except ValueError:
        raise unreadable(value, wanted) from None


def spelled(memory: int) -> str:
    return format_memory(memory, "mb", "gb")


def node_counts(nodes: Word) -> list[tuple[int, dict[str, Word]]]:
    """From `2:ppn=8:gpus=1+n7:ppn=4#excl`: how many nodes each part asks for, and its numbers."""
    parts = []
    for part in nodes.split("#")[0].split("+"):
        first, *rest = part.split(":")
        numbers = dict(word.as_setting() for word in rest)
        for name in numbers.keys() & {"ppn", "gpus", "cpp"}:
            amount("ncpus", numbers[name])
        parts.append((int(first.text) if re.fullmatch("[0-9]{1,9}", first.text) else 1, numbers))
    return parts


class ResourceListEditor(ScriptEditor):
    last_wins: ClassVar[bool]  # of a resource that a script names twice
    allows_stray_words: ClassVar[bool]
    time_clashes: ClassVar[str]

    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self.resources: dict[str, Word] = {}
        self.letters: set[str] = set()
        self._prefix, self._place = _USUAL_PREFIX, 0
        if self.source:
            self._read(self.source)
            self._check_time(self.amount("walltime"))

    def amount(self, name: str) -> int | None:
        return amount(name, self.resources[name]) if name in self.resources else None

    def _read(self, script: JobScript) -> None:
        own = os.environ.get("PBS_DPREFIX")
        if own and any(line.text.lstrip().startswith(own) for line in script.lines):
            self._prefix = own
        self._place = script.top
        for words in self._directives(script):
            for letter, value in self._options(words):
                self.letters.add(letter)
                for name, word in (w.as_setting() for w in value.split(",") if letter == "l"):
                    amount(name, word)
                    if self.last_wins or name not in self.resources:
                        self.resources[name] = word
        if self._place == script.top and not self._warnings:
            script.refuse_foreign(_USUAL_PREFIX)
            for line in script.lines:
                if other := _OTHER_PREFIX.match(line.text):
                    raise refusal(
                        line.number,
                        f"has the prefix {other[1]}: set PBS_DPREFIX to it, as for qsub",
                    )

    def _directives(self, script: JobScript) -> Iterator[list[Word]]:
        lines, has_begun = iter(script.lines), False
        for line in lines:
            if not line.text.lstrip().startswith(self._prefix):
                has_begun |= line.is_command and not line.text.startswith(":")
            elif has_begun:
                self._warnings.append(
                    f"qsub ignores line {line.number} of the script: a directive must come before "
                    "the first command."
                )
                return
            else:
                last = line
                while last.text.endswith("\\"):
                    if not (following := next(lines, None)):
                        raise refusal(last.number, "is continued, but nothing follows")
                    last = following
                start = line.start + line.text.index(self._prefix) + len(self._prefix)
                self._place = last.end
                yield script.words(line.number, (start, last.end - 1), Quoting())

    def _options(self, words: list[Word]) -> Iterator[tuple[str, Word]]:
        rest = iter(words)
        for word in rest:
            if not word.text.startswith("-"):
                if not self.allows_stray_words:
                    raise unreadable(word, "an option")
            elif letter := _WITH_VALUE.search(word.text):
                attached = word.part(letter.end())
                if not (value := attached if attached.text else next(rest, None)):
                    raise unreadable(word, "an option with its value")
                yield letter[0], value

    def _put(self, name: str, value: str, clashes: str = "") -> None:
        line = self._line(name, value)
        if not (word := self.resources.get(name)):
            self._add(name, line, self._place, clashes or f"any -l {name}")
        elif word.text == value or (
            name in _VALUES and self.amount(name) == amount(name, Word(value))
        ):
            self._undo(name)
        else:
            self._change(name, line, f"-l {name}={word.text}", word.becomes(value))

    def _line(self, name: str, value: str) -> str:
        return f"{self._prefix} -l " + re.sub(r"([\s\"'\\])", r"\\\1", f"{name}={value}")

    def _check_node_counts(self, may_share_hosts: bool) -> None:
        parts = node_counts(self.resources["nodes"])
        nodes = sum(count for count, _ in parts)
        cpus = sum(n * whole(own["ppn"].text) if "ppn" in own else n for n, own in parts)
        had = sum_if_known(share.cpus for share in self.shares)
        is_plain = "ncpus" not in self.resources and not any("cpp" in own for _, own in parts)
        if nodes < len(self.shares) or (nodes > len(self.shares) and not may_share_hosts):
            self._differs(counted(nodes, "node"), str(len(self.shares)), is_layout=True)
        elif had and is_plain and not self._accounts_for(cpus, had):
            self._differs(counted(cpus, "CPU"), str(had), is_layout=True)

    def _accounts_for(self, cpus: int, had: int) -> bool:
        """A site may count cores, and give the job all their threads."""
        return cpus in (had, sum_if_known(share.cores for share in self.shares))

    def _time(self, seconds: int) -> Grant:
        asked = self.amount("walltime")
        self._may_set_time(seconds, asked)
        if seconds < (asked or self.submission.time_limit or seconds + 1):
            tied(self.body.line_with(r"PBS_WALLTIME|Resource_List\.walltime"), "reads the limit")
        self._put("walltime", format_time_limit(seconds), self.time_clashes)
        return Grant([seconds])
