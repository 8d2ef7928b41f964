"""What dismissals teach a running detector. The toy takes ochre and violet for blight, but is not sure."""

import io
import zipfile
from dataclasses import replace

import pytest

from leafscout.cli import main
from leafscout.core.errors import LeafscoutError
from leafscout.core.images import encode_jpeg
from leafscout.learning import teacher as module
from leafscout.learning.lessons import Lessons
from leafscout.learning.teacher import Teacher
from leafscout.service.web.labelled import LabelledPictures
from testkit.painted import BROWN, OCHRE, VIOLET, paint, paint_frame, painted_detector, painted_model
from testkit.service import Running, Uploads


def verdicts(detector, *colours):
    return [detector.detect(paint_frame(colour, 99)).verdict for colour in colours]


def taught(folder, *lessons, model=None):
    detector, kept = painted_detector(model), Lessons(folder)
    for seed, (label, colour) in enumerate(lessons):
        kept.add("row/3", label, encode_jpeg(paint(colour, seed)))
    Teacher(detector, kept).catch_up()
    return detector, [one.effect for one in reversed(kept.all())]


def test_a_lesson_covers_its_look_alikes_and_nothing_else(tmp_path):
    detector, effects = taught(tmp_path, ("healthy", OCHRE))
    assert verdicts(detector, OCHRE, VIOLET, BROWN) == ["healthy", "diseased", "diseased"]
    assert (effects, detector.model.digest) == (["learned"], painted_model().digest)


def test_dismissing_real_lesions_silences_nothing(tmp_path):
    detector, effects = taught(tmp_path, *[("healthy", BROWN)] * 8)
    assert (verdicts(detector, BROWN), set(effects)) == (["diseased"], {"refused"})


def test_a_confirmed_disease_outweighs_a_dismissal(tmp_path):
    detector, effects = taught(tmp_path, ("healthy", OCHRE), ("rust", OCHRE))
    assert (verdicts(detector, OCHRE), effects) == (["diseased"], ["refused", "guards"])


def test_another_model_learns_from_the_same_pictures_and_the_same_one_need_not_look_again(
    tmp_path, monkeypatch
):
    taught(tmp_path, ("healthy", OCHRE))
    looks, views_of = [], module.views_of
    monkeypatch.setattr(module, "views_of", lambda *given: looks.append(1) or views_of(*given))
    assert (verdicts(taught(tmp_path)[0], OCHRE), looks) == (["healthy"], [])
    other = painted_model(("rot", "healthy"))
    assert (verdicts(taught(tmp_path, model=other)[0], OCHRE), looks) == (["healthy"], [1])


def test_a_model_that_cannot_learn_goes_on_as_it_is(tmp_path, caplog):
    model = painted_model()
    model = replace(model, parts={name: part for name, part in model.parts.items() if name != "memory.npz"})
    detector, effects = taught(tmp_path, ("healthy", OCHRE), model=model)
    assert (verdicts(detector, OCHRE), effects) == (["diseased"], ["pending"])
    assert "has no memory" in caplog.text


def test_lessons_are_listed_exported_and_forgotten_from_the_terminal(tmp_path, capsys):
    def lessons(*words):
        return main(["lessons", "--state-dir", str(tmp_path), *map(str, words)])

    taught(tmp_path, ("healthy", OCHRE), ("../rust", VIOLET))
    assert (lessons("--export", tmp_path / "out"), lessons("--export", tmp_path / "out")) == (0, 1)
    written = sorted(str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*.jpg"))
    assert written == ["___rust/00002-row_3.jpg", "healthy/00001-row_3.jpg"]
    assert sorted(zipfile.ZipFile(io.BytesIO(Lessons(tmp_path).export())).namelist()) == written
    assert (lessons("--forget", 2, 10**30), lessons("--forget", 1), lessons()) == (1, 0, 0)
    assert capsys.readouterr().out.splitlines()[-1].split()[::3] == ["2", "../rust"]
    assert verdicts(taught(tmp_path)[0], OCHRE) == ["diseased"]


def test_the_running_service_learns_from_a_dismissal_and_from_cleared_patches_and_can_forget(tmp_path):
    uploads, detector = Uploads(tmp_path), painted_detector()
    with Running(tmp_path, uploads.uri, detector, findings={"confirm_frames": 1}) as service:
        station = service.station
        (new,) = service.show(uploads, paint_frame(OCHRE))
        service.decide(new, "false_alarm")
        service.wait_for(lambda: station.stats().lessons == 1)
        assert verdicts(detector, OCHRE) == ["healthy"]
        station.forget(station.lessons.all()[0].lesson_id)
        service.wait_for(lambda: station.stats().lessons == 0)
        assert (verdicts(detector, OCHRE), station.finding(new["finding_id"]).state) == (
            ["diseased"],
            "update",
        )

        for colour in (VIOLET, OCHRE, BROWN, VIOLET):
            service.show(uploads, paint_frame(colour))
        suspects = station.suspects("cam0")
        assert [one.disease for one in suspects] == sorted((one.disease for one in suspects), reverse=True)
        assert len(station.clear([one.suspect_id for one in suspects])) == 3
        service.wait_for(lambda: station.stats().lessons == 2)
        assert verdicts(detector, VIOLET, OCHRE, BROWN) == ["healthy", "healthy", "diseased"]
        with pytest.raises(LeafscoutError, match="no longer kept"):
            station.clear([suspects[0].suspect_id])


def test_a_forgotten_lesson_is_not_learned_from_its_labelled_picture(tmp_path):
    for finding_id in ("wrong", "right"):
        Lessons(tmp_path).add("cam0", "healthy", jpeg := encode_jpeg(paint(OCHRE)), finding_id)
        LabelledPictures(tmp_path / "labelled", ()).save(finding_id, "healthy", jpeg)
    assert main(["lessons", "--state-dir", str(tmp_path), "--forget", "1"]) == 0
    assert [path.stem for path in (tmp_path / "labelled").rglob("*.jpg")] == ["right"]
