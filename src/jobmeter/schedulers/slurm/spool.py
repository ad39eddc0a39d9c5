"""What slurmd's spool directory tells: step sockets, batch scripts and credentials."""

import os
import re
import socket
import struct
from functools import lru_cache
from pathlib import Path

from jobmeter.base.files import read_file

SOCKET = re.compile(r".+_([0-9]{1,10})\.([0-9]{1,10})(?:\.[0-9]+)?")
_STEP_NAMES = {"4294967290": "interactive", "4294967291": "batch", "4294967292": "extern"}

_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
SLUID = re.compile(f"s[{_CROCKFORD}]{{13}}")
_CREDENTIALS_HEADER = struct.Struct(">HI")
_CREDENTIAL = struct.Struct(">QI40x")

# slurmstepd's own protocol. Every release from 22.05 on takes this version.
_STEPD_VERSION = 0x2D00
_STEPD_GET_UID = 20
_STEPD_TIMEOUT = 0.2
_PEER = struct.Struct("iII")


def step_of_socket(name: str) -> str | None:
    match = SOCKET.fullmatch(name)
    return _STEP_NAMES.get(match[2], match[2]) if match else None


def script_owner(spool: Path, jobid: str) -> int | None:
    """slurmd gives a batch script to the job's user, in a directory that stays root's."""
    directory = spool / f"job{int(jobid):05}"
    try:
        return None if os.lstat(directory).st_uid else os.lstat(directory / "slurm_script").st_uid
    except OSError:
        return None


def ask_uid(step_socket: Path) -> int | None:
    """The only source of the owner of an allocation that has no process and no hook file."""
    try:
        return _call_stepd(step_socket)[1]
    except OSError:
        return None


def stepd_pid(step_socket: Path) -> int | None:
    """The kernel's word on who listens there. A title, unlike that, can be copied."""
    try:
        status = os.lstat(step_socket)
        return _remembered_pid(step_socket, status.st_ino, status.st_ctime_ns) or None
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _remembered_pid(step_socket: Path, inode: int, made: int) -> int:
    return _call_stepd(step_socket)[0]


def _call_stepd(step_socket: Path) -> tuple[int, int | None]:
    """Its pid, and its job's uid if it answers. Raises `OSError` if nothing listens."""
    with socket.socket(socket.AF_UNIX) as stepd:
        stepd.settimeout(_STEPD_TIMEOUT)
        # Under a rootfs the path can be longer than a socket's address.
        handle = os.open(step_socket, os.O_PATH)
        try:
            stepd.connect(f"/proc/self/fd/{handle}")
        finally:
            os.close(handle)
        pid, _, _ = _PEER.unpack(
            stepd.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
        )
        try:
            stepd.sendall(struct.pack("i", _STEPD_VERSION))
            if struct.unpack("i", stepd.recv(4))[0] < 0:
                return pid, None
            stepd.sendall(struct.pack("i", _STEPD_GET_UID))
            (uid,) = struct.unpack("I", stepd.recv(4))
        except (OSError, struct.error):
            return pid, None
    return pid, None if uid == 0xFFFFFFFF else uid


def job_of_sluid(spool: Path, sluid: str) -> str | None:
    try:
        return find_credential(read_file(spool / "cred_state"), sluid)
    except OSError:
        return None


def find_credential(state: bytes, sluid: str) -> str | None:
    """The job id that follows the SLUID in `cred_state`, as Slurm 26.05 lays it out."""
    wanted = 0
    for digit in sluid[1:]:
        wanted = wanted * 32 + _CROCKFORD.index(digit)
    if len(state) < _CREDENTIALS_HEADER.size:
        return None
    _, count = _CREDENTIALS_HEADER.unpack_from(state)
    records = state[_CREDENTIALS_HEADER.size :][: count * _CREDENTIAL.size]
    if len(records) != count * _CREDENTIAL.size:
        return None
    jobs = (job for found, job in _CREDENTIAL.iter_unpack(records) if found == wanted)
    return next(map(str, jobs), None)
