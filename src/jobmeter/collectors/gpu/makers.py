"""What differs between the makers of GPUs. A node's GPUs are taken to be of one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from jobmeter.model.gpus import GpuReading
from jobmeter.model.node import Node


class GpuClient(Protocol):
    """Any call can hang."""

    @property
    def why_it_stays(self) -> str | None:
        """Why it keeps GPUs open between two readings."""

    def read(self, wanted: Mapping[int, str | None] | None, held: int) -> GpuReading:
        """Of all GPUs, or of these PCI addresses, by their indices. Jobs hold `held` GPUs."""

    def close(self) -> None: ...


class Maker(NamedTuple):
    source: str  # the `collector` label of its readings
    title: str
    fix: str  # for when it does not answer
    open: Callable[[Node], GpuClient]


def _open_nvml(node: Node) -> GpuClient:
    from jobmeter.collectors.gpu.nvidia.client import NvmlClient  # cffi takes memory

    return NvmlClient(node.health)


def _open_amdgpu(node: Node) -> GpuClient:
    from jobmeter.collectors.gpu.amd.client import AmdClient

    return AmdClient(node)


NVIDIA = Maker(
    "nvml",
    "NVML",
    "check that nvidia-smi works for the agent's user, or give --no-gpu.nvml",
    _open_nvml,
)
AMD = Maker(
    "amdgpu", "amdgpu", "give the agent access to /dev/dri, as the packaged unit does", _open_amdgpu
)
