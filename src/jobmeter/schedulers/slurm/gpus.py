"""A Slurm job's GPUs, from what its Prolog was told."""

import os
from collections.abc import Sequence
from pathlib import Path

from jobmeter.base.files import whole_number
from jobmeter.model import gpu_names
from jobmeter.model.facts import Facts
from jobmeter.model.gpu_names import Claim, Name
from jobmeter.model.gpus import Card
from jobmeter.model.job import JobView
from jobmeter.model.node import Node
from jobmeter.schedulers.gpu_side import GpuSide
from jobmeter.schedulers.slurm import config
from jobmeter.schedulers.slurm.allocation import GpuVariables, allocation_of
from jobmeter.schedulers.slurm.gres import Gres


class SlurmGpuSide(GpuSide):
    fix = "call the packaged slurm-hook from Prolog and Epilog, and list the GPUs in gres.conf"

    def __init__(self, node: Node) -> None:
        self._node = node
        self._stamp: object = None
        self._by_node_name: dict[str, Gres] = {}

    def clues(self, job: JobView) -> object:
        allocation = allocation_of(job.facts)
        return allocation.gpu_variables, allocation.node_name

    def claims(self, job: JobView, cards: Sequence[Card]) -> list[Claim]:
        if not (variables := allocation_of(job.facts).gpu_variables):
            return []
        claims = []
        # A Prolog is given UUIDs for MIG instances, or with gres.conf's flag env_uuid.
        uuids = [gpu_names.uuid(item) for item in gpu_names.split(variables.visible_devices)]
        if uuids and all(uuids):
            claims.append(Claim("Slurm's CUDA_VISIBLE_DEVICES", tuple(filter(None, uuids))))
        try:
            return claims + self._by_index(variables, job.facts, cards)
        except (OSError, ValueError):
            if claims:
                return claims
            raise

    def _by_index(
        self, variables: GpuVariables, facts: Facts, cards: Sequence[Card]
    ) -> list[Claim]:
        items = gpu_names.split(variables.value)
        if items and all(uuids := [gpu_names.uuid(item) for item in items]):
            return [Claim(f"Slurm's {variables.name}", tuple(filter(None, uuids)))]
        slurm_conf, gres_conf = self._files(allocation_of(facts).slurm_conf)
        if not (slurm_conf or gres_conf):
            if items:
                raise ValueError("found no gres.conf to map Slurm's GPU indices to devices")
            return []
        node_name = allocation_of(facts).node_name or self._node.hostname.partition(".")[0]
        gres = self._gres(slurm_conf, gres_conf, node_name)
        origin = f"Slurm's {variables.name}, through {gres_conf or 'detection'}"
        if not items:
            # Where Slurm does not hand out GPUs, any job may use them.
            return [Claim(origin, ())] if gres.schedules_gpus else []
        # No variable tells Slurm's release, but the start time came with 23.02.
        devices = gres.devices(cards, is_before_2302=facts.start_time is None)
        found = (_device(item, devices, gres_conf or slurm_conf) for item in items if devices)
        own = tuple(filter(None, found))
        return [Claim(origin, own)] if own else []

    def _files(self, told: str | None) -> tuple[Path | None, Path | None]:
        slurm_conf = config.find(self._node, told)
        places = [slurm_conf] if slurm_conf else config.places(self._node, told)
        files = (place.parent / "gres.conf" for place in places)
        return slurm_conf, next(filter(os.path.lexists, files), None)

    def _gres(self, slurm_conf: Path | None, gres_conf: Path | None, node_name: str) -> Gres:
        """Included files have no stamp, so they count once the configuration is forgotten."""
        stamp = [(file, os.stat(file).st_mtime_ns) for file in (slurm_conf, gres_conf) if file]
        if stamp != self._stamp:
            self._stamp, self._by_node_name = stamp, {}
        if node_name not in self._by_node_name:
            slurm_lines, gres_lines = (
                list(config.read_lines(self._node, file)) if file else []
                for file in (slurm_conf, gres_conf)
            )
            self._by_node_name[node_name] = Gres(gres_lines, slurm_lines, node_name)
        return self._by_node_name[node_name]

    def forget_configuration(self) -> None:
        self._stamp = None


def _device(item: str, devices: Sequence[Name | None], file: Path | None) -> Name | None:
    index = whole_number(item)
    if index is None or index >= len(devices):
        raise ValueError(f"Slurm names GPU {item[:40]!r}, but {file} gives {len(devices)} GPUs")
    return devices[index]
