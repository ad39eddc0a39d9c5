"""The node's records, oldest first: those on disk, and those that wait to be written."""

import json
import os
import re
import threading
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.export.agent_series import RecordTotals
from jobmeter.model.record import RunRecord
from jobmeter.state.segments import PAGE_BYTES, Place, Segments

_MOST_WAITING_BYTES = 2 << 20
_RECENT_BYTES = 2 << 20
_RECORDS_IN_A_WRITE = 64
_CURSOR = re.compile(r"([0-9a-f-]{0,32})_([0-9]{1,15})(?:_([0-9a-f]{8})_([0-9]{1,15}))?")


class Cursor(NamedTuple):
    place: Place = Place()
    # How far it has got among the records that one agent could not write.
    agent: str = ""
    number: int = 0

    def __str__(self) -> str:
        on_disk = f"{self.place.segment}_{self.place.offset}"
        return f"{on_disk}_{self.agent}_{self.number}" if self.agent else on_disk


def parse_cursor(text: str) -> Cursor:
    if not (match := _CURSOR.fullmatch(text or "_0")):
        raise UserError("`after` must be empty, or the `next` of an earlier answer")
    return Cursor(Place(match[1], int(match[2])), match[3] or "", int(match[4] or 0))


def encode(record: RunRecord) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode()


def _is_record(text: bytes) -> bool:
    """A checksum fits some other lines too, such as zeros and a space."""
    try:
        record = json.loads(text.decode("ascii"))
        return all(isinstance(record[key], str) for key in ("record_id", "scheduler", "jobid"))
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


class RecordLog:
    """Thread-safe, with one writer. What touches `segments` can hang."""

    def __init__(self, health: Health) -> None:
        self.segments: Segments | None = None
        self._health = health
        self._agent = os.urandom(4).hex()
        self._lock = threading.Lock()
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._waiting_bytes = self._made = 0
        self._dropped = Counter(dict.fromkeys(("age", "size", "unwritten", "damaged"), 0))

    @property
    def is_filling(self) -> bool:
        return self._waiting_bytes > _MOST_WAITING_BYTES // 2

    def counts(self) -> RecordTotals:
        with self._lock:
            dropped = dict(self._dropped)
        return RecordTotals(self._made, dropped, self.segments.size if self.segments else None)

    def add(self, record: RunRecord) -> None:
        text = encode(record)
        with self._lock:
            self._made += 1
            self._waiting.append((self._made, text))
            self._waiting_bytes += len(text)
            while self._waiting_bytes > _MOST_WAITING_BYTES:
                self._waiting_bytes -= len(self._waiting.popleft()[1])
                self._dropped["unwritten"] += 1

    def flush(self, time: float) -> None:
        """Drop what is past the limits, and write what waits. Raises `OSError`."""
        assert self.segments
        while True:
            for reason, count in self.segments.prune(time):
                with self._lock:
                    self._dropped[reason] += count
            with self._lock:
                batch = list(islice(self._waiting, _RECORDS_IN_A_WRITE))
            if not batch:
                return
            self.segments.append([text for _, text in batch], time)
            with self._lock:
                while self._waiting and self._waiting[0][0] <= batch[-1][0]:
                    self._waiting_bytes -= len(self._waiting.popleft()[1])

    def written_after(self, cursor: Cursor) -> tuple[list[bytes], Cursor]:
        """A page of those on disk, which is empty only at their end."""
        records, size, place = list[bytes](), 0, cursor.place
        for following, record in self._read(place):
            size += len(record)
            if records and size > PAGE_BYTES:
                break
            records.append(record)
            place = following
        return records, cursor._replace(place=place)

    def waiting_after(self, cursor: Cursor) -> tuple[list[bytes], Cursor]:
        """A page of those that are not on disk."""
        records, size = list[bytes](), 0
        given = cursor.number if cursor.agent == self._agent else 0
        with self._lock:
            for number, record in (item for item in self._waiting if item[0] > given):
                size += len(record)
                if records and size > PAGE_BYTES:
                    break
                records.append(record)
                cursor = cursor._replace(agent=self._agent, number=number)
        return records, cursor

    def waiting(self) -> list[bytes]:
        with self._lock:
            return [record for _, record in self._waiting]

    def recently_written(self, containing: bytes = b"") -> Iterator[bytes]:
        """Those of the last few megabytes."""
        size, first = 0, ""
        for segment in reversed(self.segments.all if self.segments else ()):
            size, first = size + segment.size, segment.path.name
            if size >= _RECENT_BYTES:
                break
        return (record for _, record in self._read(Place(first), containing))

    def _read(self, place: Place, containing: bytes = b"") -> Iterator[tuple[Place, bytes]]:
        for segment, end, record in self.segments.after(place) if self.segments else ():
            if record is not None and containing not in record:
                continue
            if record is not None and _is_record(record):
                yield Place(segment.path.name, end), record
            elif end not in segment.damaged_at:
                segment.damaged_at.add(end)
                self._health.error("state", segment.path, "holds a damaged record")
                with self._lock:
                    self._dropped["damaged"] += 1
