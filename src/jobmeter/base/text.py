"""Text from bytes that anybody may have written, and its order."""

import re


def as_text(content: bytes | bytearray) -> str:
    """UTF-8, with U+FFFD for whatever is not."""
    return content.decode(errors="replace")


def without_surrogates(text: str) -> str:
    """JSON and XML can spell half a character, which no page could encode."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """Escapes control characters, and any others that could reorder a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def natural(text: str) -> list[str | int]:
    """A sort key that puts `node9` before `node10`."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def counted(count: float, noun: str) -> str:
    return f"{count:g} {noun}{'' if count == 1 else 's'}"
