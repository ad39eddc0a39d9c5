"""A node with four GPUs whose minors, in PCI order, are 2, 3, 0, 1; and NVML's stand-in."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.support import recordings
from tests.support.exporters import JOBMETER, Exporter
from tests.support.made_up_node import SCOPE
from tests.support.pages import Page, jobmeter

MINORS = [2, 3, 0, 1]
BUSES = [0x07, 0x0F, 0x4E, 0xB7]
UUIDS = [gpu["uuid"] for gpu in recordings.truth("pbs-20.0.1-v1")["gpus"]]
MODEL = "NVIDIA A100-SXM4-40GB"
GIB = 1 << 30
BY_MINOR = "Name=gpu File=/dev/nvidia[0-3]\n"


def header_directory():
    files = importlib.metadata.files("nvidia-nvml-dev-cu12")
    return next(file for file in files if file.name == "nvml.h").locate().parent


def compile_c(source, output, *options):
    command = ["cc", "-Wall", "-Werror", "-isystem", header_directory(), *options]
    done = subprocess.run([*command, source, "-o", output], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def build_stand_in(directory, *options):
    source = Path(__file__).with_name("nvml_stand_in.c")
    compile_c(source, directory / "libnvidia-ml.so.1", "-shared", "-fPIC", *options)
    return directory


def write(file, text):
    """In one step, since an agent may be reading."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.draft")
    draft.write_bytes(text if isinstance(text, bytes) else text.encode())
    draft.rename(file)


def information(minor, uuid, bus=7, excluded="No"):
    return (
        f"Model: \t\t {MODEL}\nIRQ:   \t\t 92\nGPU UUID: \t {uuid}\n"
        f"Video BIOS: \t 92.00.36.00.04\nBus Type: \t PCIe\nBus Location: \t 0000:{bus:02x}:00.0\n"
        f"Device Minor: \t {minor}\nGPU Excluded:\t {excluded}\n"
    )


def cap(minor, instance, compute_instance=None):
    """A number in /dev/nvidia-caps: 15 instances a GPU, and 8 compute instances in each."""
    return (
        3 + (minor * 15 + instance) * 9 + (0 if compute_instance is None else compute_instance + 1)
    )


def mig_uuid(index, instance):
    return f"MIG-{index:08}-0000-5000-8000-{instance:012}"


class Nvml:
    """What the stand-in answers. stand_in.c explains the keys."""

    def __init__(self, file, library):
        self._file = file
        self._devices = {"all": {"count": len(UUIDS)}}
        self.environment = {"NVML_STAND_IN": str(file), "LD_LIBRARY_PATH": str(library)}
        for index, (minor, uuid, bus) in enumerate(zip(MINORS, UUIDS, BUSES, strict=True)):
            self.add(index, uuid=uuid, minor=minor, bus=bus, model=MODEL, mig=0)
            self.set(index, percent=0, millijoules=10**9, busy={})

    def add(self, device, **values):
        self._devices[str(device)] = {}
        self.set(device, used=0, compute={}, graphics={}, mps={}, **values)

    def remove(self, device):
        del self._devices[str(device)]
        self.set("all")

    def set(self, device, **values):
        """None takes a key away."""
        self._devices[str(device)].update(values)
        lines = (
            f"{name} {key} {_spelled(value)}\n"
            for name, own in self._devices.items()
            for key, value in own.items()
            if value is not None
        )
        write(self._file, "".join(lines))

    def events(self):
        log = Path(f"{self._file}.log")
        return log.read_text().split() if log.exists() else []


def _spelled(value):
    return " ".join(f"{a}:{b}" for a, b in value.items()) if isinstance(value, dict) else value


class GpuNode:
    def __init__(self, directory, library):
        self.root = directory / "node"
        self.mapping = directory / "dcgm"
        self.nvml = Nvml(directory / "nvml", library)
        (self.root / "proc").mkdir(parents=True)

    def write(self, path, text):
        write(self.root / path, text)

    def load_driver(self, uuids=UUIDS):
        draft = self.root / "proc/driver/nvidia/draft"
        for minor, uuid, bus in zip(MINORS, uuids, BUSES, strict=True):
            write(draft / f"0000:{bus:02x}:00.0/information", information(minor, uuid, bus))
        shutil.rmtree(draft.with_name("gpus"), ignore_errors=True)
        draft.rename(draft.with_name("gpus"))

    def partition(self, index, instances):
        """Make, or make again, the MIG instances of a GPU."""
        minor = MINORS[index]
        lines = [f"gpu{m}/gi{i}/access {cap(m, i)}\n" for m in MINORS for i in range(15)]
        lines += [f"gpu{m}/gi{i}/ci0/access {cap(m, i, 0)}\n" for m in MINORS for i in range(15)]
        self.write("proc/driver/nvidia-caps/mig-minors", "config 1\nmonitor 2\n" + "".join(lines))
        mig = self.root / f"proc/driver/nvidia/capabilities/gpu{minor}/mig"
        shutil.rmtree(mig, ignore_errors=True)
        self.nvml.set(index, mig=1, percent=None, busy=None)
        for at, instance in enumerate(instances):
            write(mig / f"gi{instance}/ci0/access", "")
            uuid = mig_uuid(index, instance)
            self.nvml.add(f"{index}.{at}", uuid=uuid, instance=instance, compute_instance=0)

    def use_slurm(self, gres_conf="AutoDetect=nvml\n", gres="gpu:4"):
        self.write("etc/hostname", "node1\n")
        self.write("etc/slurm/slurm.conf", f"ClusterName=lab\nNodeName=node1 Gres={gres}\n")
        self.write("etc/slurm/gres.conf", gres_conf)
        self.write("sys/fs/cgroup/cgroup.controllers", "cpu memory\n")
        for directory in ("var/spool/slurmd", "run/jobmeter/slurm", f"sys/fs/cgroup/{SCOPE}"):
            (self.root / directory).mkdir(parents=True, exist_ok=True)

    def unpack(self, recording):
        recordings.unpack(recording, self.root)

    def prolog(self, jobid, gpus=None, **variables):
        own = {"SLURM_JOB_UID": "1000", "SLURM_JOB_RESTART_COUNT": "0", "SLURMD_NODENAME": "node1"}
        own["SLURM_JOB_USER"] = "alice"  # spares a look-up, whose lateness would count as an error
        own["SLURM_JOB_START_TIME"] = str(int(time.time()))
        given = {} if gpus is None else {"SLURM_JOB_GPUS": gpus}
        self._hook("prolog_slurmd", jobid, own | given | variables)

    def epilog(self, jobid):
        self._hook("epilog_slurmd", jobid, {"SLURM_JOB_EXIT_CODE": "0"})

    def _hook(self, context, jobid, variables):
        own = {"SLURM_SCRIPT_CONTEXT": context, "SLURM_JOB_ID": str(jobid)}
        recordings.call_hook(self.root, own | variables)

    def run_tasks(self, jobid, *pids, step="batch", **environment):
        """Give a job a cgroup with these processes."""
        job = self.root / "draft"
        leaf = f"step_{step}/user/task_0"
        write(job / "cgroup.events", "populated 1\nfrozen 0\n")
        write(job / "cpu.stat", "usage_usec 1000000\n")
        write(job / "memory.current", "4096\n")
        write(job / "cgroup.procs", "")
        write(job / leaf / "cgroup.procs", "".join(f"{pid}\n" for pid in pids))
        for pid in pids:
            self.process(pid, f"{SCOPE}/job_{jobid}/{leaf}", SLURM_JOB_NAME="a", **environment)
        job.rename(self.root / f"sys/fs/cgroup/{SCOPE}/job_{jobid}")

    def process(self, pid, cgroup, **environment):
        self.write(f"proc/{pid}/cgroup", f"0::/{cgroup}\n")
        self.write(f"proc/{pid}/status", "Uid:\t1000\t1000\t1000\t1000\n")
        self.write(f"proc/{pid}/environ", "".join(f"{k}={v}\0" for k, v in environment.items()))

    def end_tasks(self, jobid):
        (self.root / f"sys/fs/cgroup/{SCOPE}/job_{jobid}").rename(self.root / f"gone-{jobid}")

    def command(self, name, *flags):
        environment = os.environ | self.nvml.environment
        return jobmeter(name, f"--path.rootfs={self.root}", *flags, env=environment)

    def page(self, *flags):
        done = self.command("metrics", *flags)
        assert done.returncode == 0, done.stderr
        page = Page(done.stdout)
        page.log = done.stderr
        return page

    def jobs(self, *flags):
        return {
            job["jobid"]: job for job in json.loads(self.command("jobs", "--json", *flags).stdout)
        }

    def agent(self, *flags, **options):
        command = [*JOBMETER, f"--path.rootfs={self.root}", *flags]
        return Exporter(command, env=os.environ | self.nvml.environment, **options)

    @property
    def writing(self):
        return f"--gpu.dcgm-mapping.write={self.mapping}"

    @property
    def reading(self):
        return f"--gpu.dcgm-mapping.read={self.mapping}"

    def mapped(self):
        """What dcgm-exporter would find, or None if a file went as it was being read."""
        try:
            return {file.name: file.read_text() for file in self.mapping.glob("[0-9]*")}
        except FileNotFoundError:
            return None


def held(page, jobid):
    """A job's GPUs as DCGM names them, each checked against its UUID."""
    found = [sample.labels for sample in page.find("hpc_job_gpu_info", jobid=jobid)]
    assert all(labels["uuid"] == UUIDS[int(labels["gpu"])] for labels in found), found
    return sorted(".".join(filter(None, (g["gpu"], g.get("gpu_instance")))) for g in found)


def use(page, jobid, **labels):
    """Utilisation, memory and whether it is shared."""
    series = ("gpu_utilization_ratio", "gpu_memory_used_bytes", "gpu_shared")
    return tuple(page.job(jobid, name, **labels) for name in series)


def success(page, collector):
    return page.value("jobmeter_collector_success", collector=collector)
