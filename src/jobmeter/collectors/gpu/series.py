"""The series of a job's GPUs."""

from jobmeter.model.readings import Reading
from jobmeter.model.series import LabelSet

# Its samples also have `minor`, `model` and `instance_uuid`, for other schemas.
GPU = LabelSet(["gpu", "uuid", "gpu_instance"], json_name="gpu")

SHARED = Reading("gpu_shared")
UTILIZATION = Reading("gpu_utilization", "instant")
MEMORY_USED = Reading("gpu_memory_used", "instant")
MEMORY_TOTAL = Reading("gpu_memory_total")
ENERGY = Reading("gpu_energy")  # no "counter", since it is absent while the GPU is shared

# fmt: off
FAMILIES = (
    GPU.series("hpc_job_gpu_info", 1,
               "1 for each GPU or MIG instance that the job holds."),
    GPU.series("hpc_job_gpu_shared", SHARED,
               "1 while another job holds the same GPU or instance."),
    GPU.series("hpc_job_gpu_utilization_ratio", UTILIZATION,
               "The share of time in which the job had a kernel running on the GPU.", 4),
    GPU.series("hpc_job_gpu_memory_used_bytes", MEMORY_USED,
               "The job's memory on the GPU."),
    GPU.series("hpc_job_gpu_energy_joules_total", ENERGY,
               "Energy that the GPU has used while the job held it.", 3),
)
# fmt: on
