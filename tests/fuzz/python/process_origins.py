"""The files that lead process mode to a job's processes, each in its place on a node."""

import os
import tempfile
from pathlib import Path

from jobmeter.base.deadline import DeadlineRunner
from jobmeter.collectors.processes.reader import ProcReader
from jobmeter.model.facts import LONGEST_FACT, UNKNOWN
from jobmeter.model.node import Node
from jobmeter.schedulers.gridengine import active_job, places
from jobmeter.schedulers.pbs import tasks
from tests.fuzz.python import gridengine_node
from tests.support.fake_node import write

SEEDS = [
    *gridengine_node.SEEDS[:5],
    b"add_grp_id=65400\njob_name=a\njob_arg0=\njob_name=b\nqueue=q\r\ndefault_domain=none\n",
    b"4711\n",
    b"execd_spool_dir   /spool\n",
    b"cpu 0 0 0 0\nbtime 1700000000\n",
    (4711).to_bytes(4, "little") + bytes(68),
]

_KEPT = tempfile.TemporaryDirectory()
_ROOTFS = Path(_KEPT.name)
_JOB = _ROOTFS / "spool/node1/active_jobs/1.1"
_TEXT_ONLY_JOB = _JOB.with_name("2.1")
_INPUT = _ROOTFS / "input"
write(_INPUT, "")
for _name in (
    *(job / name for job in (_JOB, _TEXT_ONLY_JOB) for name in ("config", "environment", "usage")),
    _JOB / "pid",
    "spool/node1/jobs/00/0000/0001.1",
    "etc/default/gridengine",
    "opt/sge/default/common/configuration",
    "opt/sge/default/common/cluster_name",
    "pbs/1.TK/00000001",
    "proc/stat",
):
    (_ROOTFS / _name).parent.mkdir(parents=True, exist_ok=True)
    os.link(_INPUT, _ROOTFS / _name)


def fuzz_one(data):
    _INPUT.write_bytes(data)
    node = Node(_ROOTFS, given_hostname="node1")
    if b".." not in data:  # a path must not reach this machine's files
        cells = places.cells(node)
        assert places.cluster_name(cells) != ""
        spool = places.host_spool(node, cells)
        assert spool is None or spool.is_relative_to(_ROOTFS)

    active_job._parse.cache_clear()  # the file's times are too coarse to tell two inputs apart
    for directory in (_JOB, _TEXT_ONLY_JOB):
        if record := active_job.Records(node).read(directory.stem, directory):
            facts = record.facts
            texts = facts.user, facts.account, facts.project, facts.queue, facts.name
            assert all(len(text or "") <= LONGEST_FACT for text in texts)

    origins = active_job.origins(_JOB) + tasks.origins(node, [_ROOTFS / "pbs/1.JB"], UNKNOWN)
    assert all(origin.pid > 0 and origin.group != 0 for origin in origins)
    reader = ProcReader(node, DeadlineRunner(node.health, 1), descriptors=0)
    assert (reader.boot_time() or 0) >= 0
