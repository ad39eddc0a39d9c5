"""Slurm: joins the cgroup's path, slurmd's spool, our hook's file and the job's tasks."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from jobmeter.base.files import whole_number
from jobmeter.base.findings import Finding
from jobmeter.model.facts import UNKNOWN, Facts
from jobmeter.model.job import JobView
from jobmeter.model.node import Node
from jobmeter.schedulers.node_side import LISTED, NodeSide, Origin, Record, Sighting, Spool
from jobmeter.schedulers.slurm import config, hook, memory, spool, tasks, variables
from jobmeter.schedulers.slurm.allocation import SlurmAllocation, Steps, allocation_of
from jobmeter.schedulers.slurm.capacity import Capacities
from jobmeter.schedulers.slurm.flags import SPOOL, TRUST_ENVIRONMENT
from jobmeter.schedulers.slurm.spool_places import SpoolPlaces

_PARENT = r"(?:^|/)(?:(?:[^/]+_)?slurmstepd\.scope|slurm(?:_[^/]+)?(?:/uid_(?P<uid>[0-9]{1,10}))?)"
_PARENT_PATH = re.compile(f"{_PARENT}$")
# Whatever lies there is claimed, but Slurm's own daemons, so that what is no job can be counted.
_JOB_PATH = re.compile(rf"{_PARENT}/(?!system$|slurmd$|uid_[0-9]+$)(?P<name>[^/.]+)$")
_NUMBERED = re.compile(r"job_([0-9]{1,10})")
_LATE_PROLOG = 10
_FIRST_TASK = 2


class SlurmNodeSide(NodeSide):
    name = "slurm"
    has_steps = True

    def __init__(self, node: Node) -> None:
        self._node = node
        self._hook_directory = node.path(hook.DIRECTORY)
        self._config = config.Config(node, None)
        self._spool_places = SpoolPlaces(node, self._config)
        self._capacities = Capacities(node, self._config)
        self._slurmds: set[tuple[str | None, str | None]] = set()  # name and slurm.conf
        self._told_conf: str | None = None
        self._stepds = spool.Stepds()
        self._spools: list[Path] = []

    def claims(self, path: str) -> bool:
        return "slurm" in path and bool(_JOB_PATH.search(path))

    def holds_jobs(self, path: str) -> bool:
        return "slurm" in path and bool(_PARENT_PATH.search(path))

    def leads_on(self, path: str) -> bool:
        # Even where the scope itself is watched, as one of system.slice's cgroups.
        return os.path.dirname(path) == "system.slice" and path.endswith("slurmstepd.scope")

    def step_of(self, name: str) -> str | None:
        return tasks.step_of(name)

    def step_directory(self, step: str) -> str:
        return f"step_{step}"

    def step_tasks(self, step: str) -> str:
        return f"step_{step}/user"

    def identify(self, sighting: Sighting) -> str | None:
        name = os.path.basename(sighting.path)
        if numbered := _NUMBERED.fullmatch(name):
            return str(int(numbered[1]))
        if not spool.SLUID.fullmatch(name):
            return None
        from_spools = (spool.job_of_sluid(directory, name) for directory in self._spools)
        return tasks.job_in_stepd_title(self._node.proc, sighting.directories) or next(
            filter(None, from_spools), None
        )

    def inspect(
        self, sighting: Sighting, files: Sequence[Path], known: Facts
    ) -> tuple[Facts, bool]:
        place = _JOB_PATH.search(sighting.path)
        assert place
        self._follow_config()
        allocation = SlurmAllocation(
            confines_cores=self._config.enables("ConstrainCores"),
            sluid=place["name"] if spool.SLUID.fullmatch(place["name"]) else None,
            steps=Steps.of(tasks.steps(sighting.directories)),
        )
        processes = list(tasks.user_processes(self._node.proc, sighting.directories))
        uid = self._owner(known.uid, whole_number(place["uid"]), sighting.jobid, files, processes)
        request = self._memory(files, sighting.directories, known)
        facts = Facts(uid=uid, allocation=allocation.overruled_by(request))
        told = self._ask_tasks([pid for pid, owner in processes if owner or uid == 0])
        is_complete = told is not None and uid is not None and not request.stepd_is_late
        return (told or UNKNOWN).overruled_by(facts), is_complete

    def suspends_by_freezing(self) -> bool:
        # The other plugins send a signal, and leave the freezer as it is.
        return self._config.get("ProctrackType").lower() in ("", "proctrack/cgroup")

    def frozen_parts(self, directory: str, is_v2: bool) -> Iterable[str]:
        steps = sorted(tasks.steps([directory]), key=lambda step: step != "extern")
        return (f"step_{step}/user" if is_v2 else f"step_{step}" for step in steps)

    def awaits_answer(self, inspected: Facts) -> bool:
        return bool(allocation_of(inspected).stepd_is_late)

    def spools(self) -> Sequence[Spool]:
        self.has_new_spools = False
        if not self._slurmds:
            self._note_slurmd(hook.newest_variables(self._node))
        self._reload_config()
        given = SPOOL.value(self._node.flags)
        names = [name for name, _ in self._slurmds if name]
        self._spools = [given] if given else self._spool_places.find(names)
        expected = bool(given or self._config.file)
        spools = [Spool(path, expected) for path in self._spools]
        if not hook.is_closed_to_us(self._hook_directory):
            spools.append(Spool(self._hook_directory, False))
        return spools

    def job_of(self, directory: Path, entry: str) -> str | None:
        pattern = hook.ENTRY if directory == self._hook_directory else spool.SOCKET
        match = pattern.fullmatch(entry)
        return str(int(match[1])) if match else None

    def record(self, jobid: str, files: Sequence[Path]) -> Record | None:
        self._follow_config()
        record = self._record(jobid, files)
        if not record or record.ending:
            return record
        allocation = allocation_of(record.facts)
        capacity = self._capacities.of(allocation.node_name, record.facts.queue)
        return replace(
            record, facts=replace(record.facts, allocation=allocation.overruled_by(capacity))
        )

    def _record(self, jobid: str, files: Sequence[Path]) -> Record | None:
        hooked = self._read_hook(files)
        sockets = self._sockets(files)
        if hooked and hooked.ending:
            # A killed slurmstepd leaves its socket. A newer one is a requeue's that had no Prolog.
            closed = max(os.lstat(file).st_mtime_ns for file in files if file not in sockets)
            sockets = [path for path in sockets if os.lstat(path).st_mtime_ns >= closed]
        if not sockets:
            return hooked
        steps = Steps.of(filter(None, (spool.step_of_socket(path.name) for path in sockets)))
        uid = spool.script_owner(sockets[0].parent, jobid)
        facts = Facts(uid=uid, allocation=SlurmAllocation(steps=steps))
        if not hooked:
            return Record(facts)
        return Record(facts.overruled_by(hooked.facts), LISTED, hooked.ending)

    def continues(self, earlier: Facts, later: Facts, listed: bool) -> bool | None:
        before, after = allocation_of(earlier), allocation_of(later)
        if before.sluid and after.sluid:
            return before.sluid == after.sluid
        if listed:
            return True
        if not before.steps or before.steps.has_named:
            return False
        if not after.steps:
            return None
        # A requeued job numbers its steps from zero again.
        return not after.steps.has_named and (after.steps.lowest or 0) > (before.steps.highest or 0)

    def may_continue(self, facts: Facts) -> bool:
        allocation = allocation_of(facts)
        return bool(allocation.sluid or (allocation.steps and not allocation.steps.has_named))

    def may_have_processes(self, facts: Facts) -> bool:
        return bool(allocation_of(facts).steps)

    def expects_cgroup(self, facts: Facts) -> bool:
        return self._config.makes_cgroups

    def origins(
        self, jobid: str, files: Sequence[Path], known: Facts
    ) -> tuple[Collection[Origin], Facts]:
        pids = filter(None, map(spool.stepd_pid, self._sockets(files)))
        uid = self._owner(known.uid, None, jobid, files, ())
        request = self._memory(files, (), known)
        return [Origin("starter", pid) for pid in pids], Facts(uid=uid, allocation=request)

    def ask_processes(self, pids: Sequence[int]) -> Facts | None:
        return self._ask_tasks([str(pid) for pid in pids])

    def findings(self, cgroups: int, jobs: Sequence[JobView]) -> Iterable[Finding]:
        from jobmeter.schedulers.slurm import diagnosis

        return diagnosis.findings(self._node, self._config, self._spools, cgroups, jobs)

    def _note_slurmd(self, values: Mapping[str, str]) -> bool:
        """Keep what a call of the hook tells of its slurmd. Returns whether that was news."""
        slurmd = values.get("SLURMD_NODENAME"), variables.slurm_conf(values)
        if not any(slurmd) or slurmd in self._slurmds:
            return False
        self._slurmds.add(slurmd)
        # An old job can be read after a new one, and slurmd may have moved between them.
        self._told_conf = variables.slurm_conf(hook.newest_variables(self._node)) or (
            slurmd[1] or self._told_conf
        )
        return True

    def _follow_config(self) -> None:
        """A job that comes after `PrivateData` was set must not be shown until the next rescan."""
        if self._config.has_changed():
            self.has_new_spools = True
            self._reload_config()

    def _reload_config(self) -> None:
        file = config.find(self._node, self._told_conf)
        if file == self._config.file and not self._config.has_changed():
            return
        self._config = config.Config(self._node, file)
        # It stays on, since a file can be missing or half written for a moment.
        if file:
            self.hides_jobs = self.hides_jobs or self._config.hides_jobs
        self._spool_places = SpoolPlaces(self._node, self._config)
        self._capacities = Capacities(self._node, self._config)
        self.cluster = self._config.get("ClusterName").lower() or None
        if self._config.runs_hooks_in_job and self._hook_directory.is_dir():
            self.patience = _LATE_PROLOG
        else:
            self.patience = _FIRST_TASK if TRUST_ENVIRONMENT.value(self._node.flags) else 0

    def _sockets(self, files: Sequence[Path]) -> list[Path]:
        return [file for file in files if file.parent != self._hook_directory]

    def _read_hook(self, files: Sequence[Path]) -> Record | None:
        # The open file sorts first: a Prolog writes it before it removes the last run's.
        for file in sorted(file for file in files if file.parent == self._hook_directory):
            try:
                values = hook.read_variables(self._node, file)
                if self._note_slurmd(values):
                    self.has_new_spools = True
                    self._reload_config()
                return hook.record(file, values, self._config)
            except FileNotFoundError:
                continue
            except OSError as error:
                self._node.health.error("slurm", error.filename, error.strerror)
                break
        return None

    def _owner(
        self,
        recorded: int | None,
        in_path: int | None,
        jobid: str | None,
        files: Sequence[Path],
        processes: Sequence[tuple[str, int]],
    ) -> int | None:
        of_scripts = (spool.script_owner(path, jobid) for path in self._spools if jobid)
        for uid in chain((recorded, in_path), of_scripts):
            if uid is not None:
                return uid
        if (uid := self._stepds.uid(self._sockets(files))) is not None:
            return uid
        # Root's processes there are Slurm's own.
        return next((uid for _, uid in processes if uid), None)

    def _memory(
        self, files: Sequence[Path], directories: Sequence[str], known: Facts
    ) -> SlurmAllocation:
        """The job's request, unless it is known."""
        if known.allocation.memory_bytes or allocation_of(known).stepd_told_memory:
            return SlurmAllocation()
        try:
            told, is_late = self._stepds.memory(self._sockets(files)), False
        except TimeoutError:
            told, is_late = None, True
        if told is not None:
            return SlurmAllocation(
                memory_bytes=told or None, limit_is_request=False, stepd_told_memory=True
            )
        request = memory.request_by_soft_limit(self._config, directories)
        return SlurmAllocation(
            memory_bytes=request,
            # Only a no is kept, since the first word on a fact stands.
            limit_is_request=None if memory.limit_is_request(self._config) else False,
            stepd_is_late=(is_late and not request) or None,
        )

    def _ask_tasks(self, pids: Sequence[str]) -> Facts | None:
        """None while no task has told the job's name, though a later one might."""
        for pid in pids:
            try:
                values = tasks.slurm_variables(self._node.proc, pid)
            except PermissionError:
                return UNKNOWN
            except OSError:
                continue
            if "SLURM_JOB_NAME" not in values:
                continue
            facts = variables.owners_facts(values)
            if TRUST_ENVIRONMENT.value(self._node.flags):
                facts = facts.overruled_by(variables.task_facts(values))
            return replace(facts, name=facts.name and facts.name[:256])
        return None
