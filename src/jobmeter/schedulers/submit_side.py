"""What the report asks of a scheduler: how its users write requests and job ids."""

import math
from collections.abc import Iterable

from jobmeter.model.request import ResourceRequest


class SubmitSide:
    def directives(self, request: ResourceRequest) -> Iterable[str]:
        """The request as lines of a job script."""
        return ()


def size(count: float, mebibytes: str, gibibytes: str) -> str:
    amount = math.ceil(count / 2**20)
    return f"{amount}{mebibytes}" if amount % 1024 else f"{amount // 1024}{gibibytes}"


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
