import pytest


@pytest.fixture
def node(slurm_gpu_node):
    return slurm_gpu_node
