"""The pages that slurmctld serves from 25.11, with its names, labels, units and quirks."""

import argparse
from functools import partial

from jobmeter.base.flags import Flag
from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.schema import ClusterSchema, ExtraPage
from jobmeter.cluster.snapshot import Query
from jobmeter.compat.slurm_snapshot import SlurmSnapshot
from jobmeter.compat.slurmctld.jobs import jobs_page, partition_jobs, users_page
from jobmeter.compat.slurmctld.layouts import LayoutQuery, LayoutReader
from jobmeter.compat.slurmctld.nodes import nodes_page, partition_nodes
from jobmeter.compat.slurmctld.scheduler import scheduler_page

USERS_FLAG = Flag(
    "--slurm.jobs-users-accts",
    "serve /metrics/jobs-users-accts, with 29 series for each user and account",
    default=False,
)


def schema(flags: argparse.Namespace) -> ClusterSchema:
    layouts = Query("node_layouts", LayoutReader().read)
    missing_flag = "" if USERS_FLAG.value(flags) else USERS_FLAG.name
    pages = [
        ExtraPage("/metrics/jobs", jobs_page, ["jobs"]),
        ExtraPage("/metrics/nodes", partial(nodes_page, layouts), ["nodes"]),
        ExtraPage("/metrics/partitions", partial(_partitions_page, layouts), ["jobs", "nodes"]),
        ExtraPage("/metrics/scheduler", scheduler_page, ["health"]),
        ExtraPage("/metrics/jobs-users-accts", users_page, ["jobs"], missing_flag),
    ]
    return ClusterSchema(pages=pages, queries=[layouts], scheduler="slurm")


def _partitions_page(layouts: LayoutQuery, page: PageWriter, snapshot: SlurmSnapshot) -> None:
    partition_jobs(page, snapshot)
    partition_nodes(layouts, page, snapshot)
