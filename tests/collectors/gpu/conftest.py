import pytest

from tests.support.gpu_node import GpuNode, build_stand_in


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def bare_node(tmp_path, stand_in):
    """With no driver and no scheduler."""
    return GpuNode(tmp_path, stand_in)


@pytest.fixture
def gpu_node(bare_node):
    bare_node.load_driver()
    return bare_node


@pytest.fixture
def node(gpu_node):
    """Under Slurm with AutoDetect=nvml, so that Slurm's indices are DCGM's."""
    gpu_node.use_slurm()
    return gpu_node
