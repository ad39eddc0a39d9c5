"""pbs_exporter's `pbs_node_*` families, from `pbsnodes`."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from jobmeter.base.commands import CommandError, Runner
from jobmeter.base.health import Health
from jobmeter.export import labels
from jobmeter.schedulers.pbs.cluster.replies import Entry, amount, read_vnodes
from jobmeter.schedulers.pbs.units import pbs_size

_COLLECTOR = "node"

# In the order of their bits in `pbs_node_state_info`.
_WORKING = ("free", "busy", "job-busy", "job-exclusive", "resv-exclusive")
_BROKEN = (
    *("offline", "maintenance", "down", "provisioning", "stale", "state-unknown"),
    *("unresolvable", "wait-provisioning"),
)
_POWER = ("sleep", "powered-off", "powering-down", "powering-on")
_STATE_BITS = {state: 1 << bit for bit, state in enumerate(_WORKING + _BROKEN + _POWER)}
# pbs_exporter has no bit for a node that runs shared jobs, but it works.
_AVAILABLE = {*_WORKING, "job-sharing"}


class _Vnode(NamedTuple):
    entry: Entry
    offers: Entry
    states: set[str]


def _state_bits(vnode: _Vnode) -> int:
    return sum(_STATE_BITS.get(state, 0) for state in vnode.states)


def _is_available(vnode: _Vnode) -> bool:
    return bool(vnode.states & _AVAILABLE) and vnode.states <= {*_AVAILABLE, *_POWER}


def _is_licensed(vnode: _Vnode) -> bool:
    return vnode.entry.get("license") == "l"


def _resource(name: str, parse: Callable[[str], int]) -> Callable[[_Vnode], int]:
    return lambda vnode: amount(vnode.offers, name, parse)


_GAUGES: dict[str, tuple[str, Callable[[_Vnode], int]]] = {
    "ncpus": ("CPUs that the vnode offers.", _resource("ncpus", int)),
    "ngpus": ("GPUs that the vnode offers.", _resource("ngpus", int)),
    "nfpgas": ("FPGAs that the vnode offers.", _resource("nfpgas", int)),
    "mem_bytes": ("Memory that the vnode offers.", _resource("mem", pbs_size)),
    "hpmem_bytes": ("Huge-page memory that the vnode offers.", _resource("hpmem", pbs_size)),
    "license_info": ("1 if the vnode holds a licence.", _is_licensed),
    "state_info": ("One bit for each state that the vnode is in.", _state_bits),
    "state_available": ("1 if the vnode runs or can take jobs.", _is_available),
}


def _labelled(entries: list[Entry]) -> dict[tuple[str, str], _Vnode]:
    """The vnodes by their `node` and `vnode` labels, which no two may share."""
    labelled: dict[tuple[str, str], _Vnode] = {}
    for entry in entries:
        offers = entry.section("resources_available")
        host = offers.get("host") or entry.name
        in_multivnode_host = entry.get("in_multivnode_host") == "1"
        if in_multivnode_host and entry.name == host:
            continue
        index = re.search(r"\[([0-9]+)\]$", offers.get("vnode") or entry.name)
        part = index[1] if index else entry.name if in_multivnode_host else ""
        key = (labels.clean(host), labels.clean(part))
        if key in labelled:
            key = (key[0], labels.clean(entry.name))
        states = {state.strip() for state in entry.get("state").lower().split(",")}
        labelled[key] = _Vnode(entry, offers, states)
    return labelled


class PbsNodeCollector:
    """Runs `pbsnodes` when scraped. Scrapes that come meanwhile share that run."""

    def __init__(self, timeout: float, health: Health) -> None:
        self._runner = Runner(timeout)
        self._health = health
        self._lock = threading.Lock()
        self._in_progress: Future[bytes] | None = None
        health.declare(_COLLECTOR)

    def text(self) -> bytes:
        with self._lock:
            ours = self._in_progress is None
            run = self._in_progress = self._in_progress or Future()
        if ours:
            try:
                run.set_result(self._read())
            except BaseException as error:
                run.set_exception(error)
            finally:
                self._in_progress = None
        return run.result()

    def _read(self) -> bytes:
        try:
            vnodes = read_vnodes(self._runner)
        except CommandError as error:
            self._health.error(_COLLECTOR, "pbsnodes", error)
            self._health.report(_COLLECTOR, False)
            return b""
        self._health.report(_COLLECTOR, True)
        return b"".join(self._lines(_labelled(vnodes)))

    def _lines(self, vnodes: dict[tuple[str, str], _Vnode]) -> Iterator[bytes]:
        """Each vnode's labels are rendered once, for all nine families."""
        rows = [
            (labels.render({"node": host, "vnode": part}), vnode)
            for (host, part), vnode in vnodes.items()
        ]
        yield _header("info", "1, with the vnode's partition and queues.")
        for key, vnode in rows:
            more = {"partition": vnode.entry.get("partition"), "qlist": vnode.offers.get("qlist")}
            yield b"pbs_node_info{%s,%s} 1\n" % (key, labels.render(more))

        for name, (meaning, read) in _GAUGES.items():
            yield _header(name, meaning)
            for key, vnode in rows:
                try:
                    yield b"pbs_node_%s{%s} %r\n" % (name.encode(), key, float(read(vnode)))
                except (ValueError, OverflowError) as error:
                    self._health.error(_COLLECTOR, f"{name} of {vnode.entry.name}", error)


def _header(name: str, meaning: str) -> bytes:
    return f"# HELP pbs_node_{name} {meaning}\n# TYPE pbs_node_{name} gauge\n".encode()
