"""The pages that slurmctld serves from 25.11, with its names, labels, units and quirks."""

from jobmeter.cluster.page_writer import PageWriter
from jobmeter.cluster.poll import Snapshot
from jobmeter.compat.slurmctld.jobs import jobs_page, partition_jobs, users_page
from jobmeter.compat.slurmctld.nodes import nodes_page, partition_nodes
from jobmeter.compat.slurmctld.scheduler import scheduler_page

__all__ = ["PAGES", "USERS_PATH", "users_page"]


def partitions_page(page: PageWriter, snapshot: Snapshot) -> None:
    partition_jobs(page, snapshot)
    partition_nodes(page, snapshot)


PAGES = {
    "/metrics/jobs": jobs_page,
    "/metrics/nodes": nodes_page,
    "/metrics/partitions": partitions_page,
    "/metrics/scheduler": scheduler_page,
}
USERS_PATH = "/metrics/jobs-users-accts"
