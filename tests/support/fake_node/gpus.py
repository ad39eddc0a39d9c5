"""The driver's files for four GPUs whose minors, in PCI order, are 2, 3, 0, 1."""

import shutil

from tests.support import recordings
from tests.support.fake_node.files import write

MINORS = [2, 3, 0, 1]
BUSES = [0x07, 0x0F, 0x4E, 0xB7]
UUIDS = [gpu["uuid"] for gpu in recordings.truth("pbs-20.0.1-v1")["gpus"]]
MODEL = "NVIDIA A100-SXM4-40GB"
BY_MINOR = "Name=gpu File=/dev/nvidia[0-3]\n"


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


class Gpus:
    def __init__(self, node):
        self._node = node
        self._driver = node.rootfs / "proc/driver/nvidia"
        self.mapping = node.rootfs / "dcgm"  # dcgm-exporter's mapping directory

    def load_driver(self, uuids=UUIDS):
        draft = self._driver / "draft"
        for minor, uuid, bus in zip(MINORS, uuids, BUSES, strict=True):
            write(draft / f"0000:{bus:02x}:00.0/information", information(minor, uuid, bus))
        shutil.rmtree(draft.with_name("gpus"), ignore_errors=True)
        draft.rename(draft.with_name("gpus"))

    def partition(self, index, instances):
        """Make, or make again, the MIG instances of a GPU."""
        node = self._node
        lines = ["config 1\nmonitor 2\n"]
        lines += [f"gpu{m}/gi{i}/access {cap(m, i)}\n" for m in MINORS for i in range(15)]
        lines += [f"gpu{m}/gi{i}/ci0/access {cap(m, i, 0)}\n" for m in MINORS for i in range(15)]
        node.write("proc/driver/nvidia-caps/mig-minors", "".join(lines), atomic=True)
        mig = self._driver / f"capabilities/gpu{MINORS[index]}/mig"
        shutil.rmtree(mig, ignore_errors=True)
        node.nvml.set(index, mig=1, percent=None, busy=None)
        for at, instance in enumerate(instances):
            write(mig / f"gi{instance}/ci0/access", "")
            uuid = mig_uuid(index, instance)
            node.nvml.add(f"{index}.{at}", uuid=uuid, instance=instance, compute_instance=0)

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
