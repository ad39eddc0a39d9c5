"""What `top` shows, and how keys change it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jobmeter.base.text import natural
from jobmeter.views.node_usage import NodeUsage, highest, ratio


def pressure(share: NodeUsage) -> tuple[str, float] | None:
    """The resource that it has waited for most, and for what part of its run."""
    kinds = (("cpu", "some"), ("memory", "full"), ("io", "full"))
    parts = [(resource, share.stalled(resource, kind)) for resource, kind in kinds]
    return max(((r, p) for r, p in parts if p is not None), key=lambda x: x[1], default=None)


def _idle_cores(share: NodeUsage) -> float:
    return (share.cpus or 0) - (share.shown_cores or 0)


# Each with its key. The first in an order is the most interesting.
ORDERS: dict[str, tuple[str, Callable[[NodeUsage], Any]]] = {
    "cpu": ("c", lambda share: -(share.shown_cores or 0)),
    "memory": ("m", lambda share: -(share.shown_memory or 0)),
    "limit": ("l", lambda share: -(ratio(share.shown_memory, share.memory_allocated) or 0)),
    "gpu": ("g", lambda share: -(highest([share.gpu_utilization, -1]) or 0)),
    "waste": ("w", lambda share: -_idle_cores(share)),
    "pressure": ("p", lambda share: -(pressure(share) or ("", 0))[1]),
    "time": ("t", lambda share: -share.elapsed),
    "id": ("i", lambda share: natural(share.jobid)),
}
_MOVES = {"up": -1, "k": -1, "down": 1, "j": 1, "page up": -10, "page down": 10}
_MOVES |= {"home": -(10**6), "end": 10**6}


def _identity(share: NodeUsage) -> tuple[str, str]:
    return share.jobid, share.run


@dataclass
class State:
    node: str
    source: str
    order: str = "cpu"
    user: str = ""
    shares: list[NodeUsage] = field(default_factory=list)
    failure: str = ""  # why the shares are old
    typing: str | None = None  # a user's name, while it is being entered
    opened: bool = False
    helping: bool = False
    _chosen: tuple[str, str] | None = None  # a job, so that the choice survives a new order

    def rows(self) -> list[NodeUsage]:
        shown = (s for s in self.shares if self.user in ("", s.user, s.labels.get("uid")))
        by = ORDERS[self.order][1]
        return sorted(shown, key=lambda s: (not s.running, by(s), natural(s.jobid)))

    def chosen(self) -> NodeUsage | None:
        rows = self.rows()
        fallback = None if self.opened or not rows else rows[0]
        return next((share for share in rows if _identity(share) == self._chosen), fallback)

    def press(self, key: str) -> bool:
        """Whether to go on."""
        if self.typing is not None:
            self._type(self.typing, key)
        elif key == "q":
            return False
        elif self.helping:
            self.helping = False
        elif key in ("?", "h"):
            self.helping = True
        elif self.opened:
            self.opened = key not in ("escape", "left", "backspace", "enter")
        else:
            self._command(key)
        return True

    def _type(self, typed: str, key: str) -> None:
        if key == "enter":
            self.user, self.typing = typed.strip(), None
        elif key == "escape":
            self.typing = None
        elif key == "backspace":
            self.typing = typed[:-1]
        elif len(key) == 1:
            self.typing = typed + key

    def _command(self, key: str) -> None:
        rows, chosen = self.rows(), self.chosen()
        if key == "u":
            self.typing = ""
        elif key == "escape":
            self.user = ""
        elif chosen and key in ("enter", "right"):
            self._chosen, self.opened = _identity(chosen), True
        elif chosen and key in _MOVES:
            index = min(len(rows) - 1, max(0, rows.index(chosen) + _MOVES[key]))
            self._chosen = _identity(rows[index])
        for order, (letter, _) in ORDERS.items():
            if key == letter:
                self.order, self._chosen = order, None
