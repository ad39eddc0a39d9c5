import pytest

from tests.support.sample_jobs import sample_node


@pytest.fixture
def v1(tmp_path):
    return sample_node(tmp_path / "v1", "v1")


@pytest.fixture
def v2(tmp_path):
    return sample_node(tmp_path / "v2", "v2")


@pytest.fixture(params=["v1", "v2"])
def node(request):
    return request.getfixturevalue(request.param)
