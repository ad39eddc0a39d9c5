"""What the tracker does about faults of our own, and what it hands to other threads."""

import dataclasses
import threading

import pytest

from jobmeter.export import native
from jobmeter.jobs.end_log import EndLog
from jobmeter.jobs.tracker import Tracker
from jobmeter.schedulers.slurm.node import SlurmNodeSide
from tests.support.waiting import wait_for


def test_each_different_internal_error_is_logged_once(v2, start, monkeypatch, caplog):
    errors = [KeyError("first"), KeyError("first"), ValueError("second"), ValueError("third")]

    def step(tracker):
        if errors:
            raise errors.pop(0)

    agent = start(v2).agent
    monkeypatch.setattr(Tracker, "step", step)
    monkeypatch.setattr("jobmeter.jobs.tracker._PAUSE_AFTER_FAILURE", 0)
    agent.tracker.start()
    wait_for(lambda: agent.node.health.errors().get("internal") == 4 and len(caplog.messages) > 2)
    causes = [message.rpartition(": ")[2] for message in caplog.messages]
    assert causes == ["KeyError('first')", "ValueError('second')", "ValueError('third')"]


def test_a_bug_that_one_job_meets_holds_up_no_other(v2, start, monkeypatch):
    def expects_cgroup(scheduler, facts):
        return 1 / (facts.uid - 1000)

    monkeypatch.setattr(SlurmNodeSide, "expects_cgroup", expects_cgroup)
    v2.slurm.prolog(1, SLURM_JOB_UID=1000)
    v2.slurm.prolog(2, SLURM_JOB_UID=1001)
    page = start(v2).page()
    assert (page.jobids(), page.errors().keys()) == (["2"], {"internal"})


def test_a_view_is_frozen_and_keeps_what_it_showed(v2, start):
    cgroup = v2.slurm.cgroup(7, cpu=1)
    agent = start(v2)
    (view,) = agent.views()
    with pytest.raises(dataclasses.FrozenInstanceError):
        view.jobid = "8"
    cgroup.remove()
    agent.wait(0.1)
    assert (view.live, agent.views()[0].live) == (True, False)


def test_an_observer_that_hangs_holds_no_lock_that_a_scrape_needs(v2, start, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setattr(EndLog, "run_finished", lambda *_: entered.set() or release.wait())
    monkeypatch.setattr("jobmeter.agent._LONGEST_STALL", 0.2)
    ending = v2.slurm.cgroup(1, cpu=1)
    v2.slurm.cgroup(2, cpu=1)
    stepped = start(v2)
    stepped.agent.tracker.start()
    ending.remove()
    try:
        assert entered.wait(30)
        page = stepped.page()
        assert (page.job(1, "running"), page.job(2, "running")) == (0, 1)
        assert page.value("jobmeter_collector_success", collector="jobs") == 0
        assert stepped.agent.stalled() == ["tracker"]
    finally:
        release.set()
    wait_for(lambda: not stepped.agent.stalled())


def test_a_job_that_cannot_be_described_costs_no_other_its_series(v2, start, monkeypatch):
    usual = native.info_labels
    cgroups = [v2.slurm.cgroup(jobid, step=0, cpu=1) for jobid in (1, 2)]
    agent = start(v2)
    for cgroup in cgroups:
        cgroup.remove()
    agent.wait(0)
    monkeypatch.setattr(native, "info_labels", lambda job: usual(job if job.jobid == "2" else None))
    agent.agent.stop()  # which publishes both in one batch
    assert agent.agent.node.health.errors()["internal"] == 1
    assert [job.view.state.name for job in agent.agent._page.shown_jobs()] == ["FINAL"] * 2
