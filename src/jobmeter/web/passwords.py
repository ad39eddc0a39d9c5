"""Basic authentication against bcrypt hashes."""

import base64
import hashlib
import secrets
import threading
from collections import deque
from collections.abc import Mapping

import bcrypt

_BCRYPT_BYTES = 72  # htpasswd and Go read no more of a password


class Passwords:
    """Checks `Authorization` headers.

    bcrypt is slow on purpose, so it runs once for a password and on one core at a time.
    """

    def __init__(self, users: Mapping[str, str]) -> None:
        self._hashes = {name.encode(): hashed.encode() for name, hashed in users.items()}
        self._salt = secrets.token_bytes(16)
        self._accepted: set[bytes] = set()  # at most one for each user
        self._refused: deque[bytes] = deque(maxlen=64)
        self._bcrypt_lock = threading.Lock()

    def accept(self, authorization: str) -> bool:
        scheme, _, encoded = authorization.partition(" ")
        if scheme.lower() != "basic":
            return False
        try:
            user, _, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        except ValueError:
            return False
        password = password[:_BCRYPT_BYTES]
        digest = hashlib.sha256(self._salt + user + b":" + password).digest()
        if digest in self._accepted:  # no run of wrong guesses can delay a known client
            return True
        with self._bcrypt_lock:
            if digest not in self._accepted and digest not in self._refused:
                remember = (
                    self._accepted.add if self._check(user, password) else self._refused.append
                )
                remember(digest)
        return digest in self._accepted

    def _check(self, user: bytes, password: bytes) -> bool:
        # An unknown user takes as long as a known one, so that timing gives no name away.
        hashed = self._hashes.get(user) or next(iter(self._hashes.values()))
        return bcrypt.checkpw(password, hashed) and user in self._hashes
