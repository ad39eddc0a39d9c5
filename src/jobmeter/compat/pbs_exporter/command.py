"""The command `pbs_exporter`: the agent, in that program's place."""

import argparse
import os

from jobmeter.base.errors import UserError
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.compat.pbs_exporter.flags import CGROUPS, JOBS
from jobmeter.compat.protocol import StandIn
from jobmeter.model.node import CGROUP_ROOT, Node
from jobmeter.schedulers.pbs import home
from jobmeter.schedulers.pbs.flags import HOME
from jobmeter.web.messages import Request, Response


class PbsExporterCommand(StandIn):
    name = "pbs_exporter"
    offered_schemas = (name,)

    def prepare(self, flags: argparse.Namespace) -> None:
        # A directory is required only by the collector that reads it.
        for collector, directory in ((CGROUPS, CGROUP_ROOT), (JOBS, HOME)):
            if not (collector.value(flags) or os.path.isdir(directory.value(flags) or "")):
                directory.set(flags, None)

    def hierarchies(self, node: Node, found: list[Hierarchy]) -> list[Hierarchy]:
        reads_cgroups = CGROUPS.value(node.flags)
        if reads_cgroups and not found:
            raise UserError(f"{node.cgroups} is missing; set --cgroup.root or --no-cgroup.enabled")
        if JOBS.value(node.flags) and not os.path.isdir(
            pbs := home.mom_home(node, home.read_settings(node))
        ):
            raise UserError(f"{pbs} is missing; set --job.pbs_home or --no-job.enabled")
        return found if reads_cgroups or set(node.flags.metrics_schema) != {self.name} else []

    def answer_other_path(self, request: Request) -> Response:
        return Response(b"see /metrics\n", status=302, headers={"Location": "/metrics"})
