"""Reads what `qstat` and `qhost` print with `-xml`, which an XML parser may have to refuse.

A job's name goes into it with any control character and in any encoding. What Grid Engine does
escape is `<`, so records are found by their tags, and a bad one harms no other.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from xml.sax import saxutils

from jobmeter._native.cells import Cell, Row, text
from jobmeter._native.replies import RowMaker
from jobmeter.base.commands import CommandError, blocks

_ENTITIES = {"&apos;": "'", "&quot;": '"'}


def records(chunks: Iterable[bytes], tag: str, root: str, cells: Sequence[Cell]) -> Iterator[Row]:
    """A row for each `tag` element: the rest of its tag, then the cells. Raises `CommandError`.

    The field `slots>` is the text of the first such element, or `None`. A field that ends in a
    blank, such as `hard_request `, is the markup of all elements that start so.
    """
    maker, mark = RowMaker([text(tag), *cells]), f"{tag} ".encode()
    tables = (maker.from_xml(block, mark) for block in _blocks(chunks, mark, root))
    return islice(chain.from_iterable(tables), 1, None)


def _blocks(chunks: Iterable[bytes], mark: bytes, root: str) -> Iterator[bytes]:
    for block in blocks(chunks, b"<" + mark):
        yield block
    # qstat has a `job_info` within its `job_info`, and indents that one.
    if not block.rstrip().endswith(f"\n</{root}>".encode()):
        raise CommandError("the reply from Grid Engine is cut short, or is not its XML")


def unescape(escaped: str) -> str:
    # 8.1.9 and its forebears misspell one entity.
    escaped = escaped.replace("%lt;", "<")
    return saxutils.unescape(escaped, _ENTITIES) if "&" in escaped else escaped
