"""What is left out where the scheduler hides jobs from other users."""

import re

from jobmeter.model.record import RunRecord

# On /healthz: `public` where callers that have not logged in see owners, and else `hidden`.
OWNERS_HEADER = "Jobmeter-Owners"

_OWNER_KEYS = ("user", "uid", "account", "project", "name")
# With the names that other exporters give them.
_OWNER_LABELS = {name.encode() for name in (*_OWNER_KEYS, "username", "userid")}
_PATH_LABELS = {b"exec", b"mount"}  # a path can be a home directory
_JOB_LABELS = {b"jobid", b"cgroup"}
_UID_VALUED = (b"cgroup_uid{", b"nvidia_gpu_jobUid{")
_MAY_TELL = re.compile(rb'[{,](?:%s)="|/uid_' % b"|".join(_OWNER_LABELS | _PATH_LABELS))
_LABEL = re.compile(rb'(\w+)="((?:[^"\\]|\\.)*)"')
_PROGRAM_SERIES = b"\ncgroup_process_exec_count{"
_PROGRAM_LINE = re.compile(re.escape(_PROGRAM_SERIES) + b".*")
_UID_DIRECTORY = re.compile(rb"/uid_[0-9]+")


def without_owner(job: RunRecord) -> RunRecord:
    """A record or a job's JSON."""
    return {
        key: value for key, value in job.items() if key not in _OWNER_KEYS and not _by_mount(value)
    }


def _by_mount(value: object) -> bool:
    return isinstance(value, list) and any("mount" in item for item in value)


def page_without_owners(page: bytes | bytearray) -> bytes:
    """A page of series in any of our schemas."""
    lines = (line for line in bytes(page).split(b"\n") if not line.startswith(_UID_VALUED))
    kept = (_without_owner(line) if _MAY_TELL.search(line) else line for line in lines)
    return b"".join(line + b"\n" for line in kept if line)


def page_without_programs(page: bytes | bytearray) -> bytes | bytearray:
    return _PROGRAM_LINE.sub(b"", page) if _PROGRAM_SERIES in page else page


def _without_owner(line: bytes) -> bytes:
    """Empty for a sample that would say nothing without its owner."""
    if line.startswith(b"#"):
        return line
    name, _, rest = line.partition(b"{")
    text, _, value = rest.rpartition(b"}")
    labels = dict(_LABEL.findall(text))
    hidden = labels.keys() & _OWNER_LABELS
    if name.startswith(b"nvidia_gpu_"):
        hidden.discard(b"name")  # which is the GPU's model there
    if labels.keys() & _PATH_LABELS or (hidden and not labels.keys() & _JOB_LABELS):
        return b""
    if b"cgroup" in labels:
        labels[b"cgroup"] = _UID_DIRECTORY.sub(b"", labels[b"cgroup"])
    shown = b",".join(b'%s="%s"' % label for label in labels.items() if label[0] not in hidden)
    return b"%s{%s}%s" % (name, shown, value)
