"""The answers of the records' route."""

import json
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from jobmeter.base.deadline import DeadlineRunner
from jobmeter.base.health import Health
from jobmeter.model.record import Censor, RunRecord
from jobmeter.state.keeper import StateKeeper
from jobmeter.state.record_log import encode, parse_cursor

T = TypeVar("T")

_DISK_TIMEOUT = 3


class RecordsRoute:
    """Thread-safe. While the disk fails, it gives the records that wait in memory."""

    def __init__(self, keeper: StateKeeper, health: Health) -> None:
        self._keeper = keeper
        self._records = keeper.records
        self._lock = threading.Lock()
        self._disk = DeadlineRunner(health, _DISK_TIMEOUT)

    def after(self, text: str, censor: Censor | None = None) -> bytes:
        """Raises `UserError` for a text that is no cursor, and `OSError` for a failed disk."""
        cursor = parse_cursor(text)
        written = self._read(partial(self._records.written_after, cursor))
        records, following = written or ([], cursor)
        if not records and not self._keeper.works:
            records, following = self._records.waiting_after(following)
        if not (records or written):
            raise OSError(f"cannot read the records in {self._keeper.path}")
        return _answer(records, censor, next=str(following))

    def of_job(
        self,
        jobid: str,
        unfinished: Iterable[RunRecord],
        censor: Censor | None = None,
    ) -> bytes:
        """The job's latest records, and then those of its runs that have none yet."""
        # Every quote inside a text is escaped, so only the key itself can match.
        wanted = b'"jobid":%s,' % json.dumps(jobid).encode()
        waiting = [record for record in self._records.waiting() if wanted in record]
        written = self._read(lambda: list(self._records.recently_written(wanted)))
        records = {json.loads(each)["record_id"]: each for each in (*(written or ()), *waiting)}
        for record in unfinished:
            records.setdefault(record["record_id"], encode(record))
        return _answer(records.values(), censor)

    def _read(self, call: Callable[[], T]) -> T | None:
        with self._lock:
            return self._disk.attempt("state", "read", self._keeper.path, call)


def _answer(records: Iterable[bytes], censor: Censor | None, **more: object) -> bytes:
    if censor:
        records = (encode(censor(json.loads(each))) for each in records)
    rest = "".join(f',"{key}":{json.dumps(value)}' for key, value in more.items())
    return b'{"records":[%s]%s}' % (b",".join(records), rest.encode())
