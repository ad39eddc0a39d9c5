"""The packed form in which Grid Engine 8.1 spools a job.

Lists and objects within the job carry their own layouts. The job's is fixed by the release.
"""

import struct
from typing import Any

from jobmeter.base.text import as_text
from jobmeter.model.facts import LONGEST_FACT

Fields = dict[int, Any]  # by the fields' numbers

_HEADER = bytes.fromhex("00000000 10020000")
_DOUBLE, _WHOLE, _FLAG, _STRING, _LIST, _OBJECT, _REFERENCE, _HOST, _LONG = 2, 3, 6, *range(8, 14)
_NUMBERS = {_DOUBLE: ">d", _WHOLE: ">I", _FLAG: ">I", _LONG: ">Q"}
_KINDS = dict(zip("dwfslorh", (_DOUBLE, _WHOLE, _FLAG, *range(_STRING, _LONG)), strict=True))
# A letter for the type of each of its fields.
_JOB = "wswllllllsssssswswwwswswssfwfwwlwlllwsowwlllfllllwlsllsslllllllllhrllwwwwllddddddwwwl"
_JOB_LAYOUT = [(number, _KINDS[letter]) for number, letter in enumerate(_JOB)]
_STANDS_ALONE = 1
# A job's owner decides how long its lists of variables and arguments are.
_MOST_FIELDS = 100_000
_DEEPEST = 16


def is_known_format(content: bytes) -> bool:
    """After the format's number and a status comes the count of the job's fields."""
    count = content[len(_HEADER) + 4 :][:4]
    return content.startswith(_HEADER) and int.from_bytes(count, "big") == len(_JOB)


def parse(content: bytes) -> Fields:
    """Raises `ValueError`."""
    try:
        return _Unpacker(content).element(_JOB_LAYOUT, 0)
    except struct.error:
        raise ValueError("the file is truncated") from None


class _Unpacker:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._at = len(_HEADER)
        self._fields_left = _MOST_FIELDS

    def element(self, layout: list[tuple[int, int]], depth: int) -> Fields:
        if self._number() == _STANDS_ALONE:
            layout = self._layout()
        self._spend(len(layout) + 1)
        if depth > _DEEPEST:
            raise ValueError("its lists nest too deeply")
        changed_bits = self._number()
        self._at += (changed_bits + 7) // 8
        return {number: self._value(kind, depth) for number, kind in layout}

    def _value(self, kind: int, depth: int) -> object:
        if kind in _NUMBERS:
            return self._unpack(_NUMBERS[kind])[0]
        if kind in (_STRING, _HOST):
            return self._string()
        if kind == _OBJECT:
            return self.element(self._layout(), depth + 1) if self._number() else None
        if kind == _LIST:
            return self._list(depth + 1) if self._number() else []
        if kind != _REFERENCE:
            raise ValueError(f"a field has the unknown type {kind}")
        return None

    def _list(self, depth: int) -> list[Fields]:
        count, _name, _changed = self._number(), self._string(), self._number()
        layout = self._layout()
        return [self.element(layout, depth) for _ in range(count)]

    def _layout(self) -> list[tuple[int, int]]:
        self._spend(count := self._number())
        words = self._unpack(f">{2 * count}I")
        return list(zip(words[::2], (word & 0xFF for word in words[1::2]), strict=True))

    def _number(self) -> int:
        return int(self._unpack(">I")[0])

    def _unpack(self, form: str) -> tuple[Any, ...]:
        values = struct.unpack_from(form, self._content, self._at)
        self._at += struct.calcsize(form)
        return values

    def _string(self) -> str:
        start, end = self._at, self._content.find(b"\0", self._at)
        if end < 0:
            raise ValueError("the file is truncated")
        self._at = end + 1
        return as_text(self._content[start : min(end, start + LONGEST_FACT)])

    def _spend(self, fields: int) -> None:
        self._fields_left -= fields
        if self._fields_left < 0:
            raise ValueError(f"it has more than {_MOST_FIELDS} fields")
