"""Nodes, from the vnodes of `pbsnodes -av`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from jobmeter._native.cells import Row, shared, text
from jobmeter.model.queue import ClusterNode, load_state
from jobmeter.schedulers.pbs.cluster.resources import amounts

_DOWN = {"down", "state-unknown", "stale", "unresolvable"}
_POWERED_DOWN = {"sleep", "powered-off", "powering-down", "powering-on"}
_FULL = {"job-busy", "job-exclusive", "busy", "provisioning", "wait-provisioning"}
_IN_SERVICE = {"free", "job-sharing", "resv-exclusive", *_FULL}


def _service(
    words: str, partition: str, queue: str, qlist: str
) -> tuple[frozenset[str], str, list[str]]:
    """A vnode's states, its partition, and the queues that it names."""
    named = queue or qlist
    return frozenset(words.lower().split(",")), partition, named.split(",") if named else []


CELLS = (
    *map(text, ("resources_available.host", "Mom")),
    shared(_service, "state", "partition", "queue", "resources_available.qlist"),
    *map(amounts, ("resources_available", "resources_assigned")),
)


def by_host(rows: Iterable[Row]) -> Iterable[list[Row]]:
    hosts: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        hosts[row[1] or row[0]].append(row)
    return hosts.values()


def from_vnodes(rows: list[Row], unbound_queues: Mapping[str, list[str]]) -> ClusterNode:
    cpus = gpus = memory = used_cpus = used_gpus = used_memory = 0
    services, working = [], []
    for _, _, _, service, (ncpus, ngpus, mem), (ncpus_used, ngpus_used, mem_used) in rows:
        cpus, gpus, memory = cpus + ncpus, gpus + ngpus, memory + mem
        used_cpus, used_gpus = used_cpus + ncpus_used, used_gpus + ngpus_used
        used_memory += mem_used
        services.append(service)
        # The vnode that stands for a host of several has no CPUs, and is always free.
        if ncpus:
            working.append(service)
    vnode_states = []
    queues: list[str] = []
    for states, partition, named in working or services:
        vnode_states.append(states)
        queues += named or unbound_queues.get(partition, [])
    name, host, moms = rows[0][:3]
    return ClusterNode(
        host or name, _node_state(frozenset(vnode_states), cpus, used_cpus),
        list(dict.fromkeys(queues)), cpus, gpus, memory, used_cpus, used_gpus, used_memory,
        address=moms.partition(",")[0],
    )  # fmt: skip


@lru_cache(4096)
def _node_state(vnode_states: frozenset[frozenset[str]], cpus: int, allocated_cpus: int) -> str:
    """The host's state. It is in service while any of its vnodes is."""
    if serving := [states for states in vnode_states if states <= _IN_SERVICE]:
        if all(states & _FULL for states in serving):
            return "allocated"
        if not allocated_cpus and all("resv-exclusive" in states for states in serving):
            return "reserved"
        return load_state(cpus, allocated_cpus)
    states = frozenset().union(*vnode_states)
    if "offline" in states:
        return "draining" if allocated_cpus else "drained"
    if "maintenance" in states:
        return "maintenance"
    if states & _POWERED_DOWN:
        return "powered_down"
    return "down" if states & _DOWN else "unknown"
