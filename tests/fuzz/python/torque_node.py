"""What the agent reads of Torque: cgroup names, and job files from their bytes to labels."""

import os
from pathlib import Path

from jobmeter.export import labels
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import Sighting
from jobmeter.schedulers.torque import job_file
from jobmeter.schedulers.torque.node import TorqueNodeSide

_JOB = """<?xml version="1.0"?>
<job><substate>{}</substate><server_flags>{}</server_flags><start_time>{}</start_time>
<exit_status>{}</exit_status><execution_uid>{}</execution_uid><nodeid>{}</nodeid><attributes>
<Job_Name flags="1">{}</Job_Name><Job_Owner>{}</Job_Owner><exec_host>{}</exec_host>
<Resource_List><mem>{}</mem><walltime>{}</walltime></Resource_List></attributes></job>"""
_VALUES = "58 33 1700000000 271 4001 1 a&amp;&#xE9; alice@login n1/0-3,8+n2/0 2gb 01:30:00"
SEEDS = [
    b"torque/12[3].srv.example.org",
    b"12-3.srv.JB",
    _VALUES.encode(),
    _JOB.format(*_VALUES.split()).encode(),
]


def fuzz_one(data):
    torque, text = TorqueNodeSide(Node(Path("/dev/null"))), os.fsdecode(data)
    identified = torque.claims(text) and torque.identify(Sighting(text, [], (), False))
    for jobid in (identified, torque.job_of(Path(), text)):
        assert not jobid or (jobid[0].isdigit() and "." not in jobid)

    # Few mutations leave XML whole, so the words are also tried as the values of a sound file.
    for content in (data, os.fsencode(_JOB.format(*text.split(" "), *[""] * 11))):
        try:
            facts = job_file.record(content, "12[3]", "n1").facts
        except ValueError:
            continue
        numbers = (
            facts.allocation.cpus,
            facts.time_limit,
            facts.start_time,
            facts.allocation.memory_bytes,
        )
        assert all((number or 0) >= 0 for number in numbers)
        assert b"\n" not in labels.render({"name": facts.name, "user": facts.user})
