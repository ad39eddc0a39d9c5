"""Asks a running service as a stranger would, and tells who can see what."""

import argparse
import http.client
import ipaddress
import re
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from jobmeter.base.findings import Finding
from jobmeter.cli.doctor.service import Service

_TIMEOUT = 20
_DAY = 86400
_WARNING_DAYS = 30
_ANY_ADDRESS = {"": "localhost", "0.0.0.0": "127.0.0.1", "::": "::1"}
_FAILING = re.compile(rb'^jobmeter_collector_success\{collector="(\w+)"\} 0(?:\.0)?$', re.MULTILINE)
_X509_HAS_EXPIRED = 10
_LOGIN_IS_DUE = 401

Address = tuple[str, int]


def findings(
    service: Service, flags: argparse.Namespace, node: str | None, scheduler_hides_jobs: bool
) -> Iterator[Finding]:
    """`node` is the name by which others reach it, if that is known."""
    host, port = flags.web_listen_address
    address, title = (_ANY_ADDRESS.get(host, host), port), service.title
    try:
        status, page = _get(address, has_tls=False)
        if has_tls := status == 400:
            yield _certificate(service, address, node)
            status, page = _get(address, has_tls=True)
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "strerror", None) or error
        yield Finding(
            "fail", f"{title} does not answer on port {port}: {cause}", service.reading_log
        )
        return
    if status not in (200, _LOGIN_IS_DUE):
        cause = page[:200].decode("latin-1").strip()
        yield Finding("fail", f"{title} answers with status {status}: {cause}", service.reading_log)
        return
    if failing := b", ".join(_FAILING.findall(page)).decode():
        yield Finding("warn", f"{title} has failing collectors: {failing}", service.reading_log)
    if status == 200:
        yield from _audience(service, flags, scheduler_hides_jobs)
        return
    yield Finding("ok", f"{title} answers only callers with a password or a certificate")
    if not (has_tls or _is_loopback(host)):
        fix = f"add tls_server_config to {flags.web_config_file or 'its --web.config.file'}"
        yield Finding("warn", f"passwords reach {title} unencrypted", fix)


def _audience(
    service: Service, flags: argparse.Namespace, scheduler_hides_jobs: bool
) -> Iterator[Finding]:
    title, named = service.title, ", ".join(map(str, flags.web_allow))
    who = "private addresses and this host's subnets" + (f", and {named}" if named else "")
    if _is_loopback(flags.web_listen_address[0]):
        who = "only this host"
    hides = scheduler_hides_jobs if flags.web_hide_owners is None else flags.web_hide_owners
    if not hides:
        yield Finding("ok", f"{title} shows every job's user, account and name to {who}")
        if scheduler_hides_jobs:
            yield Finding(
                "warn",
                "the scheduler hides jobs from other users, but jobmeter shows their owners",
                service.editing,
            )
    elif named:
        yield Finding("ok", f"{title} shows jobs to {who}, and their owners only to {named}")
    else:
        yield Finding(
            "warn",
            f"{title} shows jobs to {who}, but hides their users, accounts and names from "
            "everyone, including Prometheus",
            service.adding("--web.allow=ADDRESS_OF_PROMETHEUS"),
        )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _get(address: Address, has_tls: bool) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection(*address, timeout=_TIMEOUT)
    if has_tls:  # nothing is sent that the server must not get
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(*address, timeout=_TIMEOUT, context=context)
    with closing(connection):
        try:
            connection.request("GET", "/metrics?peek=1")
            response = connection.getresponse()
            return response.status, response.read()
        except (ssl.SSLError, ConnectionResetError, BrokenPipeError):
            if has_tls:  # it wants a certificate
                return _LOGIN_IS_DUE, b""
            raise


def _certificate(service: Service, address: Address, node: str | None) -> Finding:
    """Trusts the certificate itself, since only its dates and names are in question."""
    subject = f"TLS: the certificate of {service.title}"
    fix = "replace the files that cert_file and key_file name; no restart is needed"
    try:
        context = ssl.create_default_context(cadata=ssl.get_server_certificate(address))
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        context.check_hostname = bool(node)
        with (
            socket.create_connection(address, _TIMEOUT) as plain,
            context.wrap_socket(plain, server_hostname=node) as secured,
        ):
            ends = ssl.cert_time_to_seconds(str((secured.getpeercert() or {})["notAfter"]))
    except ssl.SSLCertVerificationError as error:
        if error.verify_code == _X509_HAS_EXPIRED:
            return Finding("fail", f"{subject} has expired", fix)
        return Finding("warn", f"{subject}: {error.verify_message}", fix)
    except ssl.SSLError:  # TLS 1.2 ends the handshake of a caller that has no certificate
        return Finding(
            "ok", f"{subject} was not checked, because the server requires a client certificate"
        )
    day = time.strftime("%Y-%m-%d", time.gmtime(ends))
    if ends - time.time() < _WARNING_DAYS * _DAY:
        return Finding("warn", f"{subject} expires on {day}", fix)
    return Finding("ok", f"{subject} is valid until {day}")
