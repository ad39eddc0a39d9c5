"""Jobs as the objects that docs/api.md describes, with the very figures of the native series."""

from collections.abc import Sequence
from typing import Any

from jobmeter._native.sampler import Meter, Sampler
from jobmeter.export import labels, native
from jobmeter.jobs.job import Job
from jobmeter.model.series import Family, Labels


class JsonJobs:
    def __init__(self, sampler: Sampler, families: Sequence[Family]) -> None:
        """`families` are those of the sampler's plan, in its order."""
        self._sampler = sampler
        self._rows = [(family, row) for family in families for row in family.rows]

    def describe(self, job: Job, now: float | None) -> dict[str, Any]:
        """With the time of day as `now`, the job's history is included."""
        described = _strings(native.info_labels(job)) | self._figures(job.meter, "job", "hpc_job_")
        for gpu in job.gpus:
            meter = Meter(self._sampler)
            meter.push(native.gpu_values(gpu, job.live))
            figures = self._figures(meter, "gpu", "hpc_job_gpu_")
            del figures["info"]
            described.setdefault("gpus", []).append(_strings(native.gpu_labels(gpu)) | figures)
        if now is not None:
            step, age, cores, memory = job.meter.history()
            described["history"] = {
                "step_seconds": step,
                "end_time_seconds": round(now - age, 3),
                "cpu_cores": cores,
                "memory_bytes": memory,
            }
        return described

    def _figures(self, meter: Meter, label_set: str, prefix: str) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        for (family, row), value in zip(self._rows, meter.figures(), strict=True):
            if family.label_set != label_set or value is None:
                continue
            name = family.name.removeprefix(prefix) + row.suffix
            if isinstance(value, dict):
                devices = [{"device": d, "value": v} for d, v in value.items() if v is not None]
                figures.update({name: devices} if devices else {})
            elif row.labels:
                figures.setdefault(name, []).append({**row.labels, "value": value})
            else:
                figures[name] = value
        return figures


def _strings(given: Labels) -> dict[str, Any]:
    return {name: labels.clean(value) for name, value in given.items() if value is not None}
