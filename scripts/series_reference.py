"""Prints docs/series.md from the tables that define the series."""

import textwrap
from collections.abc import Iterable

from jobmeter.collectors.protocol import Declaration
from jobmeter.collectors.registry import all_declarations
from jobmeter.export import agent_series, native
from jobmeter.model.series import JSON_ONLY, Family

_PAGE = """\
# Series

<!-- Written by `make docs` from the tables in export/ and the collectors' declarations. -->

Every job series has `jobid` and `run`, fixed when the job is first shown. `run` is 1 on a job's
first run, and is left out if the scheduler has not told it by then. Each node of a multi-node job
reports its own share. A series means the same on cgroup v1 and v2, and is absent, never zero, where
the kernel or the scheduler does not tell it. [Cluster mode](admins/cluster.md) and
the schemas of [pbs_exporter](admins/from-pbs-exporter.md),
[cgroup_exporter](admins/from-cgroup-exporter.md) and
[Jobstats](admins/from-jobstats.md) have their own pages.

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

`hpc_job_memory_needed_peak_bytes` is the highest sum of anonymous and shared memory, mapped and
locked files, swap and huge pages. On cgroup v2 it includes the kernel's memory that cannot be
reclaimed. The kernel does not tell how much of the shared memory is mapped, and it charges a file's
page to the job that read it first. So mapped files count too low beside files in tmpfs, and where
another job has brought them into memory.

Pressure needs cgroup v2 and a kernel with PSI on. Enterprise Linux turns it off unless it is booted
with `psi=1`. Block I/O counts once for each layer of a stacked device such as LVM, so do not sum it
over `device`.

`sacct`'s MaxRSS is that of the largest task. With `jobacct_gather/cgroup` on v2 it counts page
cache, like `hpc_job_memory_peak_bytes`. On v1, or with `JobAcctGatherParams=no_file_cache`, it is
closer to `hpc_job_memory_resident_peak_bytes`.

## Collectors

A collector reads what a job's cgroup does not tell. It is loaded only on a node that has its
source, and `--no-collector.NAME` turns it off.

{collectors}

## Slurm steps

With `--steps`, these job series are also served as `hpc_step_`, with a `step` label:
{steps}.

## The agent

{agent}

`collector` is the name of [a collector](#collectors) or of a scheduler, or one of these parts:
`cgroup` (the search for cgroups), `inotify`, `jobs` (whether the tracker caught up in time),
`state`, `nvml` and `dcgm_mapping`. Collectors and `nvml` also have a duration.

Each error is also logged, once for each subject and cause, and for at most four causes.

| `source` | Counts |
|---|---|
| `cgroup` | an unreadable or garbled file; a tree past [the limits](admins/trust.md#limits) |
| `slurm`, `pbs`, `torque`, `gridengine` | a spool or a job's file that is unreadable or hangs |
| `processes` | a process that cannot be read, in [process mode](admins/process-mode.md) |
| `gpu`, `nvml`, `dcgm_mapping` | [a GPU](admins/gpu.md) not found; a failed call; a mapping file |
| `state` | a failed write to [the state directory](admins/records.md), or damage in it |
| `unidentified` | a job's cgroup whose id cannot be told |
| `clash` | two live jobs with one id and run |
| `limit` | a job left out, since the node has too many |
| `nss` | a user's name that was not found in time; the uid stands in |
| `hostname` | an unreadable `etc/hostname` under `--path.rootfs` |
| `inotify` | lost events, or no watch left; rescans take over |
| `descriptors` | too few to keep files open; sampling then costs more |
| `sampler` | a pause of 2 s or more; window maxima have a gap |
| `clock` | a step of the time of day by 2 s or more |
| `log` | a log line that was dropped, since standard error did not take it in time |
| `internal` | a bug; the log names the place, and `--log.level=debug` adds the trace |
"""


def table(families: Iterable[Family]) -> str:
    lines = ["| Series | Type | Meaning |", "|---|---|---|"]
    for family in families:
        row = family.rows[0]
        labels = [*family.label_set.labels, *row.labels, *filter(None, [row.spread])]
        braces = f"{{{','.join(labels)}}}" if labels else ""
        bounds = ", ".join(row.labels["le"] for row in family.rows if "le" in row.labels)
        meaning = f"{family.help} Bounds: {bounds}." if bounds else family.help
        if family.label_set is JSON_ONLY:
            meaning += " Only in the JSON and the records, not in `/metrics`."
        lines.append(f"| `{family.name}{braces}` | {family.type} | {meaning} |")
    return "\n".join(lines)


def section(collector: type[Declaration]) -> str:
    about = " ".join(f"It reads {collector.summary}. {collector.__doc__ or ''}".split())
    parts = [f"### `{collector.name}`", textwrap.fill(about, 100)]
    return "\n\n".join(parts + [table(collector.families)] * bool(collector.families))


def page() -> str:
    return _PAGE.format(
        jobs=table(native.JOB_FAMILIES),
        collectors="\n\n".join(map(section, all_declarations())),
        steps=",\n".join(f"`{f.name.removeprefix('hpc_step_')}`" for f in native.STEP_FAMILIES),
        agent=table(agent_series.FAMILIES),
    )


if __name__ == "__main__":
    print(page(), end="")
