"""What the agent reads of its own state: a checkpoint, a file of records, and a reader's cursor."""

import gzip
import json
import os
import tempfile
from binascii import crc32
from contextlib import suppress
from pathlib import Path

from jobmeter._native.sampler import Sampler
from jobmeter.base.errors import UserError
from jobmeter.base.health import Health
from jobmeter.collectors.registry import all_declarations
from jobmeter.export import native
from jobmeter.export.plan import Plan
from jobmeter.model.sampling import Sampling
from jobmeter.state import checkpoint
from jobmeter.state.entries import EntryReader
from jobmeter.state.record_log import RecordLog, parse_cursor
from jobmeter.state.segments import Segment, Segments
from tests.support.paths import DATA

_SAMPLE = DATA / "stores/agent-1"
_PLAN = Plan(native.JOB_FAMILIES, native.CPUS, [], Sampling())
_READER = EntryReader(Sampler(_PLAN), all_declarations(), _PLAN.slots)
SEEDS = [
    b"0000000001-0a1b2c3d_17_0a1b2c3d_4",
    (_SAMPLE / "checkpoint.gz").read_bytes(),
    gzip.decompress((_SAMPLE / "checkpoint.gz").read_bytes()).splitlines()[0],
    *(file.read_bytes() for file in (_SAMPLE / "records").iterdir()),
]


def fuzz_one(data):
    with suppress(UserError):
        cursor = parse_cursor(os.fsdecode(data))
        assert parse_cursor(str(cursor)) == cursor

    with tempfile.NamedTemporaryFile() as file:
        path = Path(file.name)
        # Few mutations pass gzip's check, so the bytes are also tried as a member's text.
        for content in (gzip.compress(data), data):
            path.write_bytes(content)
            for entry in checkpoint.read(path).runs.values():
                try:
                    run = _READER.restore(entry, 1.8e9)
                except Exception:  # the agent counts it, and goes on
                    continue
                run.meter.finish()
                assert len(run.meter.timeline()[2]) <= 120 * 32
                assert len(run.meter.kills()) <= 3
        # Nor do many pass a line's checksum.
        path.write_bytes(lines := b"%s\n%08x %s\n" % (data, crc32(data), data))
        log = RecordLog(Health())
        log.segments = Segments(path.parent / "none")
        log.segments.all = [Segment(path, len(lines), 0)]
        records, cursor = log.written_after(parse_cursor(""))
        assert cursor.place.offset <= len(lines)
        assert all(json.loads(record)["record_id"] is not None for record in records)
