"""The labels of the agent's page, where an empty value and a zero are shown."""

from collections.abc import Mapping

from jobmeter._native import text


class Whole(str):
    """A value of our own making, which would be wrong if it were cut."""


def clean(value: object) -> str:
    """The value as a label holds it: valid UTF-8 of at most 256 bytes, cut between characters."""
    return value if isinstance(value, Whole) else text.label_value(value)


def render(labels: Mapping[str, object]) -> bytes:
    """`a="1",b="2"`, without those that are None."""
    return text.render_labels(labels, Whole)
