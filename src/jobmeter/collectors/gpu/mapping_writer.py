"""Keeps the files from which dcgm-exporter labels its series with a job.

dcgm-exporter fails a whole scrape on a file that it cannot open or that repeats a job, and copies
each line into its page unescaped.
"""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from jobmeter.base.files import read_file
from jobmeter.model.gpus import Gpu

_READ_BY_DCGM = re.compile(r"[0-9]+(\.[0-9]+)?")
_UNSAFE = re.compile(r"[^\w.:/@+\[\]-]", re.ASCII)
_DRAFT = ".jobmeter-"
_LONGEST_LINE = 256


def file_name(gpu: Gpu) -> str | None:
    if gpu.index is None:
        return None
    return str(gpu.index) if gpu.instance is None else f"{gpu.index}.{gpu.instance}"


def render(jobids: Iterable[str]) -> bytes:
    lines = {_UNSAFE.sub("_", jobid)[:_LONGEST_LINE] for jobid in jobids if jobid}
    return "".join(f"{line}\n" for line in sorted(lines)).encode()


def contents(held: Iterable[tuple[Gpu, str]]) -> dict[str, bytes]:
    """The files by name, given each GPU with the id of a job that holds it."""
    jobids: dict[str, list[str]] = {}
    for gpu, jobid in held:
        if name := file_name(gpu):
            jobids.setdefault(name, []).append(jobid)
    return {name: render(own) for name, own in jobids.items()}


def reconcile(directory: Path, wanted: Mapping[str, bytes], leave_empty: bool) -> None:
    """Make the mapping files the wanted ones. Raises the first `OSError`, having tried all."""
    if not os.path.isdir(directory):
        for missing in reversed([p for p in (directory, *directory.parents) if not p.exists()]):
            missing.mkdir()
            missing.chmod(0o755)
    with os.scandir(directory) as entries:
        present = [entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)]
    idle = [name for name in present if _READ_BY_DCGM.fullmatch(name) and name not in wanted]
    drafts = [name for name in present if name.startswith(_DRAFT)]
    # What frees space comes first.
    steps = dict.fromkeys(drafts) | dict.fromkeys(idle, b"" if leave_empty else None) | dict(wanted)
    failures = []
    for name, content in steps.items():
        try:
            if content is None:
                (directory / name).unlink(missing_ok=True)
            else:
                _write(directory / name, content)
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _write(file: Path, content: bytes) -> None:
    before = _readable_content(file)
    if before == content:
        return
    draft = file.with_name(f"{_DRAFT}{os.getpid()}")
    try:
        with open(draft, "xb") as stream:
            os.fchmod(stream.fileno(), 0o644)
            stream.write(content)
        os.rename(draft, file)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        # No label is better than that of a job which has left.
        if before is None or not set(before.split()) <= set(content.split()):
            with suppress(OSError):
                file.unlink()
        raise


def _readable_content(file: Path) -> bytes | None:
    try:
        return read_file(file) if os.lstat(file).st_mode & stat.S_IROTH else None
    except OSError:
        return None
