"""Applies the web configuration, and follows changes to it and to its certificates."""

import logging
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.web import tls
from jobmeter.web.config import WebConfig, read_config
from jobmeter.web.messages import Response
from jobmeter.web.passwords import Passwords

log = logging.getLogger(__name__)

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="jobmeter"'}


@dataclass(frozen=True)
class _InForce:
    config: WebConfig
    context: ssl.SSLContext | None
    passwords: Passwords | None
    outdated: bool = False  # the file now asks for something else, which cannot be done


class Guard:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._handshakes = Health()  # only to log each client's failure once
        self._versions: dict[Path, object] = {}
        self._failure = ""  # of the last reload, which is tried again in case the cause passes
        try:
            self._in_force = self._prepare(self._read())
        except UserError as error:
            raise UserError(f"{path}: {error}") from error

    def tls_context(self) -> ssl.SSLContext | None:
        return self._current().context

    def handshake(self, client: ssl.SSLSocket, peer: str) -> None:
        try:
            client.do_handshake()
            settings = self._in_force.config.tls
            if settings and settings.client_allowed_sans is not None:
                tls.check_names(client, settings.client_allowed_sans)
        except (ssl.SSLError, PermissionError) as error:
            self._handshakes.error("web", f"TLS with {peer} failed", error, once=True)
            raise

    def protect(self, authorization: str, answer: Callable[[], Response]) -> Response:
        in_force = self._current()
        if in_force.outdated:
            # The edit may have been meant to shut somebody out.
            response = Response(b"bad web configuration: see jobmeter's log\n", status=500)
        elif in_force.passwords and not in_force.passwords.accept(authorization):
            response = Response(b"unauthorized\n", status=401, headers=_CHALLENGE)
        else:
            response = answer()
        return replace(response, headers={**response.headers, **in_force.config.headers})

    def _current(self) -> _InForce:
        with self._lock:
            changed = any(_version(file) != seen for file, seen in self._versions.items())
            if changed or self._failure:
                self._reload()
            return self._in_force

    def _reload(self) -> None:
        old, config = self._in_force, None
        self._in_force = replace(old, outdated=True)  # so that no failure leaves old users in
        try:
            config = self._read()
            if bool(config.tls) != bool(old.config.tls):
                raise UserError("switching TLS on or off needs a restart")
            # A file that is saved in place is empty for a moment.
            if old.config.users and not config.users:
                raise UserError("removing the last user needs a restart")
            self._in_force = self._prepare(config)
        except UserError as error:
            # A certificate and its key are not renewed in the same instant: the old pair serves.
            outdated = config != old.config
            self._in_force = replace(old, outdated=outdated)
            outcome = "answering 500 until it is fixed" if outdated else "keeping the old files"
            if str(error) != self._failure:
                log.error("%s: %s; %s", self._path, error, outcome)
            self._failure = str(error)
        else:
            self._failure = ""
            log.info("%s: reloaded", self._path)

    def _read(self) -> WebConfig:
        # Versions are taken before the content, so that a change in between is seen next time.
        self._versions = {self._path: _version(self._path)}
        config = read_config(self._path)
        if config.tls:
            self._versions.update({file: _version(file) for file in config.tls.files})
        return config

    @staticmethod
    def _prepare(config: WebConfig) -> _InForce:
        context = tls.make_context(config.tls) if config.tls else None
        return _InForce(config, context, Passwords(config.users) if config.users else None)


def _version(file: Path) -> object:
    try:
        status = file.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_ctime_ns
