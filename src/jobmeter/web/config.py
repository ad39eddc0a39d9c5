"""Reads the web configuration file, in the format of Prometheus's exporter-toolkit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from jobmeter.base.settings_file import Section, read_settings

_PEM_KEYS = ("cert", "key", "client_ca")
_TLS_KEYS = (
    *_PEM_KEYS,
    *(f"{name}_file" for name in _PEM_KEYS),
    *("client_auth_type", "client_allowed_sans", "min_version", "max_version"),
    *("cipher_suites", "prefer_server_cipher_suites"),
)
_VERSIONS = ("TLS12", "TLS13")
# The format's other policies take a certificate without verifying it, which Python cannot do.
_CLIENT_POLICIES = ("NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert")
_HEADER_VALUES = {
    "Content-Security-Policy": (),
    "Strict-Transport-Security": (),
    "X-Content-Type-Options": ("nosniff",),
    "X-Frame-Options": ("deny", "sameorigin"),
    "X-XSS-Protection": (),
}
_BCRYPT_HASH = re.compile(
    r"\$2[abxy]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}"
)

Pem = Path | str  # a file, or the text itself


@dataclass(frozen=True)
class TlsSettings:
    cert: Pem
    key: Pem
    client_ca: Pem | None
    client_auth_type: str
    client_allowed_sans: tuple[str, ...] | None
    min_version: str
    max_version: str
    cipher_suites: tuple[str, ...]
    prefer_server_cipher_suites: bool

    @property
    def files(self) -> list[Path]:
        return [pem for pem in (self.cert, self.key, self.client_ca) if isinstance(pem, Path)]


@dataclass(frozen=True)
class WebConfig:
    tls: TlsSettings | None
    headers: Mapping[str, str]
    users: Mapping[str, str]  # name -> bcrypt hash


def read_config(path: Path) -> WebConfig:
    top = read_settings(path, ("tls_server_config", "http_server_config", "basic_auth_users"))
    return WebConfig(
        _tls(top.section("tls_server_config", _TLS_KEYS), path.parent),
        _headers(top.section("http_server_config", ("http2", "headers"))),
        _users(top.section("basic_auth_users", None)),
    )


def _tls(section: Section, directory: Path) -> TlsSettings | None:
    if not section.values:
        return None
    cert, key, client_ca = (section.file_or_text(name, directory) for name in _PEM_KEYS)
    if not (cert and key):
        raise section.error("key_file" if cert else "cert_file", "is missing")
    settings = TlsSettings(
        cert,
        key,
        client_ca,
        section.choice("client_auth_type", _CLIENT_POLICIES, "NoClientCert"),
        section.names("client_allowed_sans"),
        section.choice("min_version", _VERSIONS, "TLS12"),
        section.choice("max_version", _VERSIONS, "TLS13"),
        section.names("cipher_suites") or (),
        section.switch("prefer_server_cipher_suites", default=True),
    )
    policy = settings.client_auth_type
    if client_ca and policy == "NoClientCert":
        raise section.error("client_auth_type", "must be set for a client CA to have any effect")
    if not client_ca and policy != "NoClientCert":
        raise section.error("client_ca_file", f"is missing, and {policy} needs it")
    if settings.client_allowed_sans is not None and policy != "RequireAndVerifyClientCert":
        raise section.error("client_allowed_sans", "needs RequireAndVerifyClientCert")
    if settings.min_version > settings.max_version:
        raise section.error("min_version", "is above max_version")
    return settings


def _headers(section: Section) -> dict[str, str]:
    if section.switch("http2", default=False):
        raise section.error("http2", "is not supported: jobmeter speaks HTTP/1.1")
    headers = section.section("headers", _HEADER_VALUES)
    values = {name: " ".join(headers.text(name).split()) for name in headers.values}
    for name, value in values.items():
        if not (value.isascii() and value.isprintable()):
            raise headers.error(name, "must be printable ASCII")
        if value and _HEADER_VALUES[name]:
            values[name] = value.lower()
            if values[name] not in _HEADER_VALUES[name]:
                raise headers.error(name, f"takes {' or '.join(_HEADER_VALUES[name])}")
    return {name: value for name, value in values.items() if value}


def _users(section: Section) -> dict[str, str]:
    users = {name: section.text(name).strip() for name in section.values}
    for name, hashed in users.items():
        if ":" in name:
            raise section.error(name, "cannot be a user name in basic authentication")
        if not _BCRYPT_HASH.fullmatch(hashed):
            raise section.error(name, "is not a bcrypt hash; `htpasswd -nBC 10 NAME` makes one")
    return users
