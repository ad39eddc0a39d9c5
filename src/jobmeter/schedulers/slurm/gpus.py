"""A Slurm job's GPUs, from what its Prolog was told."""

import os
from collections.abc import Sequence
from pathlib import Path

from jobmeter.base.files import whole_number
from jobmeter.model import gpu_names
from jobmeter.model.facts import Facts
from jobmeter.model.gpu_names import Claim, Name
from jobmeter.model.gpus import Card
from jobmeter.model.node import Node
from jobmeter.schedulers.slurm import config
from jobmeter.schedulers.slurm.gres import Gres

VARIABLES = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES", "SLURMD_NODENAME")


class SlurmSource:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._stamp: object = None
        self._by_node_name: dict[str, Gres] = {}

    def claims(self, facts: Facts, cards: Sequence[Card]) -> list[Claim]:
        """Raises `OSError` and `ValueError`."""
        details = facts.details
        # The hook's file always gives SLURM_JOB_GPUS, if only as empty.
        variable = next((name for name in VARIABLES[:2] if name in details), None)
        if not variable:
            return []
        claims = []
        # A Prolog is given UUIDs for MIG instances, or with gres.conf's flag env_uuid.
        uuids = [gpu_names.uuid(item) for item in gpu_names.split(details.get(VARIABLES[2], ""))]
        if uuids and all(uuids):
            claims.append(Claim(f"Slurm's {VARIABLES[2]}", tuple(filter(None, uuids))))
        try:
            return claims + self._by_index(variable, facts, cards)
        except (OSError, ValueError):
            if claims:
                return claims
            raise

    def _by_index(self, variable: str, facts: Facts, cards: Sequence[Card]) -> list[Claim]:
        details = facts.details
        items = gpu_names.split(details[variable])
        if items and all(uuids := [gpu_names.uuid(item) for item in items]):
            return [Claim(f"Slurm's {variable}", tuple(filter(None, uuids)))]
        slurm_conf, gres_conf = self._files()
        if not (slurm_conf or gres_conf):
            if items:
                raise ValueError("found no gres.conf to say what Slurm's GPU indices mean")
            return []
        node_name = details.get("SLURMD_NODENAME") or self._node.hostname.partition(".")[0]
        gres = self._gres(slurm_conf, gres_conf, node_name)
        origin = f"Slurm's {variable}, through {gres_conf or 'detection'}"
        if not items:
            # Where Slurm does not hand out GPUs, any job may use them.
            return [Claim(origin, ())] if gres.schedules_gpus else []
        # No variable tells Slurm's release, but the start time came with 23.02.
        devices = gres.devices(cards, is_before_2302=facts.start_time is None)
        found = (_device(item, devices, gres_conf or slurm_conf) for item in items if devices)
        own = tuple(filter(None, found))
        return [Claim(origin, own)] if own else []

    def _files(self) -> tuple[Path | None, Path | None]:
        slurm_conf = config.find(self._node)
        places = [slurm_conf] if slurm_conf else config.places(self._node)
        files = (place.parent / "gres.conf" for place in places)
        return slurm_conf, next(filter(os.path.lexists, files), None)

    def _gres(self, slurm_conf: Path | None, gres_conf: Path | None, node_name: str) -> Gres:
        """Included files have no stamp, so `forget` is called now and then."""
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

    def forget(self) -> None:
        self._stamp = None


def _device(item: str, devices: Sequence[Name | None], file: Path | None) -> Name | None:
    index = whole_number(item)
    if index is None or index >= len(devices):
        raise ValueError(f"Slurm names GPU {item[:40]!r}, but {file} gives {len(devices)} GPUs")
    return devices[index]
