"""The state directory: its format, its one owner, and writing to its files. All of it can hang."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jobmeter.base.files import read_text, whole_number

STATE_FORMAT = 1
CHECKPOINT, RECORDS, LOCK = "checkpoint.gz", "records", "lock"
DAMAGED_CHECKPOINT = "checkpoint.damaged"
HIDDEN_JOBS = "hidden-jobs"


class NotOurs(OSError):
    """The directory is to be left alone for as long as this agent runs."""


def check_format(directory: Path) -> bool:
    """Whether the directory names its format. Raises `NotOurs` for that of a newer release."""
    try:
        found = whole_number(read_text(directory / "format", follow_links=False).strip())
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EINVAL):
            raise
        return False
    if found and found > STATE_FORMAT:
        cause = f"has format {found}, from a newer jobmeter; this one reads up to {STATE_FORMAT}"
        raise NotOurs(errno.ENOTSUP, cause)
    return found is not None


def claim(directory: Path) -> int:
    """Returns the descriptor that holds the directory's lock. Raises `OSError`."""
    names_format = check_format(directory)
    directory.mkdir(0o700, parents=True, exist_ok=True)
    lock = os.open(directory / LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            cause = "another agent uses it; give each agent a --state.dir of its own"
            raise NotOurs(errno.EBUSY, cause) from None
        # On a full disk what is there can still be read, and no format means the first.
        with suppress(OSError):
            if not names_format:
                with replacing(directory / "format") as file:
                    write(file, f"{STATE_FORMAT}\n".encode())
    except OSError:
        os.close(lock)
        raise
    return lock


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "not a regular file", str(path))
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[int]:
    """A crash at any point leaves the old file or the whole new one."""
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    try:
        with opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            yield descriptor
            os.fdatasync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def mark(path: Path, is_set: bool) -> None:
    """An empty file that is there or not."""
    if is_set:
        path.touch(0o600)
    else:
        path.unlink(missing_ok=True)
    sync(path.parent)


def write(descriptor: int, content: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)


def sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
