"""A /proc of plain files that keeps the kernel's books, and a Grid Engine spool beside it."""

import os
import shutil
import time

from tests.support.made_up_node import write

ALICE, BOB = 1000, 1001
TICKS = os.sysconf("SC_CLK_TCK")
SPOOL = "var/spool/gridengine/execd/node1"


class Process:
    """Times are clock ticks, and sizes KiB."""

    def __init__(self, kernel, pid, parent, **traits):
        self._kernel, self.pid, self.parent = kernel, pid, parent
        self.start = kernel.tick()
        self.name, self.own, self.reaped, self.anon, self.shmem = "sh", 0, 0, 0, 0
        self.uid, self.groups, self.session, self.cgroup = 0, (), pid, "/init.scope"
        for trait in ("uid", "groups", "session", "cgroup") if parent else ():
            setattr(self, trait, getattr(parent, trait))
        kernel.processes[pid] = self
        self.set(**traits)

    def set(self, setsid=False, **traits):
        assert traits.keys() <= vars(self).keys()
        vars(self).update(traits, session=self.pid if setsid else self.session)
        fields = dict.fromkeys(range(4, 53), 0) | {
            4: self.parent.pid if self.parent else 0,
            6: self.session,
            14: self.own,
            16: self.reaped,
            20: 1,
            22: self.start,
        }
        directory = self._kernel.proc / str(self.pid)
        numbers = " ".join(map(str, fields.values()))
        write(directory / "stat", f"{self.pid} ({self.name}) S {numbers}\n")
        write(directory / "cgroup", f"0::{self.cgroup}\n")
        write(
            directory / "status",
            f"Name:\tsh\nUid:\t{self.uid}\t0\t0\t0\nGroups:\t{' '.join(map(str, self.groups))} \n"
            f"RssAnon:\t{self.anon} kB\nRssShmem:\t{self.shmem} kB\nVmSwap:\t0 kB\nThreads:\t1\n",
        )
        return self

    def fork(self, pid=None, **traits):
        return Process(self._kernel, pid or self._kernel.next_pid(), self, **traits)

    def work(self, ticks):
        return self.set(own=self.own + ticks)

    def exit(self, waited_for=True):
        kernel = self._kernel
        del kernel.processes[self.pid]
        # Moved aside, since a file system gives a freed inode to the next directory at once.
        (kernel.proc / str(self.pid)).rename(kernel.proc / f"gone-{kernel.tick()}")
        for child in [child for child in kernel.processes.values() if child.parent is self]:
            child.set(parent=kernel.init)
        if waited_for:
            self.parent.set(reaped=self.parent.reaped + self.own + self.reaped)

    def detach(self, **traits):
        """A daemon, whose parent is gone before anyone has seen either."""
        middle = self.fork(setsid=True)
        daemon = middle.fork(**traits)
        middle.exit()
        return daemon


class Kernel:
    def __init__(self, rootfs):
        self.proc = rootfs / "proc"
        self.processes = {}
        self._ticks, self._pid = 0, 100
        self.set_boot_time(time.time() - 3600)
        self.init = Process(self, 1, None)

    def set_boot_time(self, seconds):
        write(self.proc / "stat", f"cpu 0 0 0 0\nbtime {int(seconds)}\n")

    def tick(self):
        self._ticks += 1
        return self._ticks

    def next_pid(self):
        self._pid += 1
        return self._pid


class GridEngineJob:
    """With text files alone, as where the packed copy of the job cannot be read."""

    def __init__(self, rootfs, name, **settings):
        self.directory = rootfs / SPOOL / "active_jobs" / name
        self.settings = {
            "add_grp_id": 65400,
            "h_vmem": "INFINITY",
            "job_owner": "alice",
            "host_slots": 1,
            "queue": "all.q",
            "job_name": "job",
            "ja_task_id": 0,
            "account": "sge",
            "acct_project": "none",
            **settings,
            "default_domain": "none",
        }
        write(self.directory / "environment", f"RESTARTED={settings.get('restarted', 0)}\n")
        write(self.directory / "config", "".join(f"{k}={v}\n" for k, v in self.settings.items()))

    def begin(self, kernel, uid=ALICE):
        """Returns the job's first process."""
        self.shepherd = kernel.init.fork(setsid=True, cgroup="/system.slice/execd.service")
        write(self.directory / "pid", f"{self.shepherd.pid}\n")
        return self.shepherd.fork(setsid=True, uid=uid, groups=(uid, self.settings["add_grp_id"]))

    def finish(self, exit_status=0, user=0, system=0):
        text = f"exit_status={exit_status}\nru_utime={user:f}\nru_stime={system:f}\nru_nivcsw=0\n"
        write(self.directory / "usage", text)

    def remove(self):
        shutil.rmtree(self.directory)
