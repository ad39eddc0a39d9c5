"""The text of a job script: the words of its directives, and changes that leave the rest alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jobmeter.base.errors import UserError
from jobmeter.base.text import printable

Span = tuple[int, int]  # offsets in the script

_MOST_DIRECTIVE_CHARACTERS = 2**18
_BLANKS = " \t\n\r\v\f"
_PREFIXES = re.compile(r"(#SBATCH|#PBS|#\$|#BSUB|#PJM)[ \t]+-")


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class ScriptLine(NamedTuple):
    number: int
    start: int
    end: int  # after its newline
    text: str

    @property
    def is_command(self) -> bool:
        return not self.text.lstrip(_BLANKS).startswith("#") and bool(self.text.strip(_BLANKS))


@dataclass(frozen=True)
class Word:
    """Text without its quotes. One that is not from a script has no places."""

    text: str
    line: int = 0
    places: Sequence[Span] = ()  # of each character
    extent: Span = (0, 0)  # with its quotes, of a whole word

    def part(self, start: int, end: int | None = None) -> "Word":
        return Word(self.text[start:end], self.line, self.places[start:end])

    def split(self, separator: str) -> list["Word"]:
        """Not inside the quotes that it still has."""
        marks = re.finditer(rf"\"[^\"]*\"|'[^']*'|{re.escape(separator)}", self.text)
        ends = [mark.start() for mark in marks if mark[0] == separator] + [len(self.text)]
        return [self.part(start + 1, end) for start, end in zip([-1, *ends], ends, strict=False)]

    def as_setting(self) -> tuple[str, "Word"]:
        """The name and the value of `name=value`."""
        name, _, value = self.text.partition("=")
        start = len(self.text) - len(value.lstrip())
        return name.strip(), self.part(start, start + len(value.strip()))

    def becomes(self, text: str) -> list[Splice]:
        return [Splice(*span, "" if index else text) for index, span in enumerate(self.places)]

    def followed_by(self, text: str) -> list[Splice]:
        return [Splice(end, end, text) for _, end in self.places[-1:]]


class Quoting(NamedTuple):
    """How a scheduler cuts a directive into words."""

    escapes: bool = True
    escapes_in_quotes: bool = False
    comments_in_words: bool = False


class JobScript:
    def __init__(self, text: str) -> None:
        """Raises `UserError` for what is no script."""
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        if "\n" not in text:
            text = text.replace("\r", "\n")
        if (nul := text.find("\0")) >= 0:
            raise refusal(text.count("\n", 0, nul) + 1, "has a NUL: the file is binary, or UTF-16")
        if not text.strip():
            raise UserError("the script is empty")
        self._ends_bare = not text.endswith("\n")
        self.text = text + "\n" * self._ends_bare
        self.lines = [
            ScriptLine(number, *match.span(), match[1])
            for number, match in enumerate(re.finditer("([^\n]*)\n", self.text), 1)
        ]
        self._characters_left = _MOST_DIRECTIVE_CHARACTERS

    @property
    def top(self) -> int:
        """Where a first directive goes."""
        return self.lines[0].end if self.text.startswith("#!") else 0

    def refuse_foreign(self, prefix: str) -> None:
        """For a script that has no directive with `prefix`."""
        for line in self.lines:
            if (found := _PREFIXES.match(line.text)) and found[1] != prefix:
                raise refusal(
                    line.number,
                    f"is a {found[1]} directive, but the job's scheduler takes {prefix},"
                    " and the script has none",
                )

    def words(self, line: int, span: Span, quoting: Quoting) -> list[Word]:
        self._characters_left -= span[1] - span[0]
        if self._characters_left < 0:
            raise refusal(
                line, f"takes its directives past {_MOST_DIRECTIVE_CHARACTERS} characters"
            )
        return list(self._words(line, *span, quoting))

    def _words(self, line: int, at: int, end: int, quoting: Quoting) -> Iterator[Word]:
        text = self.text
        while at < end and text[at] != "#":
            start, quote = at, ""
            places: list[Span] = []
            while at < end and (quote or text[at] not in _BLANKS):
                character, width = text[at], 1
                if character == "\\" and (quoting.escapes_in_quotes if quote else quoting.escapes):
                    width = min(2, end - at)
                    if width == 2 and text[at + 1] != "\n":
                        places.append((at, at + 2))
                elif character == quote or (not quote and character in "\"'"):
                    quote = "" if quote else character
                elif character == "#" and not quote and quoting.comments_in_words:
                    end, width = at, 0
                else:
                    places.append((at, at + 1))
                at += width
            if quote:
                raise refusal(line, f"has an unmatched {quote}")
            if places or text[start:at] in ('""', "''"):
                yield Word("".join(text[last - 1] for _, last in places), line, places, (start, at))
            at += 1

    def spliced(self, splices: Iterable[Splice]) -> str:
        pieces, at = [], 0
        for start, end, text in sorted(splices, key=lambda splice: splice[:2]):
            pieces += [self.text[at:start], text]
            at = max(at, end)
        whole = "".join(pieces) + self.text[at:]
        return whole.removesuffix("\n") if self._ends_bare else whole


def refusal(line: int, what: str) -> UserError:
    return UserError(f"line {line} of the script {what}")


def unreadable(word: Word, wanted: str) -> UserError:
    return refusal(word.line, f"has '{printable(word.text[:40])}' where {wanted} is expected")
