"""Which of a job's requests is its memory request, on the node and in cluster mode alike."""

from collections.abc import Callable

# Resident memory comes before address space, and of each an enforced limit before a mere request.
RESOURCES = ("m_mem_free", "h_rss", "mem_free", "h_vmem", "virtual_free")
_MOST_BYTES = 1 << 62


def requested(total: Callable[[str], float | None]) -> int | None:
    """Bytes of the first resource that is asked for. Zero and INFINITY ask for nothing.

    `total` gives what the job asks of one resource, over all the slots in question.
    """
    amounts = filter(None, map(total, RESOURCES))
    return next((round(amount) for amount in amounts if 0 < amount < _MOST_BYTES), None)
