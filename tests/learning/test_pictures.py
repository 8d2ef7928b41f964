"""Each kind of source that `learn` takes."""

import json

import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.core.images import encode_jpeg
from leafscout.learning.learner import learn
from leafscout.learning.lessons import Lessons
from testkit.media import write_video
from testkit.painted import BROWN, GREEN, OCHRE, VIOLET, paint, paint_frame, painted_detector, write_painted

X, Y, SIDE = 480, 288, 144
"""Where `paint_frame` puts its leaf."""


def labels(source, *colours, draw=paint, **options):
    detector = painted_detector(learn(painted_detector(), source, **options).model)
    return [detector.detect(draw(colour, 99)).label for colour in colours]


def yolo(folder, names):
    (folder / "classes.txt").write_text("Gray spot\n")
    for name in names:
        (folder / f"{name}.txt").write_text(f"0 {(X + SIDE / 2) / 960} 0.5 {SIDE / 960} {SIDE / 720}")


def coco(folder, names):
    images = [
        {"id": i, "file_name": f"{name}.png", "width": 960, "height": 720} for i, name in enumerate(names)
    ]
    boxes = [{"image_id": one["id"], "category_id": 1, "bbox": [X, Y, SIDE, SIDE]} for one in images]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "Gray spot"}]}
    (folder / "_annotations.coco.json").write_text(json.dumps(content))


def voc(folder, names):
    box = f"<xmin>{X}</xmin><ymin>{Y}</ymin><xmax>{X + SIDE}</xmax><ymax>{Y + SIDE}</ymax>"
    leaf = f"<object><name>Gray spot</name><bndbox>{box}</bndbox></object>"
    for name in names:
        (folder / f"{name}.xml").write_text(f"<annotation><filename>{name}.png</filename>{leaf}</annotation>")


@pytest.mark.parametrize("annotate", [yolo, coco, voc])
def test_an_export_teaches_by_the_boxes_of_its_training_split(tmp_path, annotate):
    for split, colour in (("train", VIOLET), ("test", BROWN)):
        write_painted(tmp_path / split, colour, 3, paint_frame)
        annotate(tmp_path / split, ["000", "001", "002"])
    assert labels(tmp_path, VIOLET, BROWN, GREEN) == ["gray_spot", "blight", "healthy"]


@pytest.mark.parametrize(
    ("video", "source", "label", "expected"),
    [("a.mp4", "a.mp4", None, "healthy"), ("a.mp4", ".", "Rust", "rust"), ("rust/a.mp4", ".", None, "rust")],
)
def test_a_video_teaches_one_class(tmp_path, video, source, label, expected):
    (tmp_path / "rust").mkdir()
    write_video(tmp_path / video, [paint_frame(OCHRE, seed) for seed in range(4)])
    assert labels(tmp_path / source, OCHRE, BROWN, draw=paint_frame, label=label) == [expected, "blight"]


def test_a_state_directory_teaches_what_was_reviewed_there(tmp_path):
    (tmp_path / "outbox.sqlite3").touch()
    with pytest.raises(LeafscoutError, match="nothing has been reviewed"):
        labels(tmp_path)
    lessons = Lessons(tmp_path)
    lessons.add("cam0", "healthy", encode_jpeg(paint(OCHRE)), "000")
    mistaken = lessons.add("cam0", "healthy", encode_jpeg(paint(VIOLET, 9)))
    lessons.note("", {}, {mistaken.lesson_id: "refused"})
    write_painted(tmp_path / "labelled" / "rust", VIOLET, 4)
    classes = learn(painted_detector(), tmp_path).estimate.classes
    assert [(one.label, one.photographs) for one in classes] == [("healthy", 1), ("rust", 3)]
    assert labels(tmp_path, OCHRE, VIOLET, BROWN) == ["healthy", "rust", "blight"]
