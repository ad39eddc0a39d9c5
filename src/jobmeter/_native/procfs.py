from jobmeter._native.sampler import (
    Process,
    list_processes,
    read_credentials,
    read_lineages,
    read_processes,
    sum_processes,
)

__all__ = [
    "Process",
    "list_processes",
    "read_credentials",
    "read_lineages",
    "read_processes",
    "sum_processes",
]
