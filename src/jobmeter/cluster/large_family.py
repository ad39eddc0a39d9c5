"""Prometheus's text format for a family with a series for each job, node or user.

prometheus-client needs 10 µs a series, and a large cluster has 300,000 on every poll.
"""

from collections.abc import Mapping


def large_family(name: str, meaning: str, values: Mapping[str, float]) -> bytes:
    """A gauge, from its values by their labels in braces. With no values it is left out."""
    if not values:
        return b""
    lines = [f"{name}{key} {value}\n" for key, value in values.items()]
    return "".join([f"# HELP {name} {meaning}\n# TYPE {name} gauge\n", *lines]).encode()
