"""Where a job's threads run and wait, and where their memory lies."""

from functools import partial

from jobmeter.collectors.common.looks import LooksCollector, LooksDeclaration
from jobmeter.collectors.placement.readings import RUNQUEUE_WAIT
from jobmeter.collectors.protocol import Collector, Services
from jobmeter.model.series import JOB


class PlacementDeclaration(LooksDeclaration):
    """It also gives `placement` to the JSON and the record."""

    name = "placement"
    summary = "how long jobs' threads wait for a core, and where they and their memory are"
    families = (
        JOB.series(
            "hpc_job_runqueue_wait_seconds_total",
            RUNQUEUE_WAIT,
            "Time that the job's threads waited in a run queue for a core. Threads that were never"
            " sampled are not included.",
            9,
        ),
    )

    def load(self, services: Services) -> Collector:
        from jobmeter.collectors.placement.numa import NumaNodes
        from jobmeter.collectors.placement.watch import PlacementWatch

        numa = NumaNodes(self.surroundings.node, self.surroundings.hierarchies)
        return LooksCollector(self.surroundings, services, partial(PlacementWatch, services, numa))


DECLARATION = PlacementDeclaration
