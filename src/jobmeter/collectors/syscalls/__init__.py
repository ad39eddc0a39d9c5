"""What a job's processes read and write, on any file system."""

import os
from collections.abc import Iterable, Sequence

from jobmeter.base import capabilities
from jobmeter.base.findings import Finding
from jobmeter.collectors.common.looks import JobLooks, LooksCollector, LooksDeclaration
from jobmeter.collectors.protocol import Collector, Services, Surroundings
from jobmeter.collectors.syscalls.readings import TOTALS, VANISHED
from jobmeter.model.job import JobView
from jobmeter.model.series import JOB, JSON_ONLY


class SyscallsDeclaration(LooksDeclaration):
    """It needs `cap_sys_ptrace`, unless the job is the caller's own. Pipes, sockets and cached
    files count too, and mapped files do not.
    """

    name = "syscalls"
    summary = "the bytes that jobs' processes pass through read and write calls"
    families = (
        JOB.series(
            "hpc_job_syscall_read_bytes_total",
            TOTALS[0],
            "Bytes that the job's processes read through system calls.",
        ),
        JOB.series(
            "hpc_job_syscall_written_bytes_total",
            TOTALS[1],
            "Bytes that the job's processes wrote through system calls.",
        ),
        JSON_ONLY.series("hpc_job_syscall_reads_total", TOTALS[2], "Number of read system calls."),
        JSON_ONLY.series(
            "hpc_job_syscall_writes_total", TOTALS[3], "Number of write system calls."
        ),
    )
    kept = VANISHED
    timeout = 1

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._may_read_all = capabilities.holds(capabilities.SYS_PTRACE)

    def is_needed(self, jobs: Sequence[JobView]) -> bool:
        return super().is_needed(list(filter(self._may_read, jobs)))

    def load(self, services: Services) -> Collector:
        from jobmeter.collectors.syscalls.accounts import IoAccounts

        def begin(job: JobView, proc: str) -> JobLooks | None:
            return IoAccounts(services, job, proc) if self._may_read(job) else None

        return LooksCollector(self.surroundings, services, begin)

    def findings_when_unneeded(self) -> Iterable[Finding]:
        if self.surroundings.node.has_our_processes and not self._may_read_all:
            yield Finding("ok", "counting other users' read and write calls needs cap_sys_ptrace")

    def _may_read(self, job: JobView) -> bool:
        return self._may_read_all or job.facts.uid == os.getuid()


DECLARATION = SyscallsDeclaration
