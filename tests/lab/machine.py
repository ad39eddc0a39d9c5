"""Starts guests in QEMU. Each kind boots once; later ones wake from that one's saved state."""

import fcntl
import hashlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.lab.guest import AGENT_PORT, CLUSTER_PORT, PAUSE, Guest
from tests.support.exporters import free_port
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(__file__).parent / "scripts"
IMAGES = Path(os.environ.get("JOBMETER_LAB_IMAGES", ROOT / "build/lab")).absolute()
KEPT = ROOT / "build/kept-guests"
MOST_GUESTS = 3
FORWARDED_PORTS = (22, AGENT_PORT, CLUSTER_PORT, 9306)  # the last is cgroup_exporter's
UNUSED_UNITS = ("getty.target", "e2scrub_reap.service", "prometheus.service", "timers.target")
QEMU = "qemu-system-x86_64"


@dataclass(frozen=True)
class Machine:
    suite: str = "bookworm"  # or trixie
    cgroups: str = "v2"  # or v1
    scheduler: str | None = "slurm"  # or gridengine
    smt: bool = False  # two cores of two threads, in place of one CPU
    numa: bool = False  # two nodes of one CPU each
    power_meter: bool = False  # an ACPI one, of scripts/power-meter.asl
    possible_cpus: int = 0  # of which one is there. Its clock then counts instructions

    def __str__(self):
        hardware = "-smt" * self.smt + "-numa" * self.numa + "-meter" * self.power_meter
        hardware += f"-of{self.possible_cpus}" * bool(self.possible_cpus)
        return f"{self.suite}-{self.cgroups}-{self.scheduler or 'bare'}{hardware}"

    @property
    def image(self):
        return IMAGES / self.suite

    @property
    def hardware(self):
        kernel = "root=/dev/vda rw console=ttyS0 quiet mitigations=off psi=1"
        # On a busy host, ACPI's interrupt routing outlasts the kernel's patience.
        kernel += " pci=noacpi" * (not self.possible_cpus)
        kernel += " cryptomgr.notests init_on_alloc=0"
        kernel += "".join(f" systemd.mask={unit}" for unit in UNUSED_UNITS)
        if self.cgroups == "v1":
            kernel += " systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
        # A second CPU spins whenever the host keeps the first waiting, and AVX is slow to emulate.
        cpus = ["-accel", "tcg", "-cpu", "Westmere,+rdrand", "-smp", "1"]
        if self.smt:  # in turns, on one thread of the host
            cpus[1], cpus[-1] = "tcg,thread=single", "4,cores=2,threads=2"
        if self.numa:
            cpus[1], cpus[-1] = "tcg,thread=single", "2,sockets=2"
            for node in range(2):
                cpus += ["-object", f"memory-backend-ram,id=m{node},size=1G"]
                cpus += ["-numa", f"node,cpus={node},memdev=m{node}"]
        if self.possible_cpus:
            cpus[-1] = f"1,maxcpus={self.possible_cpus}"
            # Linux counts absent CPUs only under a hypervisor that it knows, so QEMU acts as one.
            cpus[3] += ",-hypervisor"
            cpus += ["-icount", "shift=0", "-smbios", "type=1,serial=VMware"]
        if self.power_meter:
            cpus += ["-acpitable", f"file={_compiled(SCRIPTS / 'power-meter.asl')}"]
        return [*cpus, "-m", "2G", "-append", kernel]

    @property
    def setup_scripts(self):
        return [
            (SCRIPTS / f"setup-{name}").read_text() for name in ("guest", self.scheduler) if name
        ]


def _compiled(source):
    table = IMAGES / f"{hashlib.sha256(source.read_bytes()).hexdigest()[:8]}.aml"
    if not table.exists():
        subprocess.run(["iasl", "-p", table, source], check=True, capture_output=True)
    return table


@contextmanager
def boot(machine):
    """A guest with its scheduler running: the kept one, or a fresh one that is then discarded."""
    if guest := _kept(machine):
        yield guest
        return
    with _powered(machine, _saved_state(machine)) as guest:
        guest.run(f"date -s @{time.time()}; mount /host")
        yield guest


@contextmanager
def keep(guest):
    """Meanwhile, this checkout's tests use this guest instead of a fresh one of its kind."""
    KEPT.mkdir(parents=True, exist_ok=True)
    with (KEPT / str(guest.machine)).open("w") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        print(
            json.dumps([str(guest.directory), list(guest.ports.items())]), file=record, flush=True
        )
        yield


def _kept(machine):
    with suppress(FileNotFoundError), (KEPT / str(machine)).open() as record:
        if not _try_lock(record):  # its owner is alive
            directory, ports = json.load(record)
            return Guest(machine, Path(directory), machine.image / "key", dict(ports))
    return None


def _try_lock(file):
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _saved_state(machine):
    with locked(machine.image / "build.lock"):
        disk = machine.image / "disk.raw"
        if not disk.exists():
            as_root = ["sudo"] if os.geteuid() else []
            build = [*as_root, SCRIPTS / "build-image", machine.image, machine.suite]
            subprocess.run(build, check=True)
    version = subprocess.check_output([QEMU, "--version"])
    recipe = repr((version, disk.stat().st_mtime, machine.hardware, machine.setup_scripts))
    saved = machine.image / f"{machine}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    with locked(machine.image / f"{machine}.lock"):
        if not (saved / "memory").exists():
            with _powered(machine, None) as guest:
                for script in machine.setup_scripts:
                    guest.run(script, timeout=1800)
                _save(guest, saved)
    return saved


def _save(guest, saved):
    # QEMU cannot save a guest that has a shared directory mounted, nor its open connections.
    guest.run("umount /host; sync")
    subprocess.run(["ssh", "-O", "exit", *guest.ssh[1:]], check=True, capture_output=True)
    saved.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(guest.directory / "monitor"))

        def answer(command=None):
            if command:
                connection.sendall(f"{command}\n".encode())
            reply = b""
            while not reply.endswith(b"(qemu) "):
                reply += (part := connection.recv(65536))
                assert part, "QEMU ended while the guest was being saved"
            return reply

        answer()
        answer("migrate_set_parameter max-bandwidth 10G")
        answer(f'migrate "exec:cat >{shlex.quote(str(saved / "partial"))}"')
        wait_for(lambda: b"status: completed" in answer("info migrate").lower(), "the saved state")
    shutil.copy(guest.directory / "disk.qcow2", saved)
    (saved / "partial").rename(saved / "memory")


@contextmanager
def _turn():
    """Wait until fewer than MOST_GUESTS run from these images: more would starve each other."""

    def claim():
        for number in range(MOST_GUESTS):
            file = (IMAGES / f"guest-{number}.lock").open("w")
            if _try_lock(file):
                return file
            file.close()
        return None

    with wait_for(claim, "another guest to end", timeout=3600):
        yield


@contextmanager
def _powered(machine, saved):
    with _turn(), tempfile.TemporaryDirectory(prefix="jobmeter-lab-") as name:
        directory, image = Path(name), machine.image
        ports = {port: free_port() for port in FORWARDED_PORTS}
        guest = Guest(machine, directory, image / "key", ports)
        guest.shared.mkdir()
        base, form = (saved / "disk.qcow2", "qcow2") if saved else (image / "disk.raw", "raw")
        overlay = ["qemu-img", "create", "-q", "-f", "qcow2", "-F", form, "-b", base, "disk.qcow2"]
        subprocess.run(overlay, cwd=directory, check=True)
        forwards = "".join(f",hostfwd=tcp:127.0.0.1:{ports[port]}-:{port}" for port in ports)
        command = [
            *("setpriv", "--pdeathsig", "KILL"),  # no guest outlives a killed test run
            *(QEMU, *machine.hardware, "-kernel", image / "kernel", "-initrd", image / "initrd"),
            *("-drive", "file=disk.qcow2,if=virtio"),
            *("-virtfs", "local,path=host,mount_tag=host,security_model=none"),
            *("-nic", f"user,model=virtio-net-pci,restrict=on{forwards}"),
            *("-display", "none", "-serial", "file:console.log"),
            *("-monitor", "unix:monitor,server,nowait"),
        ]
        if saved:
            command += ["-incoming", f"exec:cat {shlex.quote(str(saved / 'memory'))}"]
        with subprocess.Popen(command, cwd=directory, stdin=subprocess.DEVNULL) as qemu:

            def answers():
                assert qemu.poll() is None, "QEMU did not start"
                return guest.attempt("true").returncode == 0

            try:
                wait_for(answers, f"{machine} to come up", timeout=900, pause=PAUSE)
                yield guest
            finally:
                qemu.kill()
