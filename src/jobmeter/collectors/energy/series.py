"""The series of energy. Readings are in millijoules, milliwatts and milliseconds."""

from jobmeter.model.energy import METERS
from jobmeter.model.readings import Reading
from jobmeter.model.series import JOB, JSON_ONLY, Family, LabelSet, Row

METER = LabelSet(["meter"], of_node=True)

OF_JOB = {meter: Reading(f"energy_{meter}", "counter") for meter in METERS}
METERED_TIME = Reading("energy_metered_time", "counter")
ALONE_TIME = Reading("energy_alone_time", "counter")
CPU_MARK = Reading("energy_cpu_mark")  # the job's CPU time when it last paid

OF_NODE = Reading("node_energy", "counter")
UNATTRIBUTED = Reading("node_unattributed_energy", "counter")
IDLE_POWER = Reading("node_idle_power")

# fmt: off
FAMILIES = (
    Family("hpc_job_energy_joules_total", "counter",
           "The job's part of the energy that the node's meter has counted.", JOB,
           [Row(reading, 3, {"meter": meter}) for meter, reading in OF_JOB.items()]),
    JSON_ONLY.series("hpc_job_energy_metered_seconds_total", METERED_TIME,
                     "Time for which the job's energy was metered.", 3),
    JSON_ONLY.series("hpc_job_energy_alone_seconds_total", ALONE_TIME,
                     "Metered time in which the job had the whole node, so that no energy was "
                     "divided.", 3),
    METER.series("jobmeter_node_energy_joules_total", OF_NODE,
                 "Energy that the node's meter has counted.", 3),
    METER.series("jobmeter_node_unattributed_energy_joules_total", UNATTRIBUTED,
                 "Energy on the node's meter that was not attributed to any job.", 3),
    METER.series("jobmeter_node_idle_power_watts", IDLE_POWER,
                 "Estimate of the power that the meter shows when the node is idle.", 3),
)
# fmt: on
