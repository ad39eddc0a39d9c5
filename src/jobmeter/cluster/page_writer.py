"""Prometheus's text format for tables of series.

prometheus-client needs 10 µs a series, and a large cluster has 300,000 on every poll.
"""

from collections.abc import Iterable

from jobmeter._native.text import labels, labels_of

__all__ = ["PageWriter", "labels", "labels_of"]


class PageWriter:
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def add(
        self, name: str, meaning: str, samples: Iterable[tuple[str, float]], kind: str = "gauge"
    ) -> None:
        """One family, from its values by their `labels`. With no values it is left out."""
        # Through a dict, since cutting can make two labels one, and a page may hold it but once.
        lines = [f"{name}{key} {value}\n" for key, value in dict(samples).items()]
        if lines:
            self._parts.append(f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n".encode())
            self._parts.append("".join(lines).encode())

    def add_one(self, name: str, meaning: str, value: float | None) -> None:
        self.add(name, meaning, [] if value is None else [("", value)])

    def add_rendered(self, text: bytes) -> None:
        self._parts.append(text)

    def __bytes__(self) -> bytes:
        return b"".join(self._parts)
