"""vpenso's prometheus-slurm-exporter, as a schema of cluster mode."""

from jobmeter.cluster.schema import ClusterSchema
from jobmeter.compat.vpenso.fair_shares import FAIR_SHARES
from jobmeter.compat.vpenso.series import render

SCHEMA = ClusterSchema(render, queries=[FAIR_SHARES], scheduler="slurm")
