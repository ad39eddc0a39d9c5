"""Reads what `qstat` and `qhost` print with `-xml`, which an XML parser may have to refuse.

A job's name goes into it with any control character and in any encoding. What Grid Engine does
escape is `<`, so records are found by their tags, and a bad one harms no other.
"""

import html
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice

from jobmeter._native.cells import Cell, Row, text
from jobmeter._native.replies import RowMaker
from jobmeter.base.commands import CommandError, blocks
from jobmeter.base.text import as_text, without_surrogates

_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(["'])(.*?)\2""")
_REFERENCE = re.compile(r"&(?:#0*([0-9]{1,7})|#x0*([0-9a-fA-F]{1,6})|amp|lt|gt|apos|quot);")


def records(chunks: Iterable[bytes], tag: str, root: str, cells: Sequence[Cell]) -> Iterator[Row]:
    """A row for each `tag` element: the rest of its tag, then the cells. Raises `CommandError`.

    The field `slots>` is the text of the first such element, or `None`. A field that ends in a
    blank, such as `hard_request `, is the markup of all such elements.
    """
    maker, mark = RowMaker([text(tag), *cells]), tag.encode()
    whole = _whole(blocks(chunks, b"<" + mark), root.encode())
    tables = (maker.from_xml(block, mark) for block in whole)
    return islice(chain.from_iterable(tables), 1, None)


def elements(chunks: Iterable[bytes], tag: str, root: str) -> Iterator[str]:
    """The markup of each `tag` element, from its attributes on. Raises `CommandError`."""
    start = re.compile(rf"<{tag}\s")
    for block in _whole(blocks(chunks, f"</{tag}>".encode()), root.encode()):
        yield from start.split(as_text(block))[1:]


def texts(chunks: Iterable[bytes], tags: Sequence[str], root: str) -> Iterator[tuple[str, str]]:
    """The tag and the text of each such element, in order. Raises `CommandError`."""
    element = re.compile(f"<({'|'.join(tags)})>([^<]*)")
    for block in _whole(blocks(chunks, b"</job_list>"), root.encode()):
        yield from ((tag, unescape(value)) for tag, value in element.findall(as_text(block)))


@lru_cache(1024)
def attributes(tag: str) -> Mapping[str, str]:
    return {name: unescape(value) for name, _, value in _ATTRIBUTE.findall(tag)}


def _whole(parts: Iterable[bytes], root: bytes) -> Iterator[bytes]:
    """Counts the root's tags, since qstat has a `job_info` within its `job_info`."""
    tags = re.compile(rb"<(/?)%s(?:\s[^<>]*?)?(/?)>" % root)
    depth, seen = 0, False
    for block in parts:
        for closes, is_empty in tags.findall(block) if root in block else ():
            depth, seen = depth + (-1 if closes else not is_empty), True
        yield block
    if depth or not seen:
        raise CommandError("the reply from Grid Engine is cut short, or is not the expected XML")


def unescape(escaped: str) -> str:
    # 8.1.9 and its forebears misspell one entity.
    escaped = escaped.replace("%lt;", "<")
    return _REFERENCE.sub(_character, escaped) if "&" in escaped else escaped


def _character(reference: re.Match[str]) -> str:
    decimal, hexadecimal = reference.groups()
    if not (decimal or hexadecimal):
        return html.unescape(reference[0])
    code = int(decimal) if decimal else int(hexadecimal, 16)
    return without_surrogates(chr(code)) if code <= sys.maxunicode else reference[0]
