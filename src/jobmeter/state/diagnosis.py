"""What `doctor` can tell of the state directory, without writing to it."""

import os
from collections.abc import Iterator
from pathlib import Path

from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.findings import Finding
from jobmeter.base.health import Health
from jobmeter.state import checkpoint, directory
from jobmeter.state.segments import list_segments

_TIMEOUT = 10
_LEAST_FREE = 1 << 20
_COST = "so a restart loses peaks, and the history can miss this node's measurements"
_ELSEWHERE = "or give the agent another --state.dir"


def findings(path: Path, health: Health) -> list[Finding]:
    try:
        return DeadlineRunner(health, _TIMEOUT).run(path, lambda: list(_inspect(path)))
    except PermissionError:
        text = f"state in {path}: not checked"
        return [Finding("warn", text, "run this command as root", is_of_rights=True)]
    except OSError as error:
        text = f"state in {path}: {error.strerror or error}, {_COST}"
        is_newer = isinstance(error, directory.NotOurs)
        return [Finding("warn", text, f"{'upgrade' if is_newer else 'repair it'}, {_ELSEWHERE}")]


def _inspect(path: Path) -> Iterator[Finding]:
    directory.check_format(path)
    faults = [*_disk_faults(path), *_damage(path)]
    yield from faults
    if not path.exists():
        yield from () if faults else [Finding("ok", f"state in {path}: none yet")]
    elif not faults:
        size = sum(segment.size for segment in list_segments(path / directory.RECORDS))
        yield Finding("ok", f"state in {path}: {size / (1 << 20):.1f} MiB of records")


def _disk_faults(path: Path) -> Iterator[Finding]:
    disk = os.statvfs(next(each for each in (path, *path.parents) if each.exists()))
    if disk.f_flag & os.ST_RDONLY:
        text = f"state in {path}: the file system is read-only, {_COST}"
        yield Finding("warn", text, f"mount it read-write, {_ELSEWHERE}")
    elif (disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE) or (
        disk.f_files and not disk.f_favail
    ):
        yield Finding(
            "warn", f"state in {path}: the disk is full, {_COST}", f"free some space, {_ELSEWHERE}"
        )
    if path.exists():
        # Root's own run of the agent leaves files that the service cannot open.
        owner = path.stat().st_uid
        if owner and any(file.lstat().st_uid != owner for file in path.iterdir()):
            text = f"state in {path}: some files do not belong to the directory's owner, {_COST}"
            yield Finding("warn", text, f"chown -R --reference={path} {path}")


def _damage(path: Path) -> Iterator[Finding]:
    kept = path / directory.DAMAGED_CHECKPOINT
    if checkpoint.read(path / directory.CHECKPOINT).is_damaged or os.path.lexists(kept):
        text = f"state in {path}: a checkpoint was damaged, so some runs' state is lost"
        yield Finding("warn", text, f"check the disk, restart the agent, and remove {kept}")
    segments = list_segments(path / directory.RECORDS)
    if damaged := sum(record is None for each in segments for _, record in each.lines()):
        text = f"state in {path}: {damaged} of its records cannot be read, and are skipped"
        yield Finding("warn", text, "check the disk")
