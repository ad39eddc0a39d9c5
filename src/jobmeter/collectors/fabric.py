"""The node's traffic on InfiniBand, for a job that is alone there."""

from collections.abc import Hashable, Iterator
from pathlib import Path

from jobmeter.base.files import read_text, whole_number
from jobmeter.collectors.common.alone import AloneCollector, AloneDeclaration, NodeCounters
from jobmeter.collectors.protocol import Collector, Services
from jobmeter.model.readings import Reading
from jobmeter.model.series import JSON_ONLY, LabelSet

_DEVICES = "/sys/class/infiniband"
_WORD = 4  # bytes
_FULL = 2**32 - 1  # where a device without extended counters stops

DEVICE = LabelSet(["device"])
RECEIVED = Reading("fabric_received", "counter")
SENT = Reading("fabric_sent", "counter")
ALONE_TIME = Reading("fabric_alone_time", "counter")


class FabricDeclaration(AloneDeclaration):
    """The adapter counts these for the whole node, so they rise only while the job is the only one
    there. Traffic with storage is included.
    """

    name = "fabric"
    summary = "the node's traffic on InfiniBand, while a job is alone there"
    # fmt: off
    families = (
        DEVICE.series("hpc_job_fabric_received_bytes_total", RECEIVED,
                      "Bytes that the adapter received while the job was alone on the node."),
        DEVICE.series("hpc_job_fabric_sent_bytes_total", SENT,
                      "Bytes that the adapter sent while the job was alone on the node."),
        JSON_ONLY.series("hpc_job_fabric_alone_seconds_total", ALONE_TIME,
                         "Time for which InfiniBand traffic was counted for the job.", 3),
    )
    # fmt: on
    interval = 8  # each read is a query to the adapter's firmware
    signs = (_DEVICES,)

    def load(self, services: Services) -> Collector:
        return FabricCollector(self.surroundings.node.path(_DEVICES), services)


class FabricCollector(AloneCollector):
    name = FabricDeclaration.name
    label_set = DEVICE
    alone_time = ALONE_TIME

    def __init__(self, devices: Path, services: Services) -> None:
        super().__init__(services)
        self._devices = devices

    def read(self) -> Iterator[tuple[Hashable, NodeCounters]]:
        for port in self._devices.glob("*/ports/*/counters"):
            if values := self.attempt(_read_port, port):
                yield port, NodeCounters({"device": port.parents[2].name}, values)


def _read_port(counters: Path) -> dict[Reading, int]:
    names = {RECEIVED: "port_rcv_data", SENT: "port_xmit_data"}
    words = {r: whole_number(read_text(counters / name).strip()) for r, name in names.items()}
    return {r: _WORD * count for r, count in words.items() if count is not None and count != _FULL}


DECLARATION = FabricDeclaration
