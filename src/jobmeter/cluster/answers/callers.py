"""From a request to whose jobs it may see."""

import os
from collections.abc import Callable, Sequence

from jobmeter.cluster.answers.accounts import Accounts
from jobmeter.history.viewer import EVERYONE, Viewer
from jobmeter.web import munge
from jobmeter.web.messages import BASIC_CHALLENGE, Request
from jobmeter.web.refusals import RefusalLog

_MOST_NAMES = 8  # of a certificate


class Unidentified(Exception):
    """With the cause, if the caller has tried."""


class Unanswerable(Exception):
    """A service that identifies callers is away."""


def challenge() -> str:
    return f"{munge.SCHEME} uid={os.geteuid()}, {BASIC_CHALLENGE}"


class Callers:
    """Thread-safe."""

    def __init__(
        self,
        accounts: Accounts,
        daemon: munge.Munge,
        other_addresses: Sequence[str] = (),
        controlled_by: Callable[[str | None, int], str | None] = lambda name, uid: None,
    ) -> None:
        """`controlled_by` gives the cluster, for the user as whom its scheduler runs."""
        self._controlled_by = controlled_by
        self._accounts = accounts
        self._munge = daemon
        self._other_addresses = other_addresses
        self._refusals = RefusalLog()

    def viewer(self, request: Request) -> Viewer:
        """Raises `Unidentified` and `Unanswerable`."""
        caller = request.caller
        scheme, _, credential = request.authorization.partition(" ")
        try:
            if caller.uid is not None:
                return self._by_uid(caller.uid)
            if scheme.upper() == munge.SCHEME:
                return self._by_uid(self._maker(credential.strip(), request))
            if names := [caller.user] if caller.user else caller.certificate_names[:_MOST_NAMES]:
                return self._by_name(names)
        except TimeoutError as error:
            raise Unanswerable(f"looking up the user (NSS) failed: {error}") from None
        raise Unidentified("the password was not accepted" if request.authorization else "")

    def _by_uid(self, uid: int) -> Viewer:
        if uid == 0:
            return EVERYONE
        if account := self._accounts.find(uid):
            cluster = self._controlled_by(account.name, uid)
            return Viewer(user=account.name, uid=uid, sees_all=account.is_staff, controls=cluster)
        return Viewer(uid=uid, controls=self._controlled_by(None, uid))

    def _by_name(self, names: Sequence[str]) -> Viewer:
        """`root` is a name like any other here: it proves no power over this host."""
        for name in names:
            # A directory may ignore case, or a domain, and so answer for somebody else.
            if (account := self._accounts.find(name)) and account.name == name:
                return Viewer(user=name, uid=account.uid, sees_all=account.is_staff)
        return Viewer(user=names[0])

    def _maker(self, credential: str, request: Request) -> int:
        if not credential:  # a client asks for the challenge
            raise Unidentified
        try:
            uid, content = self._munge.decode(credential)
        except munge.MungeUnavailable as error:
            self._note(request, error)
            raise Unanswerable(f"the server cannot check a MUNGE credential: {error}") from None
        except munge.MungeRefused as error:
            self._note(request, error)
            raise Unidentified(f"the MUNGE credential was refused: {error}") from None
        # The Host header would not do, since whoever passes a credential on can write it.
        servers = [munge.server_name(*request.reached), *self._other_addresses]
        if content not in (munge.payload(request.method, name, request.target) for name in servers):
            cause = (
                "the MUNGE credential is for another request, or another server than "
                f"{servers[0]}; behind a proxy or NAT the server needs --history.public-address"
            )
            self._note(request, cause)
            raise Unidentified(cause)
        return uid

    def _note(self, request: Request, cause: object) -> None:
        address = request.caller.address
        self._refusals.note(address, f"login from {address} failed: {cause}")
