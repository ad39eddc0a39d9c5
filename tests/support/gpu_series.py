"""What a page says of the GPUs of a fake node."""

from tests.support.fake_node.gpus import UUIDS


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
