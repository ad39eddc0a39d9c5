"""Reading files that may be anything: missing, huge, or a FIFO in a file's place."""

import errno
import os
import stat
from pathlib import Path

LARGEST_FILE = 16 << 20


def read_file(path: str | Path, follow_links: bool = False) -> bytes:
    """A regular file's bytes, without ever blocking on another kind. Raises `OSError`."""
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | (0 if follow_links else os.O_NOFOLLOW)
    descriptor = os.open(path, flags)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", str(path))
        # Files under /proc and /sys report a size that means nothing, so read to the end.
        parts, length = list[bytes](), 0
        while max(status.st_size, length) <= LARGEST_FILE:
            if not (part := os.read(descriptor, max(status.st_size - length, 65536))):
                return b"".join(parts)
            parts.append(part)
            length += len(part)
        raise OSError(errno.EFBIG, f"larger than {LARGEST_FILE >> 20} MiB", str(path))
    finally:
        os.close(descriptor)


def read_text(path: str | Path, follow_links: bool = True) -> str:
    return read_file(path, follow_links).decode("utf-8-sig", "replace")


def settings_lines(path: str | Path, follow_links: bool = True) -> list[str]:
    """Each ends at a NUL, as it does for a scheduler's own reader. No path can hold one."""
    return [line.partition("\0")[0] for line in read_text(path, follow_links).split("\n")]


def read_assignments(path: str | Path, follow_links: bool = True) -> dict[str, str]:
    """The `NAME=value` lines of a file. Raises `OSError`."""
    lines = (line.partition("=") for line in settings_lines(path, follow_links))
    return {name.strip(): value.strip() for name, equals, value in lines if equals}


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 19 else None
