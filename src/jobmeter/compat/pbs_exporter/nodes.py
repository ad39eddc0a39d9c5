"""pbs_exporter's `pbs_node_*` families, from `pbsnodes`."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from jobmeter._native.cells import Row, text
from jobmeter.base.commands import CommandError, Runner
from jobmeter.base.health import Health
from jobmeter.cluster.large_family import large_family
from jobmeter.export import labels
from jobmeter.schedulers.pbs.cluster.replies import amount_in, list_vnodes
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


_ATTRIBUTES = ("state", "license", "partition", "in_multivnode_host")
_RESOURCES = ("host", "vnode", "qlist", "ncpus", "ngpus", "nfpgas", "mem", "hpmem")
_CELLS = [*map(text, _ATTRIBUTES), *(text(f"resources_available.{name}") for name in _RESOURCES)]


class _Vnode(NamedTuple):
    name: str
    values: dict[str, str]  # of its attributes and resources
    states: set[str]


def _vnode(row: Row) -> _Vnode:
    values = dict(zip((*_ATTRIBUTES, *_RESOURCES), row[1:], strict=True))
    return _Vnode(row[0], values, {state.strip() for state in values["state"].lower().split(",")})


def _resource(name: str, parse: Callable[[str], int]) -> Callable[[_Vnode], int]:
    return lambda vnode: amount_in(vnode.values[name], parse)


def _state_bits(vnode: _Vnode) -> int:
    return sum(_STATE_BITS.get(state, 0) for state in vnode.states)


def _is_available(vnode: _Vnode) -> bool:
    return bool(vnode.states & _AVAILABLE) and vnode.states <= {*_AVAILABLE, *_POWER}


def _is_licensed(vnode: _Vnode) -> bool:
    return vnode.values["license"] == "l"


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


def _labelled(vnodes: Iterable[_Vnode]) -> dict[tuple[str, str], _Vnode]:
    """The vnodes by their `node` and `vnode` labels, which no two may share."""
    labelled: dict[tuple[str, str], _Vnode] = {}
    for vnode in vnodes:
        host = vnode.values["host"] or vnode.name
        in_multivnode_host = vnode.values["in_multivnode_host"] == "1"
        if in_multivnode_host and vnode.name == host:
            continue
        index = re.search(r"\[([0-9]+)\]$", vnode.values["vnode"] or vnode.name)
        part = index[1] if index else vnode.name if in_multivnode_host else ""
        key = (labels.clean(host), labels.clean(part))
        if key in labelled:
            key = (key[0], labels.clean(vnode.name))
        labelled[key] = vnode
    return labelled


def _braced(**values: str) -> str:
    """A series' labels. Empty ones stay, as pbs_exporter writes them."""
    return f"{{{labels.render(values).decode()}}}"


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
            rows = list_vnodes(self._runner, _CELLS)
        except CommandError as error:
            self._health.error(_COLLECTOR, "pbsnodes", error)
            self._health.report(_COLLECTOR, False)
            return b""
        self._health.report(_COLLECTOR, True)
        return b"".join(self._families(_labelled(map(_vnode, rows))))

    def _families(self, vnodes: dict[tuple[str, str], _Vnode]) -> Iterator[bytes]:
        keys, infos = {}, {}
        for (host, part), vnode in vnodes.items():
            keys[_braced(node=host, vnode=part)] = vnode
            partition, qlist = vnode.values["partition"], vnode.values["qlist"]
            infos[_braced(node=host, vnode=part, partition=partition, qlist=qlist)] = 1
        yield large_family("pbs_node_info", "1, with the vnode's partition and queues.", infos)

        for name, (meaning, read) in _GAUGES.items():
            values = {}
            for key, vnode in keys.items():
                try:
                    values[key] = float(read(vnode))
                except (ValueError, OverflowError) as error:
                    self._health.error(_COLLECTOR, f"{name} of {vnode.name}", error)
            yield large_family(f"pbs_node_{name}", meaning, values)
