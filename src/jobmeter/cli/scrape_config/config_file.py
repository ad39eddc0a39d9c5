"""Edits a collector's configuration file, wholly or not at all."""

import copy
import os
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jobmeter.base import stopping
from jobmeter.base.errors import UserError
from jobmeter.base.files import read_file
from jobmeter.cli.scrape_config import yaml_text
from jobmeter.cli.scrape_config.formats import FORMATS, Config, merged_cluster


def edited(text: str, format_name: str, jobs: Sequence[Config] | None) -> str:
    """The text with these jobs, or with `None` without any of ours. Raises `ValueError`."""
    if (old := yaml_text.load(text)) is None:
        old = {}
    if not isinstance(old, dict):
        raise ValueError("its top level is not a mapping")
    for name, other in FORMATS.items():
        if name != format_name and (keys := [key for key in other.distinctive_keys if key in old]):
            raise ValueError(f"its key {keys[0]} belongs to --format={name}")
    new = copy.deepcopy(old)
    if jobs is None:
        FORMATS[format_name].remove(new)
    else:
        FORMATS[format_name].add(new, jobs)
    return yaml_text.rewrite(text, old, new)


def edit(path: Path, format_name: str, jobs: Sequence[Config] | None) -> bool:
    """Applies `edited` to the file, and returns whether that changed it."""
    target = Path(os.path.realpath(path))
    try:
        before = read_file(target).decode() if target.exists() else ""
        if (after := edited(before, format_name, jobs)) != before:
            with stopping.postponed():
                _replace(target, after.encode())
    except ValueError as error:
        raise UserError(f"{path} is left as it was: {error}") from error
    except OSError as error:
        raise UserError(f"cannot edit {path}: {error.strerror}") from error
    return after != before


def cluster_address(path: Path) -> str | None:
    """That of an earlier merge. `edit` tells what is wrong with a file."""
    with suppress(OSError, ValueError):
        return merged_cluster(yaml_text.load(read_file(path, follow_links=True).decode()))
    return None


def _replace(path: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if path.exists():
                status = path.stat()
                os.fchown(descriptor, status.st_uid, status.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
            else:
                os.fchmod(descriptor, 0o644)
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
