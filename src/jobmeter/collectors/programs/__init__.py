"""Which programs of a job use most CPU time and memory."""

from functools import partial

from jobmeter.collectors.common.looks import LooksCollector, LooksDeclaration
from jobmeter.collectors.protocol import Collector, Services


class ProgramsDeclaration(LooksDeclaration):
    """It has no series, and gives `programs` to the JSON and the record."""

    name = "programs"
    summary = "the names, CPU time and memory of jobs' processes"
    on_rise = has_only_details = True

    def load(self, services: Services) -> Collector:
        from jobmeter.collectors.programs.tally import ProgramTally

        return LooksCollector(self.surroundings, services, partial(ProgramTally, services))


DECLARATION = ProgramsDeclaration
