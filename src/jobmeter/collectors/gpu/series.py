"""The series of a job's GPUs."""

from jobmeter.model.gpus import THROTTLE_REASONS
from jobmeter.model.readings import Reading
from jobmeter.model.series import Family, LabelSet, Row

# Its samples also have `minor`, `model` and `instance_uuid`, for other schemas.
GPU = LabelSet(["gpu", "uuid", "gpu_instance"], json_name="gpu")

SHARED = Reading("gpu_shared")
UTILIZATION = Reading("gpu_utilization", "instant")
MEMORY_USED = Reading("gpu_memory_used", "instant")
MEMORY_TOTAL = Reading("gpu_memory_total")
ENERGY = Reading("gpu_energy", "total")  # no "counter", since it is absent while the GPU is shared
BUSY = Reading("gpu_busy", "counter")
MEASURED = Reading("gpu_measured", "counter")
MEMORY_PEAK = Reading("gpu_memory_peak", "peak")
SM_ACTIVE = Reading("gpu_sm_active", "counter")
TENSOR_ACTIVE = Reading("gpu_tensor_active", "counter")
ACTIVITY_MEASURED = Reading("gpu_activity_measured", "counter")
THROTTLED = {reason: Reading(f"gpu_throttled_{reason}", "counter") for reason in THROTTLE_REASONS}
UNCORRECTED_ERRORS = Reading("gpu_uncorrected_errors", "counter")

# fmt: off
FAMILIES = (
    GPU.series("hpc_job_gpu_info", 1,
               "1 for each GPU, MIG instance or partition that the job holds."),
    GPU.series("hpc_job_gpu_shared", SHARED,
               "1 while another job holds the same GPU or instance."),
    GPU.series("hpc_job_gpu_utilization_ratio", UTILIZATION,
               "The share of time in which the job had a kernel running on the GPU.", 4),
    GPU.series("hpc_job_gpu_busy_seconds_total", BUSY,
               "Time in which the job had a kernel running on the GPU.", 3),
    GPU.series("hpc_job_gpu_measured_seconds_total", MEASURED,
               "Time for which the job's use of the GPU was measured, not counting time in which "
               "the job was suspended.", 3),
    GPU.series("hpc_job_gpu_memory_used_bytes", MEMORY_USED,
               "GPU memory that the job is using."),
    GPU.series("hpc_job_gpu_memory_peak_bytes", MEMORY_PEAK,
               "The most GPU memory that the job was using in any sample."),
    GPU.series("hpc_job_gpu_energy_joules_total", ENERGY,
               "Energy that the GPU has used while the job held it.", 3),
    GPU.series("hpc_job_gpu_sm_active_seconds_total", SM_ACTIVE,
               "Time in which the GPU's multiprocessors (SMs) were active, averaged over all of "
               "them.", 3),
    GPU.series("hpc_job_gpu_tensor_active_seconds_total", TENSOR_ACTIVE,
               "Time in which the GPU's tensor cores were active, averaged over all of them.", 3),
    GPU.series("hpc_job_gpu_activity_measured_seconds_total", ACTIVITY_MEASURED,
               "Time for which the activity of the GPU's SMs and tensor cores was measured.", 3),
    Family("hpc_job_gpu_throttled_seconds_total", "counter",
           "Time in which the GPU was throttled while the job held it.", GPU,
           [Row(reading, 3, {"reason": reason}) for reason, reading in THROTTLED.items()]),
    GPU.series("hpc_job_gpu_uncorrected_errors_total", UNCORRECTED_ERRORS,
               "Uncorrectable errors in the GPU's memory while the job held the GPU."),
)
# fmt: on
