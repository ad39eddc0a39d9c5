"""The bytes of a `.JB` file: a header that each release lays out anew, then attribute records."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from jobmeter._native.text import parse_pbs_records
from jobmeter.base.text import as_text
from jobmeter.model.facts import LONGEST_FACT

_PRIMARY_FLAG = 0x1
_OVER_LIMIT_FLAG = 0x40
_SUSPENDED_FLAG = 0x200
_TERMINATED_FLAG = 0x80000
_RECORD_PREAMBLE = 72
# Never decoded, so that they cannot reach a page or a log.
_SECRET = (b"Variable_List", b"cookie")
# These grow with a job's nodes, and so are not cut.
_ALLOCATION = (b"exec_vnode", b"exec_host", b"exec_host2", b"schedselect")


class _Layout(NamedTuple):
    size: int
    substate: int | None
    flags: int
    start_time: int
    uid: int
    node_index: int


_BEFORE_22 = _Layout(size=912, substate=8, flags=12, start_time=32, uid=644, node_index=676)
_LAYOUTS = {
    800: _BEFORE_22,
    1900: _BEFORE_22,
    2200: _Layout(size=896, substate=None, flags=4, start_time=8, uid=628, node_index=652),
}


@dataclass(frozen=True)
class Header:
    substate: int | None
    is_primary: bool
    is_suspended: bool
    is_over_limit: bool
    is_terminated: bool  # the MoM has sent it SIGTERM
    start_time: int
    exit_status: int  # 0 until the MoM knows better, and for ever on a job's other nodes
    uid: int
    node_index: int


@dataclass(frozen=True)
class JobFile:
    attributes: dict[str, str]  # a resource's key is `Resource_List.mem`
    header: Header | None  # None unless its layout is one that we know


def parse(content: bytes) -> JobFile:
    """Raises `ValueError`."""
    found = parse_pbs_records(content)
    if not found:
        raise ValueError(
            "found no complete list of attributes: the file is truncated, or is not a PBS job file"
        )
    start, records = found
    attributes = {}
    for name, resource, value in records:
        if name not in _SECRET:
            key = as_text(b".".join(filter(None, (name, resource))))
            kept = value if name in _ALLOCATION else value[:LONGEST_FACT]
            attributes[key] = as_text(kept)
    return JobFile(attributes, _parse_header(content, start))


def _parse_header(content: bytes, first_record: int) -> Header | None:
    def number(form: str, offset: int) -> int:
        return int(struct.unpack_from(form, content, offset)[0])

    layout = _LAYOUTS.get(number("=i", 0))
    if not layout or layout.size + _RECORD_PREAMBLE != first_record:
        return None
    flags = number("=i", layout.flags)
    return Header(
        substate=number("=i", layout.substate) if layout.substate else None,
        is_primary=bool(flags & _PRIMARY_FLAG),
        is_suspended=bool(flags & _SUSPENDED_FLAG),
        is_over_limit=bool(flags & _OVER_LIMIT_FLAG),
        is_terminated=bool(flags & _TERMINATED_FLAG),
        start_time=number("=q", layout.start_time),
        exit_status=number("=i", layout.uid - 4),  # just before the uid in every release
        uid=number("=I", layout.uid),
        node_index=number("=i", layout.node_index),
    )
