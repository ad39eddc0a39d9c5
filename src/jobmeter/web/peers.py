"""Whose a connection is: another host's, or one user's on this host."""

import ipaddress
import logging
import socket
import struct
from typing import NamedTuple

log = logging.getLogger(__name__)

# From sock_diag(7).
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_TCP_LISTEN = 10
_ALL = 0xFFFFFFFF
_LOOPBACK_INTERFACE = 1
_QUESTION = struct.Struct("=IHH8x BB2xI 2s2s16s16sIII")
_ANSWER = struct.Struct("=4xH10x xB2x48x 12xII")
_CREDENTIALS = struct.Struct("=4xI4x")  # struct ucred


class Peer(NamedTuple):
    address: str
    client: str  # the same for all connections that share one allowance
    uid: int | None = None  # on a Unix socket alone: a TCP socket's owner may be a proxy
    reached: tuple[str, int] = ("", 0)


def uid_of(connection: socket.socket) -> int:
    """Of whoever has connected to a Unix socket."""
    told = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(told)[0])


class Peers:
    """A user can choose among 16 million loopback addresses, so the kernel is asked for the uid."""

    def __init__(self) -> None:
        self._kernel: socket.socket | None = None
        try:
            self._kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
            self._kernel.setblocking(False)
        except OSError as error:
            log.warning("cannot identify local users' connections: netlink: %s", error.strerror)

    def close(self) -> None:
        if self._kernel:
            self._kernel.close()

    def identify(self, connection: socket.socket) -> Peer:
        """Raises `OSError` if the other side has gone already."""
        if connection.family == socket.AF_UNIX:
            caller = uid_of(connection)
            return Peer("the socket", f"uid {caller}", caller)
        ours, theirs = connection.getsockname(), connection.getpeername()
        address = theirs[0].removeprefix("::ffff:")
        if (uid := self._owner(connection.family, theirs, ours)) is not None:
            client = f"uid {uid}"
        else:
            connection.getpeername()  # a socket that was reset meanwhile has no owner either
            if not ipaddress.ip_address(address).is_loopback:
                return Peer(address, address, reached=ours[:2])
            client = "loopback"
        # Few programs choose their source address. Those of a user that do are a second client.
        client += "" if theirs[0] == ours[0] else " from other addresses"
        return Peer(address, client, reached=ours[:2])

    def _owner(self, family: int, source: tuple[str, int], target: tuple[str, int]) -> int | None:
        """The uid of the socket at the other end, if that is on this host."""
        if not self._kernel:
            return None
        question = _QUESTION.pack(
            *(_QUESTION.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST),
            *(family, socket.IPPROTO_TCP, _ALL),
            *(end[1].to_bytes(2, "big") for end in (source, target)),
            *(socket.inet_pton(family, end[0].partition("%")[0]) for end in (source, target)),
            *(_LOOPBACK_INTERFACE, _ALL, _ALL),
        )
        try:
            self._kernel.send(question)
            kind, state, uid, inode = _ANSWER.unpack_from(self._kernel.recv(4096))
        except (OSError, struct.error):
            return None
        # Where it finds no connection, the kernel offers a listener on the peer's port.
        if kind != _SOCK_DIAG_BY_FAMILY or state == _TCP_LISTEN:
            return None
        if not inode:  # no process holds it any more, and its uid reads as root's
            raise ConnectionAbortedError
        return int(uid)
