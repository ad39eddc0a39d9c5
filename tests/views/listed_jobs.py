"""Jobs to look ids up among, without a Prometheus."""


class ListedJobs:
    place = "here"

    def __init__(self, scheduler, *jobs, displayed=None, cluster=None):
        self._jobs = [{"scheduler": scheduler, **job} for job in jobs]
        self._displayed = displayed or {}
        self.cluster = cluster

    def jobs(self, **labels):
        return [job for job in self._jobs if labels.items() <= job.items()]

    def displayed_as(self, display_id):
        return set(self._displayed.get(display_id, ()))
