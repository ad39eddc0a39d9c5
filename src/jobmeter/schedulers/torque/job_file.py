"""A job's record from Torque's XML. A value that makes no sense costs its own fact."""

import re
from collections.abc import Callable
from dataclasses import replace
from xml.etree import ElementTree

from jobmeter.base import units
from jobmeter.base.files import whole_number
from jobmeter.base.text import as_text, without_surrogates
from jobmeter.model.allocation import Allocation
from jobmeter.model.facts import LONGEST_FACT, Facts
from jobmeter.schedulers.node_side import Record
from jobmeter.schedulers.pbs import allocation, exit_status
from jobmeter.schedulers.pbs.units import pbs_size

_PRIMARY_FLAG = 0x1
_RUNNING, _SUSPENDED = 42, 43
_ENDING = range(50, 70)
# JOB_EXEC_* of Torque's pbs_job.h.
_OUTCOMES = {
    -11: "timeout",
    -10: "out_of_memory",
    -4: "node_fail",
    **dict.fromkeys((-3, -5, -6, -13), "requeued"),
    **dict.fromkeys((-1, -2, -7, -8, -9, -12), "failed"),
}
# Only exec_host and exec_gpus grow with a job's nodes. Of the other values a job's owner must not
# make us decode or keep megabytes.
_LONG_VALUE = re.compile(rb"(<(?!exec_(?:host|gpus)[ >])[^<>]*>[^<]{%d})[^<]+" % LONGEST_FACT)
# Torque saves its users' text much as it comes. With no entity of its own, no file can swell.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&(?!(?:amp|lt|gt|quot|apos);)")
_CHARACTER = re.compile(r"&#(?:x([0-9A-Fa-f]{1,5})|([0-9]{1,6}));")
_ESCAPES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def record(content: bytes, jobid: str, hostname: str) -> Record:
    """Raises `ValueError`."""
    job = _parse(_LONG_VALUE.sub(rb"\1", content))

    def text(path: str) -> str:
        return job.findtext(path, "")

    def number(path: str) -> int | None:
        return whole_number(text(path).strip())

    is_primary = bool((number("server_flags") or 0) & _PRIMARY_FLAG)
    slots = [entry for entry in text("attributes/exec_host").split("+") if entry]
    hosts = allocation.hosts("+".join(slots))
    host = allocation.own_host(hosts, hostname, is_primary, number("nodeid"))
    own_slots = [entry for entry, name in zip(slots, hosts, strict=True) if name == host]
    memory = _optional(pbs_size, text("attributes/Resource_List/mem"))
    array = re.fullmatch(r"([0-9]+)\[([0-9]+)\]", jobid)
    substate, start = number("substate") or 0, number("start_time") or None
    facts = Facts(
        uid=number("execution_uid") or None,
        user=text("attributes/euser") or text("attributes/Job_Owner").partition("@")[0] or None,
        account=text("attributes/Account_Name") or None,
        queue=text("attributes/queue") or text("queue") or None,
        name=text("attributes/Job_Name") or None,
        array_id=f"{array[1]}[]" if array else None,
        array_index=array[2] if array else None,
        start_time=start,
        # The MoM sets the start anew after the prologue, and moves it at each resumption.
        launch_time=start if substate >= _RUNNING else None,
        time_limit=_optional(units.clock_seconds, text("attributes/Resource_List/walltime")),
        allocation=Allocation(
            cpus=sum(map(_count_slots, own_slots)) or None,
            # The request is the whole job's, and the file does not say how hosts share it.
            memory_bytes=memory if len(set(hosts)) == 1 else None,
            gpus=_count_gpus(text("attributes/exec_gpus"), host) if host else None,
            nodes=len(set(hosts)) or None,
        ),
        # The file is saved before its flag of suspension changes, and on other hosts not at all.
        suspended=substate == _SUSPENDED if is_primary else None,
    )
    if substate not in _ENDING:
        return Record(facts)
    if is_primary and (status := exit_status.parse(text("exit_status"))) is not None:
        used = _optional(units.clock_seconds, text("attributes/resources_used/walltime"))
        is_overdue = bool(used and facts.time_limit and used >= facts.time_limit)
        verdict = exit_status.meaning(status, _OUTCOMES, is_overdue)
        facts = facts.overruled_by(replace(verdict, walltime=used or None))
    return Record(facts, live_until=0)


def _parse(content: bytes) -> ElementTree.Element:
    text = _CHARACTER.sub(_character, as_text(content))
    try:
        job = ElementTree.fromstring(_NOT_XML.sub("\ufffd", text))
    except ElementTree.ParseError as error:
        raise ValueError(
            f"the file is truncated, or is not in the XML format of Torque 5 and later: {error}"
        ) from error
    if job.tag != "job":
        raise ValueError("the file is XML, but does not describe a job")
    return job


def _character(reference: re.Match[str]) -> str:
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    character = without_surrogates(chr(code))
    return _ESCAPES.get(character, character)


def _count_slots(entry: str) -> int:
    """From `n1/0` or `n1/0-3,8`."""
    spans = re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", entry.partition("/")[2])
    return sum(max(0, int(last or first) - int(first) + 1) for first, last in spans)


def _count_gpus(exec_gpus: str, host: str) -> int:
    """From `n1-gpu/0+n1-gpu/1+n2-gpu/0`. A GPU that a job's tasks share is named for each."""
    entries = (entry.rpartition("-gpu/") for entry in set(exec_gpus.split("+")))
    own = (indices for name, _, indices in entries if allocation.is_same_host(name, host))
    return sum(_count_slots(f"/{indices}") for indices in own)


def _optional(parse: Callable[[str], int], text: str) -> int | None:
    try:
        return parse(text)
    except ValueError:
        return None
