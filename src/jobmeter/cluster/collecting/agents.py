"""Asks many agents for records at once, each under a whole deadline and a limit on its answer.

It follows no redirect and knows no proxy, so the password goes only to the hosts that it is given.
"""

import asyncio
import json
import os
import resource
import ssl
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

import h11
from isal import isal_zlib

from jobmeter.base.deadline import no_answer
from jobmeter.base.text import printable
from jobmeter.cluster.collecting.lookup import Resolver
from jobmeter.model.record import RECORDS_PATH
from jobmeter.web.client_config import ClientConfig

MOST_BYTES = 4 << 20  # of an answer, before and after gunzip
# An agent's page has up to 256 KiB. Only a few answers at a time may grow far beyond that.
_USUAL_BYTES, _MOST_LARGE_ANSWERS = 320 << 10, 8
_DESCRIPTORS = 16384  # as the packaged unit has
_CHUNK_BYTES = 1 << 16
_GZIP_WINDOW = 31
_NEXT_ADDRESS_SECONDS = 2  # for each of a name's addresses but the last
_HINTS = {
    400: "it refuses the request",
    401: "the password is missing or wrong",
    403: "it denies access",
    404: "it keeps no records",
}


class AgentFailure(Exception):
    """Why a node gave no records, in one line."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(printable(cause)[:200])
        self.status = status

    @property
    def keeps_no_records(self) -> bool:
        """So answers an older agent, and one with `--no-state`."""
        return self.status == 404


class RecordPage(NamedTuple):
    records: list[object]  # as parsed from the JSON, and not checked
    cursor: str | None
    size: int  # of the JSON


class AgentAnswer(NamedTuple):
    """As it came, since it takes many times the memory once it is parsed."""

    body: bytes
    headers: Mapping[bytes, bytes]  # by their names in lower case

    def page(self) -> RecordPage:
        """Raises `AgentFailure`."""
        try:
            text = self.body
            if self.headers.get(b"content-encoding") == b"gzip":
                stream = isal_zlib.decompressobj(_GZIP_WINDOW)
                _check_size(len(text := stream.decompress(text, MOST_BYTES + 1)))
                if not stream.eof:
                    raise ValueError
            match json.loads(text):
                case {"records": list(records), "next": str(cursor)}:
                    return RecordPage(records, cursor, len(text))
                case {"records": list(records), **rest} if "next" not in rest:
                    return RecordPage(records, None, len(text))
        except (ValueError, RecursionError, isal_zlib.error):  # type: ignore[misc]
            pass
        raise AgentFailure("its answer is not a page of records")


class AgentClient:
    """Thread-safe. It speaks TLS if the configuration has any."""

    def __init__(self, port: int, config: ClientConfig) -> None:
        self.port = port
        self._config = config
        self._resolver = Resolver()
        self._large_answers = asyncio.Semaphore(_MOST_LARGE_ANSWERS)
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def ask(
        self, host: str, query: Mapping[str, str], timeout: float, path: str = RECORDS_PATH
    ) -> Future[AgentAnswer | AgentFailure]:
        """The future is done within `timeout`."""
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="agents", daemon=True).start()
        target = f"{path}?{urlencode(query, errors='replace')}"
        return asyncio.run_coroutine_threadsafe(self._attempt(host, target, timeout), self._loop)

    async def _attempt(self, host: str, target: str, timeout: float) -> AgentAnswer | AgentFailure:
        try:
            return await asyncio.wait_for(self._get(host, target), timeout)
        except AgentFailure as failure:
            # Without its traceback, which holds the answer.
            return AgentFailure(str(failure), failure.status)
        except asyncio.TimeoutError:
            cause = no_answer(timeout)
        except ssl.SSLError as error:
            cause = f"TLS: {getattr(error, 'verify_message', None) or error.reason or error}"
        except OSError as error:
            cause = (
                os.strerror(error.errno)
                if error.errno
                else str(error) or "it closed the connection"
            )
        except h11.RemoteProtocolError:
            cause = "its answer is cut off, or is not HTTP"
        except Exception as error:
            cause = repr(error)
        self._resolver.forget(host)  # the node may have moved
        return AgentFailure(cause)

    async def _get(self, host: str, target: str) -> AgentAnswer:
        name = f"[{host}]" if ":" in host else host.encode("idna").decode()
        headers = {"Host": f"{name}:{self.port}", "Accept-Encoding": "gzip", "Connection": "close"}
        headers |= self._config.headers
        if self._config.authorization:
            headers["Authorization"] = self._config.authorization
        http = h11.Connection(h11.CLIENT)
        request = http.send(h11.Request(method="GET", target=target, headers=[*headers.items()]))
        reader, writer = await self._connect(host)
        try:
            writer.write(request + http.send(h11.EndOfMessage()))
            return await self._read(http, reader)
        finally:
            writer.transport.abort()  # closing would wait for the other side of TLS

    async def _connect(self, host: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        tls = self._config.tls
        *first, last = await self._resolver.addresses(host)
        connect = partial(
            asyncio.open_connection, port=self.port, ssl=tls, server_hostname=host if tls else None
        )
        for address in first:
            with suppress(OSError, asyncio.TimeoutError):
                return await asyncio.wait_for(connect(address), _NEXT_ADDRESS_SECONDS)
        return await connect(last)

    async def _read(self, http: h11.Connection, reader: asyncio.StreamReader) -> AgentAnswer:
        body, headers, is_large, received = bytearray(), dict[bytes, bytes](), False, 0
        async with AsyncExitStack() as held:
            while not isinstance(event := http.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.Response):
                    if (status := event.status_code) != 200:
                        cause = _HINTS.get(status, "it answers with an error or a redirect")
                        raise AgentFailure(f"{cause} ({status})", status)
                    headers = dict(event.headers)
                elif isinstance(event, h11.Data):
                    body += event.data
                elif event is h11.NEED_DATA:
                    if received > _USUAL_BYTES and not is_large:
                        await held.enter_async_context(self._large_answers)
                        is_large = True
                    chunk = await reader.read(_CHUNK_BYTES)
                    _check_size(received := received + len(chunk))
                    http.receive_data(chunk)
                elif not isinstance(event, h11.InformationalResponse):
                    raise AgentFailure("it closed the connection")
        return AgentAnswer(bytes(body), headers)


def most_connections() -> int:
    """Raises the limit on open files, since each node that hangs holds one until its deadline."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(soft, min(hard, _DESCRIPTORS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return soft // 2


def page_of(answer: AgentAnswer | AgentFailure) -> RecordPage:
    """Raises `AgentFailure`."""
    if isinstance(answer, AgentFailure):
        raise answer
    return answer.page()


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise AgentFailure(f"its answer is over {MOST_BYTES >> 20} MiB")
