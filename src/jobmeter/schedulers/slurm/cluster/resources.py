"""Slurm's spellings of memory and GPUs. Each parser raises `ValueError`."""

import re
from functools import lru_cache

from jobmeter.schedulers.records import count_of

MEGABYTE = 1 << 20
_SHIFTS = {"K": 10, "": 20, "M": 20, "G": 30, "T": 40, "P": 50}


@lru_cache(4096)
def parse_tres(text: str) -> tuple[int, int | None]:
    """Bytes of memory, and GPUs if they are listed, from `cpu=2,mem=4G,gres/gpu=1`."""
    amounts = dict(item.split("=", 1) for item in text.split(",") if "=" in item)
    memory = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?)([KMGTP]?)", amounts.get("mem", "0"))
    if not memory:
        raise ValueError(f"{amounts['mem'][:40]!r} is not an amount of memory")
    memory_bytes = int(float(memory[1]) * (1 << _SHIFTS[memory[2]]))
    # The total, where there is one, already holds those that are listed by type.
    if "gres/gpu" in amounts:
        return memory_bytes, count_of(amounts["gres/gpu"])
    typed = [count_of(count) for name, count in amounts.items() if name.startswith("gres/gpu:")]
    return memory_bytes, sum(typed) if typed else None


@lru_cache(4096)
def count_gpus(text: str) -> int:
    """From `gpu:a100:4(IDX:0,2-4),shard:8`, `gres:gpu:2`, `gres/gpu=2` or a bare `gpu`."""
    total = 0
    for item in re.sub(r"\([^)]*\)", "", text).split(","):
        name, *rest = re.split("[:=]", re.sub("^gres[:/]", "", item))
        if name == "gpu":
            total += count_of(rest[-1]) if rest and rest[-1].isdecimal() else 1
    return total
