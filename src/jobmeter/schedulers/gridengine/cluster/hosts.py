"""Nodes, from the records of `qhost -xml -q -F` and the hosts of `qconf -se`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from jobmeter._native.cells import Row, text
from jobmeter.model.queue import ClusterNode, load_state
from jobmeter.schedulers.gridengine import memory
from jobmeter.schedulers.gridengine.cluster import resources
from jobmeter.schedulers.gridengine.cluster.markup import unescape
from jobmeter.schedulers.records import count_of

CELLS = (
    *map(text, ("hostvalue name='num_proc'>", "hostvalue name='mem_total'>")),
    *map(text, ("resourcevalue ", "queuevalue ")),
)
_NAME = re.compile(r"name='([^']+)'>")
_CONSUMABLE = re.compile(r"<resourcevalue name='(\w+)' dominance='hc'>([^<]*)")
_QUEUE_VALUE = re.compile(
    r"qname='([^']+)' name='(slots|slots_used|slots_resv|state_string)'>([^<]*)"
)
# The letters of a queue's state with which it takes no jobs, in the order that they count.
_OUT_OF_SERVICE = {"drained": "do", "down": "uEc", "maintenance": "DCs"}
_STOPPING = frozenset("".join(_OUT_OF_SERVICE.values()))


class _Queue(NamedTuple):
    slots: int
    used: int
    reserved: int
    letters: str

    def serves(self) -> bool:
        return _STOPPING.isdisjoint(self.letters)


@dataclass
class Host:
    name: str
    # Each is "0" while its execd does not answer.
    processors: str
    memory: str
    left: dict[str, str]  # of each consumable
    queues: dict[str, _Queue]

    def has_consumables(self) -> bool:
        return bool(self.left.keys() - {"slots"})

    def node(self, capacities: Mapping[str, str]) -> ClusterNode:
        used = sum(queue.used for queue in self.queues.values())
        gpus, allocated_gpus = self._consumable(resources.GPUS, capacities) or (0, 0)
        installed = max(0, resources.amount(self.memory)) or None
        offered, allocated_memory = self._consumable(memory.RESOURCES, capacities) or (
            installed,
            None,
        )
        cpus = self._slots(used)
        return ClusterNode(
            name=self.name,
            state=self._state(cpus, used),
            queues=list(self.queues),
            cpus=cpus,
            gpus=gpus,
            memory_bytes=offered,
            allocated_cpus=used,
            allocated_gpus=allocated_gpus,
            allocated_memory_bytes=allocated_memory,
        )

    def _consumable(
        self, names: tuple[str, ...], capacities: Mapping[str, str]
    ) -> tuple[int, int] | None:
        """Its capacity, and how much of that is taken."""
        if (name := resources.first_of(names, self.left)) not in capacities:
            return None
        capacity = max(0, resources.amount(capacities[name]))
        return capacity, max(0, capacity - resources.amount(self.left[name]))

    def _slots(self, used: int) -> int:
        """The host's slots. Queues may share its processors, so theirs do not simply add up."""
        each = [queue.slots for queue in self.queues.values()]
        if "slots" in self.left:
            return max(0, min(sum(each), resources.amount(self.left["slots"]) + used))
        return max([*each, min(sum(each), count_of(self.processors)), 0])

    def _state(self, cpus: int, used: int) -> str:
        """The host's state. It is in service while any of its queues is."""
        if serving := [queue for queue in self.queues.values() if queue.serves()]:
            if not used and sum(queue.reserved for queue in serving) >= cpus > 0:
                return "reserved"
            return load_state(cpus, used)
        letters = set("".join(queue.letters for queue in self.queues.values()))
        state = next((k for k, own in _OUT_OF_SERVICE.items() if letters & set(own)), "unknown")
        return "draining" if state == "drained" and used else state


def parse(row: Row) -> Host | None:
    tag, processors, memory, consumables, queue_values = row
    if not (match := _NAME.match(tag)):
        raise ValueError("a host with no name")
    if match[1] == "global":
        return None
    left = {name.lower(): value for name, value in _CONSUMABLE.findall(consumables or "")}
    queues: dict[str, _Queue] = {}
    for markup in (queue_values or "").split("<queue "):
        queues |= _queues_in(markup)
    return Host(match[1], _host_value(processors), _host_value(memory), left, queues)


def _host_value(value: str | None) -> str:
    return value if value and not value.startswith("-") else "0"


@lru_cache(4096)
def _queues_in(markup: str) -> Mapping[str, _Queue]:
    """The queue instances in the markup. Cached, since most hosts have the same."""
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for queue, name, value in _QUEUE_VALUE.findall(markup):
        values[unescape(queue)][name] = value
    return {
        name: _Queue(
            count_of(own.get("slots", "0")),
            count_of(own.get("slots_used", "0")),
            count_of(own.get("slots_resv", "0")),
            own.get("state_string", ""),
        )
        for name, own in values.items()
    }


def queue_states(found: Iterable[Host]) -> dict[str, str]:
    states: dict[str, str] = {}
    for host in found:
        for name, queue in host.queues.items():
            if states.get(name) != "up":
                states[name] = "up" if queue.serves() else "down"
    return states


def parse_capacities(reply: str) -> dict[str, dict[str, str]]:
    """The `complex_values` of each host."""
    joined = re.sub(r"\\\n\s*", "", reply)
    listed = re.findall(
        r"^hostname +(\S+)\n(?:load_scaling.*\n)?complex_values +(.*)", joined, re.M
    )
    return {
        host: {name.lower(): value for name, value in re.findall(r"(\w+)=([^,(\s]+)", values)}
        for host, values in listed
    }
