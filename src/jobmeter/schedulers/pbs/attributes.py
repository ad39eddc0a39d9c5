"""A job's record from its file's attributes. One that makes no sense costs its own fact."""

from collections.abc import Callable, Sequence

from jobmeter.base import units
from jobmeter.base.files import whole_number
from jobmeter.model.facts import Facts
from jobmeter.schedulers.node_side import Record
from jobmeter.schedulers.pbs import allocation
from jobmeter.schedulers.pbs.job_file import JobFile
from jobmeter.schedulers.pbs.units import pbs_size

_SUSPENDED = (43, 45)
_ENDING = (*range(50, 70), 153)
_KILLED_BY_SIGNAL = 256


def record(file: JobFile, hostname: str, complain: Callable[[str], None]) -> Record:
    def convert(parse: Callable[[str], int], name: str, texts: Sequence[str | None]) -> int | None:
        try:
            return sum(parse(text) for text in texts if text) if any(texts) else None
        except ValueError as error:
            complain(f"{name}: {error}")
            return None

    def number(name: str) -> int | None:
        return convert(_count, name, [values.get(name)])

    values, header = file.attributes, file.header
    hosts = allocation.hosts(values.get("exec_host2") or values.get("exec_host", ""))
    is_primary, node_index = (header.is_primary, header.node_index) if header else (None, None)
    host = allocation.own_host(hosts, hostname, is_primary, node_index)
    vnodes = allocation.own_vnodes(values.get("exec_vnode", ""), hosts, host or hostname)
    own = allocation.PbsAllocation(
        cpus=convert(_count, "ncpus", [vnode.resources.ncpus for vnode in vnodes]),
        memory_bytes=convert(pbs_size, "mem", [vnode.resources.mem for vnode in vnodes]),
        gpus=sum(whole_number(vnode.resources.ngpus) or 0 for vnode in vnodes),
        vnodes=tuple(vnodes),
        is_primary=bool(hosts and host == hosts[0]) or None,
        first_session=whole_number(values.get("session_id")),
        request=_request(values),
    )

    # Release 20 saves the attribute once, and from then on only the header.
    substate = header.substate if header and header.substate else number("substate")
    suspended = substate in _SUSPENDED or bool(header and header.is_suspended)
    facts = Facts(
        run=number("run_count") or None,
        uid=(header.uid or None) if header else None,
        user=values.get("euser") or values.get("Job_Owner", "").partition("@")[0] or None,
        account=values.get("Account_Name"),
        project=values.get("project"),
        queue=values.get("queue"),
        name=values.get("Job_Name"),
        array_id=values.get("array_id", "").partition(".")[0] or None,
        array_index=values.get("array_index"),
        start_time=number("stime") or (max(header.start_time, 0) if header else 0) or None,
        time_limit=convert(units.clock_seconds, "walltime", [values.get("Resource_List.walltime")]),
        suspended=suspended if header or substate is not None else None,
        allocation=own,
    )
    if substate in _ENDING:
        return Record(facts, live_until=0, ending=Facts(exit_code=_exit_code(values)))
    return Record(facts)


def _request(values: dict[str, str]) -> allocation.WholeRequest:
    return allocation.WholeRequest(
        select=values.get("schedselect", ""),
        resources=allocation.Resources.among(values, "Resource_List."),
        place=values.get("Resource_List.place", ""),
        walltime=values.get("Resource_List.walltime", ""),
        is_interactive=values.get("interactive", "").lower() not in ("", "0", "false"),
    )


def _count(text: str) -> int:
    if (count := whole_number(text.strip())) is None:
        raise ValueError(f"{text[:40]!r} is not a whole number")
    return count


def _exit_code(values: dict[str, str]) -> int | None:
    status = whole_number(values.get("Exit_status"))
    return status - 128 if status and status > _KILLED_BY_SIGNAL else status
