"""slurmctld's series of nodes: one by one, and by partition."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from jobmeter.cluster.page_writer import PageWriter, labels_of
from jobmeter.compat.slurm_snapshot import SlurmSnapshot, by_partition
from jobmeter.compat.slurmctld.layouts import Layout, LayoutQuery
from jobmeter.schedulers.slurm.cluster.nodes import SlurmNode
from jobmeter.schedulers.slurm.cluster.resources import MEGABYTE

# Each node flag, with its name on the nodes page and on the partitions page.
_NODE_FLAGS = {
    **{
        flag: (flag, flag)
        for flag in (
            *("blocked", "cloud", "down", "drain", "drained", "draining", "external", "fail"),
            *("future", "idle", "invalid_reg", "mixed", "planned", "power_down", "power_up"),
            *("powered_down", "powering_up", "reboot_issued", "unknown"),
        )
    },
    "allocated": ("alloc", "alloc"),
    "completing": ("completing", "cg"),
    "dynamic_future": ("dyn_future", "dyn_future"),
    "dynamic_norm": ("dyn_normal", "dyn_normal"),
    "maintenance": ("maint", "maint"),
    "not_responding": ("noresp", "no_resp"),
    "powering_down": ("", "powering_down"),
    "reboot_requested": ("reboot_req", "reboot_requested"),
    "reserved": ("resv", "resv"),
}
# Each amount of a node: its meaning, and its name on the nodes page and on the partitions page.
_NODE_AMOUNTS = {
    "cpus": ("CPUs.", "cpus"),
    "cpus_alloc": ("Allocated CPUs.", "nodes_cpus_alloc"),
    "cpus_effective": ("CPUs less those kept for the system.", "nodes_cpus_efctv"),
    "cpus_idle": ("Effective CPUs that are not allocated.", "nodes_cpus_idle"),
    "gpus": ("GPUs.", "gpus"),
    "gpus_alloc": ("Allocated GPUs.", ""),
    "memory_bytes": ("Memory, in megabytes.", "nodes_mem_tot"),
    "memory_alloc_bytes": ("Allocated memory, in megabytes.", "nodes_mem_alloc"),
    "memory_effective_bytes": ("Memory that jobs may have, in megabytes.", "nodes_mem_avail"),
    "memory_free_bytes": ("Memory that the system reports free, in megabytes.", "nodes_mem_free"),
}


def nodes_page(layouts: LayoutQuery, page: PageWriter, snapshot: SlurmSnapshot) -> None:
    if not snapshot.inventory:
        return
    nodes = snapshot.inventory.nodes
    keys = labels_of(nodes, node="name")
    amounts = _amounts(nodes, snapshot.answer(layouts))
    for name, (meaning, _) in _NODE_AMOUNTS.items():
        if name in amounts:
            page.add_large(f"slurm_node_{name}", meaning, zip(keys, amounts[name], strict=True))
    page.add_one("slurm_nodes", "Nodes.", len(nodes))
    counts = _count_flags(nodes)
    for flag, (name, _) in _NODE_FLAGS.items():
        if name:
            page.add_one(f"slurm_nodes_{name}", f"Nodes in the state {flag}.", counts[flag])


def partition_nodes(layouts: LayoutQuery, page: PageWriter, snapshot: SlurmSnapshot) -> None:
    if snapshot.inventory:
        members = by_partition(snapshot.inventory.queues, snapshot.inventory.nodes)
        page.add_one("slurm_partitions", "Partitions.", len(members))
        _add_partition_nodes(page, members, snapshot.answer(layouts))


def _amounts(
    nodes: Sequence[SlurmNode], layouts: Mapping[str, Layout] | None
) -> dict[str, list[int]]:
    """Each amount, of each node in turn."""
    megabytes = [(node.memory_bytes or 0) // MEGABYTE for node in nodes]
    amounts = {
        "cpus": [node.cpus for node in nodes],
        "cpus_alloc": [node.allocated_cpus for node in nodes],
        "gpus": [node.gpus for node in nodes],
        "gpus_alloc": [node.allocated_gpus for node in nodes],
        "memory_bytes": megabytes,
        "memory_alloc_bytes": [(node.allocated_memory_bytes or 0) // MEGABYTE for node in nodes],
        "memory_free_bytes": [node.free_megabytes for node in nodes],
    }
    if layouts is not None:
        own = [layouts.get(node.name) or Layout(node.cpus, 0) for node in nodes]
        amounts["cpus_effective"] = [layout.effective_cpus for layout in own]
        amounts["cpus_idle"] = [
            max(0, layout.effective_cpus - node.allocated_cpus)
            for layout, node in zip(own, nodes, strict=True)
        ]
        amounts["memory_effective_bytes"] = [
            total - layout.reserved_megabytes for layout, total in zip(own, megabytes, strict=True)
        ]
    return amounts


def _counted_flags(flags: frozenset[str]) -> frozenset[str]:
    if "drain" not in flags:
        return flags
    if flags & {"allocated", "mixed"}:
        return flags - {"drain"} | {"draining"}
    return flags | {"drained"}


def _count_flags(nodes: Iterable[SlurmNode]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for flags, count in Counter(map(attrgetter("flags"), nodes)).items():
        counts.update(dict.fromkeys(_counted_flags(flags), count))
    return counts


def _add_partition_nodes(
    page: PageWriter, members: Mapping[str, list[SlurmNode]], layouts: Mapping[str, Layout] | None
) -> None:
    sizes = {key: len(nodes) for key, nodes in members.items()}
    page.add_by("partition", "slurm_partition_nodes", "Nodes.", sizes)
    flags = {key: _count_flags(nodes) for key, nodes in members.items()}
    for flag, (_, name) in _NODE_FLAGS.items():
        counts = {key: count[flag] for key, count in flags.items()}
        page.add_by(
            "partition", f"slurm_partition_nodes_{name}", f"Nodes in the state {flag}.", counts
        )
    amounts = {key: _amounts(nodes, layouts) for key, nodes in members.items() if nodes}
    for amount, (meaning, name) in _NODE_AMOUNTS.items():
        if name:
            values = {key: sum(own[amount]) for key, own in amounts.items() if amount in own}
            page.add_by("partition", f"slurm_partition_{name}", meaning, values)
