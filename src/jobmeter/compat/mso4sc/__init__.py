"""MSO4SC/slurm_exporter, as a schema of cluster mode."""

from jobmeter.cluster.schema import ClusterSchema
from jobmeter.compat.mso4sc.series import render

SCHEMA = ClusterSchema(render, scheduler="slurm")
