"""Reads what `qstat` and `pbsnodes` print with `-F json`, which is often not JSON.

PBS prints `nan`, `007` and empty values bare, and leaves quotes and backslashes unescaped. What it
does keep is one attribute a line, indented by depth. So values are found by their line, and a bad
one harms no other.
"""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from jobmeter._native.cells import Cell, Row, text
from jobmeter._native.replies import RowMaker
from jobmeter.base.commands import CommandError, NotOffered, Runner, blocks
from jobmeter.base.text import as_text, without_surrogates

_FIRST_KEY = re.compile(rb'^\{\n( +|\t+)"', re.MULTILINE)
_ESCAPE = re.compile(r'\\(u[0-9a-fA-F]{4}|["\'\\/bfnrt])')
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def _unescape(quoted: str) -> str:
    return _ESCAPE.sub(_unescaped, quoted)


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _CONTROLS.get(code, code)
    return without_surrogates(chr(int(code[1:], 16)))


class Listing:
    """The objects two levels down in one reply, which can be gone through once.

    Raises `CommandError` at the end of a reply that is cut.
    """

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._indent, self._chunks = _find_indent(iter(chunks))
        self._separator = b'\n%s"' % (self._indent * 2)

    @property
    def forgeable(self) -> bool:
        """Whether it is from the older printer, which leaves the names of variables unescaped."""
        return self._indent != b"\t"

    def rows(self, cells: Sequence[Cell]) -> Iterator[Row]:
        """Each entry's name and then the cells. A resource is named as `Resource_List.mem`.

        An attribute that is unset is "". Of two with one name the first counts, since a job's own
        variables come after what the server decides.
        """
        maker = RowMaker([text("name"), *cells], "", _unescape)
        tables = (maker.from_pbs(block, self._indent) for block in self._blocks())
        return itertools.islice(itertools.chain.from_iterable(tables), 1, None)

    def _blocks(self) -> Iterator[bytes]:
        for block in blocks(self._chunks, self._separator):
            yield block
        if not block.rstrip().endswith(b"\n}"):
            raise CommandError("the reply from PBS is cut short")


def _find_indent(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = bytearray()
    for chunk in chunks:
        unsearched = max(0, len(head) - 16)
        head += chunk
        if match := _FIRST_KEY.search(head, unsearched):
            return bytes(match[1]), itertools.chain([bytes(head)], chunks)
    # A site's wrapper may have repaired the JSON and printed it on one line.
    try:
        document = json.loads(as_text(head))
        indented = json.dumps(document, indent="\t", ensure_ascii=False)
    except (ValueError, RecursionError):
        raise CommandError(
            f"the reply from PBS is not the expected JSON: {bytes(head[:60])!r}"
        ) from None
    return b"\t", iter([indented.encode(errors="replace")])


def list_vnodes(runner: Runner, cells: Sequence[Cell]) -> list[Row]:
    """A row for each vnode. Without `-v`, PBS would merge a host's vnodes into `<various>`."""
    try:
        reply = runner.chunks("pbsnodes", "-av", "-F", "json", not_offered="has no node list")
        return list(Listing(reply).rows(cells))
    except NotOffered:
        return []


def attributes(runner: Runner, option: str, *names: str) -> dict[str, dict[str, str]]:
    """These attributes of each queue (`-Qf`) or server (`-Bf`), by its name."""
    rows = Listing(runner.chunks("qstat", option, "-F", "json")).rows(list(map(text, names)))
    return {name: dict(zip(names, values, strict=True)) for name, *values in rows}


def server_attributes(runner: Runner, *names: str) -> dict[str, str]:
    for server in attributes(runner, "-Bf", *names).values():
        return server
    raise CommandError("qstat -B lists no server")


def amount_in(text: str, parse: Callable[[str], int] = int) -> int:
    """A resource's amount: 0 if unset, or if it is another vnode's (`@n1[0]`) and counted there."""
    return parse(text) if text and not text.startswith("@") else 0
