"""The files that a site's own DCGM hook keeps: one for each GPU, with a job on each line."""

import errno
import os
import stat
from pathlib import Path

from jobmeter.base.files import read_text
from jobmeter.base.health import Health
from jobmeter.model import gpu_names
from jobmeter.model.gpu_names import Name

Listing = dict[str, list[Name]]  # by a job's id, as written and up to its first dot


def parse(text: str) -> list[str]:
    """The first word of each line counts: jobstats's hook adds a uid."""
    words = (line.split()[0] for line in text.splitlines() if line.strip())
    return [jobid for word in words if word[0] != "#" for jobid in gpu_names.split(word)]


def read(directory: Path, health: Health) -> Listing:
    """Raises `OSError` for the directory itself. One that is missing is not made yet."""
    try:
        _check_not_open_to_all(directory)
        entries = os.listdir(directory)
    except FileNotFoundError:
        return {}
    listing: Listing = {}
    for entry in sorted(entries):
        if not (name := gpu_names.mapping_file(entry)):
            continue
        try:
            _check_not_open_to_all(directory / entry)
            jobids = parse(read_text(directory / entry))
        except FileNotFoundError:
            continue
        except OSError as error:
            if not os.path.isdir(directory / entry):
                health.error("dcgm_mapping", directory / entry, error.strerror)
            continue
        for spelling in set().union(*map(_spellings, jobids)):
            listing.setdefault(spelling, []).append(name)
    return listing


def _spellings(jobid: str) -> set[str]:
    """PBS adds its server's name. Grid Engine's `12.3` is a task, and no spelling of job 12."""
    number, _, rest = jobid.partition(".")
    return {jobid} if rest.isdecimal() else {jobid, number}


def is_open_to_all(path: Path) -> bool:
    return bool(os.stat(path).st_mode & stat.S_IWOTH)


def _check_not_open_to_all(path: Path) -> None:
    if is_open_to_all(path):
        raise OSError(errno.EPERM, "ignored, since any user can write it", str(path))
