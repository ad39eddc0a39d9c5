"""What the GPU collector asks of a scheduler."""

from typing import Protocol


class GpuSide(Protocol):
    def forget(self) -> None: ...
