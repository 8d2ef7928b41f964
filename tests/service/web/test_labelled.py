import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.service.web.labelled import LabelledPictures


def test_a_picture_lies_under_its_latest_label_only(tmp_path):
    labelled = LabelledPictures(tmp_path, ["late_blight", "healthy"])
    for typed, label, jpeg in [
        ("Late Blight", "late_blight", b"jpeg"),
        ("Spray  residue", "spray_residue", b"jpeg"),
        ("../../up/here", "up_here", None),
        ("Échaudure", "échaudure", None),
    ]:
        labelled.save("f1", typed, jpeg)
        assert sorted(tmp_path.rglob("*")) == [tmp_path / label, tmp_path / label / "f1.jpg"]
        assert (tmp_path / label / "f1.jpg").read_bytes() == b"jpeg"
    labelled.remove("f1")
    assert not list(tmp_path.iterdir())
    with pytest.raises(LeafscoutError, match="no longer kept"):
        labelled.save("f1", "healthy", None)
