"""The series of network file systems, and where Lustre keeps its counters."""

from jobmeter.model.readings import Reading
from jobmeter.model.series import JSON_ONLY, LabelSet

LUSTRE_PLACES = ("/sys/kernel/debug/lustre/llite", "/proc/fs/lustre/llite")

MOUNT = LabelSet(["fstype", "mount"])

READ = Reading("fs_read", "counter")
WRITTEN = Reading("fs_written", "counter")
METADATA = Reading("fs_metadata", "counter")
ALONE_TIME = Reading("fs_alone_time", "counter")

# fmt: off
FAMILIES = (
    MOUNT.series("hpc_job_fs_read_bytes_total", READ,
                 "Bytes that programs on the node read from this mount while the job was alone on "
                 "the node."),
    MOUNT.series("hpc_job_fs_written_bytes_total", WRITTEN,
                 "Bytes that programs on the node wrote to this mount while the job was alone on "
                 "the node."),
    MOUNT.series("hpc_job_fs_metadata_operations_total", METADATA,
                 "Metadata operations on this mount, such as opens, lookups and listings, while "
                 "the job was alone on the node."),
    JSON_ONLY.series("hpc_job_fs_alone_seconds_total", ALONE_TIME,
                     "Time for which file system traffic was counted for the job.", 3),
)
# fmt: on
