"""Turns TLS settings into an OpenSSL context."""

import ctypes
import ipaddress
import os
import ssl
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from jobmeter.base.errors import UserError
from jobmeter.web.config import Pem, TlsSettings

_MFD_CLOEXEC = 1
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_VERIFY_MODES = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
# Go's names, which the file uses, and OpenSSL's.
_CIPHERS = {
    f"TLS_ECDHE_{signature}_WITH_{go}": f"ECDHE-{signature}-{openssl}"
    for signature in ("ECDSA", "RSA")
    for go, openssl in (
        ("AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
        ("AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
        ("CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305"),
        ("AES_128_CBC_SHA", "AES128-SHA"),
        ("AES_256_CBC_SHA", "AES256-SHA"),
    )
}
# As in Go, these may be listed but cannot be switched off.
_TLS13_CIPHERS = (
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
)


def make_context(settings: TlsSettings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = _VERSIONS[settings.min_version]
    context.maximum_version = _VERSIONS[settings.max_version]
    context.options |= ssl.OP_NO_RENEGOTIATION
    if not settings.prefer_server_cipher_suites:
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    _choose_ciphers(context, settings.cipher_suites)
    with _in_memory("cert", settings.cert) as cert, _in_memory("key", settings.key) as key:
        try:
            context.load_cert_chain(cert, key, password=_refuse_passphrase)
        except ssl.SSLError as error:
            mismatch = error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
            problem = "do not belong together" if mismatch else error.reason or "are not both PEM"
            names = f"{_name('cert', settings.cert)} and {_name('key', settings.key)}"
            raise UserError(f"{names}: {problem}") from error
    context.verify_mode = _VERIFY_MODES[settings.client_auth_type]
    if settings.client_ca:
        # As in Go, an intermediate CA can be the one that is trusted.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        with _in_memory("client_ca", settings.client_ca) as authority:
            try:
                context.load_verify_locations(authority)
            except ssl.SSLError as error:
                name = _name("client_ca", settings.client_ca)
                raise UserError(f"{name}: holds no PEM certificate") from error
    return context


def certificate_names(client: ssl.SSLObject) -> tuple[str, ...]:
    certificate: dict[str, Any] = client.getpeercert() or {}
    return tuple(
        str(ipaddress.ip_address(name.strip())) if kind == "IP Address" else name
        for kind, name in certificate.get("subjectAltName", ())
        if kind in ("DNS", "email", "URI", "IP Address")
    )


def check_names(names: Collection[str], allowed: Collection[str] | None) -> None:
    if allowed is not None and not any(name in allowed for name in names):
        raise PermissionError(
            f"none of the certificate's names {[*names]} is in client_allowed_sans"
        )


def _choose_ciphers(context: ssl.SSLContext, names: Collection[str]) -> None:
    for name in names:
        if name not in _CIPHERS and name not in _TLS13_CIPHERS:
            raise UserError(f"tls_server_config.cipher_suites: {name} is not supported")
    if chosen := [_CIPHERS[name] for name in names if name in _CIPHERS]:
        try:
            context.set_ciphers(":".join(chosen))
        except ssl.SSLError as error:
            raise UserError("tls_server_config.cipher_suites: OpenSSL has none of them") from error
    elif names:
        context.minimum_version = ssl.TLSVersion.TLSv1_3


def _refuse_passphrase() -> NoReturn:
    """Rejects an encrypted key, whose passphrase OpenSSL would ask for on the terminal."""
    raise UserError("the TLS key has a passphrase; remove it with `openssl pkey`")


def _name(key: str, pem: Pem) -> str:
    return f"{key}_file {pem}" if isinstance(pem, Path) else key


@contextmanager
def _in_memory(key: str, pem: Pem) -> Iterator[str]:
    """A path to the PEM text: OpenSSL takes only paths, and an inline key must reach no disk."""
    try:
        content = pem.read_bytes() if isinstance(pem, Path) else pem.encode()
    except OSError as error:
        raise UserError(f"{_name(key, pem)}: {error.strerror}") from error
    # Pythons that were built against an old glibc, conda's among them, have no os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(key.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise UserError(f"{_name(key, pem)}: {os.strerror(ctypes.get_errno())}")
    with open(descriptor, "wb", buffering=0) as file:
        file.write(content)
        yield f"/proc/self/fd/{file.fileno()}"
