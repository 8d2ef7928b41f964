import numpy as np
import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.datasets.sets import read_set
from leafscout.learning.memory import read_memory
from leafscout_export.remembering import remember
from testkit.painted import BLUE, BROWN, GREEN, painted_detector, write_painted


def test_a_small_set_has_its_place_in_the_memory_beside_a_large_one(tmp_path):
    write_painted(tmp_path / "large" / "blight", BROWN, 100)
    write_painted(tmp_path / "large" / "healthy", GREEN, 10)
    write_painted(tmp_path / "soil", BLUE, 10)
    photos = read_set(tmp_path / "large") + read_set(tmp_path / "soil")
    memory = read_memory(remember(painted_detector(), photos, size=24))
    assert np.bincount(memory.argmax(axis=1)).tolist() == [7, 7, 10]


def test_unreadable_photographs_make_no_memory(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(LeafscoutError, match="unreadable"):
        remember(painted_detector(), read_set(tmp_path))
