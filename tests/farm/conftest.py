import pytest

from testkit.farm import BenchFarm


@pytest.fixture
def farm(tmp_path):
    return BenchFarm(tmp_path)
