"""Cuts the output of Slurm's commands into rows that a job's name cannot forge."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from jobmeter._native.cells import Cell, Row, fields_of
from jobmeter._native.replies import RowMaker
from jobmeter.base.commands import CommandError, blocks


def new_separator() -> str:
    """A random column separator, which no name can hold. A digit first would be a width."""
    return f"|{secrets.token_urlsafe(6)}|"


def format_option(columns: Sequence[str], separator: str) -> str:
    return ",".join(f"{column}:{separator}" for column in columns)


def rows(
    chunks: Iterable[bytes], separator: str, cells: Sequence[Cell]
) -> Iterator[Row | ValueError]:
    """The rows, whose fields each end with `separator`. A row's first holds no free text."""
    maker, width = RowMaker(cells), len(fields_of(cells))
    fields: list[str] = []
    for line in chain.from_iterable(_tables(chunks, separator, maker)):
        if isinstance(line, list):
            if fields:
                yield ValueError("a row with too few fields")
                fields = []
            yield line
            continue
        more = line.split(separator)
        if fields and len(fields) + len(more) <= width:
            # That was no row's end: this field starts with a newline.
            more = [*fields, f"\n{more[0]}", *more[1:]]
        elif fields:
            yield ValueError("a row with too few fields")
        fields = more
        if len(fields) < width:
            continue
        if len(fields) > width or "\n" in fields[0]:
            yield ValueError("a line that is not in the expected format")
            fields = fields[-width:]
            fields[0] = fields[0].rpartition("\n")[2]
        yield maker.from_fields(fields)
        fields = []
    if fields:
        yield ValueError("a row with too few fields")


def _tables(chunks: Iterable[bytes], separator: str, maker: RowMaker) -> Iterator[list[Row | str]]:
    parts = blocks(chunks, f"{separator}\n".encode())
    block = next(parts)
    for following in parts:
        yield maker.from_slurm(block, separator.encode())
        block = following
    if block.strip():
        raise CommandError("the reply is cut short, or is not in the format asked for")
