"""Prints docs/series.md from the tables that define the series."""

from collections.abc import Iterable

from jobmeter.export import agent_series, native
from jobmeter.model.series import Family

_LABELS = {
    "gpu": ["gpu", "uuid", "gpu_instance"],
    "build": ["version", "python"],
    "node": ["node", "cluster"],
    "collector": ["collector"],
    "source": ["source"],
}

_PAGE = """\
# Series

<!-- Written by `make docs` from export/native.py and export/agent_series.py. -->

Every job series has `jobid` and `run`, fixed when the job is first shown. `run` is 1 on a job's
first run, and is left out if the scheduler has not told it by then. Each node of a multi-node job
reports its own share. A series means the same on cgroup v1 and v2, and is absent, never zero, where
the kernel or the scheduler does not tell it. [Cluster mode](cluster.md) and
[other tools' schemas](migration.md) have their own pages.

## Jobs

{jobs}

`hpc_job_info` has `scheduler`, `source` (`cgroup` or `processes`), `user`, `uid`, `account`,
`project`, `queue`, `name`, `array_id` and `array_index`. Join on it for those:

```promql
sum by (user) (
  rate(hpc_job_cpu_usage_seconds_total[5m])
  * on (instance, jobid, run) group_left (user) hpc_job_info
)
```

`sacct`'s MaxRSS is that of the largest task. With `jobacct_gather/cgroup` on v2 it counts page
cache, like `hpc_job_memory_peak_bytes`. On v1, or with `JobAcctGatherParams=no_file_cache`, it is
closer to `hpc_job_memory_resident_peak_bytes`.

## GPUs

`gpu`, `uuid` and, on MIG, `gpu_instance` equal dcgm-exporter's `gpu`, `UUID` and `GPU_I_ID`.

{gpus}

## Slurm steps

With `--steps`, these job series are also served as `hpc_step_`, with a `step` label:
{steps}.

## The agent

{agent}

Each error is also logged, once for each subject.

| `source` | Counts |
|---|---|
| `cgroup` | an unreadable or garbled file; a tree past [the limits](trust.md#limits) |
| `slurm`, `pbs`, `torque`, `gridengine` | a spool or a job's file that is unreadable or hangs |
| `processes` | a process that cannot be read, in [process mode](process-mode.md) |
| `gpu`, `nvml`, `dcgm_mapping` | [a GPU](gpu.md) not resolved; a failed call; a mapping file |
| `unidentified` | a job's cgroup whose id cannot be told |
| `clash` | two live jobs with one id and run |
| `limit` | a job left out, since the node has too many |
| `nss` | a user's name that was not found in time; the uid stands in |
| `hostname` | an unreadable `etc/hostname` under `--path.rootfs` |
| `inotify` | lost notices, or no watch left; rescans take over |
| `descriptors` | too few to keep files open; sampling then costs more |
| `sampler` | a pause of 2 s or more; window maxima have a gap |
| `clock` | a step of the time of day by 2 s or more |
| `internal` | a bug; `--log.level=debug` shows where |
"""


def table(families: Iterable[Family]) -> str:
    lines = ["| Series | Type | Meaning |", "|---|---|---|"]
    for family in families:
        row = family.rows[0]
        labels = [*_LABELS.get(family.label_set, ()), *row.labels, *filter(None, [row.spread])]
        braces = f"{{{','.join(labels)}}}" if labels else ""
        bounds = ", ".join(row.labels["le"] for row in family.rows if "le" in row.labels)
        meaning = f"{family.help} Bounds: {bounds}." if bounds else family.help
        lines.append(f"| `{family.name}{braces}` | {family.type} | {meaning} |")
    return "\n".join(lines)


def page() -> str:
    return _PAGE.format(
        jobs=table(native.JOB_FAMILIES),
        gpus=table(native.GPU_FAMILIES),
        steps=",\n".join(f"`{f.name.removeprefix('hpc_step_')}`" for f in native.STEP_FAMILIES),
        agent=table(agent_series.FAMILIES),
    )


if __name__ == "__main__":
    print(page(), end="")
