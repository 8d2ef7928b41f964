"""Every format, in the layouts that the usual tools write."""

import json

import PIL.Image
import pytest

from leafscout.core.errors import LeafscoutError
from testkit.needs import need_module
from testkit.sets import blotch

need_module("yaml")
from leafscout.datasets.photos import Leaf  # noqa: E402
from leafscout.datasets.sets import read_set  # noqa: E402

BOX = pytest.approx((0.25, 0.1, 0.75, 0.5))
YOLO_LINE = "1 0.5 0.3 0.5 0.4\n"
NAMES = "names: ['Tomato leaf', 'Tomato leaf late blight']\n"


def make(root, files):
    """Write pictures of 200 x 100 pixels for `None`, and text for the rest."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            blotch(root / name, size_wh=(200, 100))
        else:
            (root / name).write_text(text, encoding="utf-8", newline="")
    return root


def facts(root):
    return {p.path.relative_to(root).as_posix(): (p.label, p.split) for p in read_set(root)}


def voc(name="Tomato leaf late blight", size=(200, 100), filename="other.jpg", box=(50, 10, 150, 50)):
    edges = "".join(f"<{e}>{v}</{e}>" for e, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return (
        f"<annotation><filename>{filename}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name><bndbox>{edges}</bndbox></object></annotation>"
    )


def coco(*file_names, **shape):
    images = [{"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(file_names)]
    shape = shape or {"bbox": [50, 10, 100, 40]}
    objects = [{"image_id": image["id"], "category_id": 7, **shape} for image in images]
    categories = [{"id": 0, "name": "-"}, {"id": 7, "name": "Late Blight"}]
    return json.dumps({"images": images, "annotations": objects, "categories": categories})


@pytest.mark.parametrize(
    "expected",
    [
        {"Tomato___Late_blight/a.JPG": ("late_blight", None), "Spray Residue/b.png": ("spray_residue", None)},
        {"Train/rust/a.jpg": ("rust", "train"), "valid/rust/a.jpg": ("rust", "val")},
        {"rust/testing/a.jpg": ("rust", "test"), "scab/validation/a.jpg": ("scab", "val")},
        {"export/train/rust/a.jpg": ("rust", "train"), "export/test/scab/a.jpg": ("scab", "test")},
        {"rust/monday/a.jpg": ("rust", None), "rust/b.jpg": ("rust", None), "scab/c/d.jpg": ("scab", None)},
        {"healthy/monday/a.jpg": ("healthy", None), "healthy/tuesday/a.jpg": ("healthy", None)},
        {"color/healthy/a.jpg": ("healthy", None), "grayscale/rust/a.jpg": ("rust", None)},
        {"a.jpg": (None, None), "train/images/b.jpg": (None, "train")},
    ],
)
def test_class_folders(tmp_path, expected):
    strays = {
        "rust/Thumbs.db": "x",
        "rust/._a.jpg": "x",
        "notes.txt": "x",
        "a.txt": "a caption",
        "x.json": "{",
    }
    assert facts(make(tmp_path, dict.fromkeys(expected) | strays)) == expected


LAYOUTS = {
    "ultralytics": {
        "images/val/a.jpg": None,
        "labels/val/a.txt": YOLO_LINE,
        "leaves.yaml": "names:\n  0: healthy\n  1: late_blight\n",
    },
    "roboflow": {
        "valid/images/a.jpg": None,
        "valid/labels/a.txt": "\ufeff" + YOLO_LINE.replace("\n", "\r\n\r\n"),
        "data.yaml": "\ufeffval: ../valid/images\n" + NAMES,
    },
    "polygon": {
        "val/images/a.jpg": None,
        "val/labels/a.txt": "1 0.25 0.1 0.75 0.2 0.5 0.5",
        "data.yaml": NAMES,
    },
    "split named in the yaml": {
        "june/images/a.b.jpg": None,
        "june/labels/a.b.txt": YOLO_LINE,
        "data.yaml": "val: june/images\n" + NAMES,
    },
    "labelimg": {"val/a.jpg": None, "val/a.txt": YOLO_LINE, "val/classes.txt": "healthy\nLate blight\n"},
    "darknet": {
        "obj/a.jpg": None,
        "obj/a.txt": YOLO_LINE,
        "obj.names": "x\nlate blight",
        "valid.txt": "d/a.jpg",
    },
    "coco": {"val2017/a.jpg": None, "annotations/instances_val2017.json": coco("a.jpg")},
    "coco, flat": {"images/a.jpg": None, "valid.json": "\ufeff" + coco("C:\\leaves\\A.JPG")},
    "coco, polygon": {
        "valid/a.jpg": None,
        "valid/_annotations.coco.json": coco("a.jpg", segmentation=[[50, 10, 150, 20, 100, 50]]),
    },
    "voc": {"JPEGImages/a.jpg": None, "Annotations/a.xml": voc(), "ImageSets/Main/val.txt": "a\n"},
    "plantdoc, no size": {"VAL/a.jpg": None, "VAL/a.xml": voc(size=(0, 0))},
    "voc, renamed": {"val/a.jpg": None, "val/1.xml": voc(filename="a.jpg")},
    "voc, shrunk since": {"val/a.jpg": None, "val/a.xml": voc(size=(400, 200), box=(100, 20, 300, 100))},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_photograph(tmp_path, layout):
    (photo,) = read_set(make(tmp_path, LAYOUTS[layout]))
    assert (photo.label, photo.split) == ("late_blight", "val")
    assert [(leaf.label, leaf.box) for leaf in photo.leaves] == [("late_blight", BOX)]


def test_one_split_of_a_yolo_export_finds_its_names(tmp_path):
    (photo,) = read_set(make(tmp_path, LAYOUTS["roboflow"]) / "valid")
    assert photo.label == "late_blight"


def test_pictures_of_one_name_keep_their_own_boxes(tmp_path):
    files = {
        "train/a.jpg": None,
        "test/a.jpg": None,
        "xml/train/a.xml": voc("rust"),
        "xml/test/a.xml": voc("scab"),
    }
    assert facts(make(tmp_path, files)) == {"train/a.jpg": ("rust", "train"), "test/a.jpg": ("scab", "test")}


def test_a_missing_pictures_boxes_do_not_go_to_its_namesake(tmp_path, caplog):
    files = {"train/b.jpg": None, "test/a.jpg": None, "train/_annotations.coco.json": coco("a.jpg", "b.jpg")}
    assert facts(make(tmp_path, files)) == {
        "train/b.jpg": ("late_blight", "train"),
        "test/a.jpg": (None, "test"),
    }
    assert "left out a.jpg" in caplog.text


def test_plantdocs_awkward_names(tmp_path):
    pictures = dict.fromkeys(["a.jpg", "a.png", "a.JPG.jpg", "b.jpeg?v=1.jpg"])
    boxes = {"a.xml": voc("rust", filename="a.png"), "a.JPG.xml": voc("scab"), "b.jpeg?v=1.xml": voc("rot")}
    labels = {name: label for name, (label, _) in facts(make(tmp_path, pictures | boxes)).items()}
    assert labels == {"a.jpg": None, "a.png": "rust", "a.JPG.jpg": "scab", "b.jpeg?v=1.jpg": "rot"}


@pytest.mark.parametrize(("size", "box"), [((100, 200), (50, 50, 90, 150)), ((200, 100), (50, 10, 150, 50))])
def test_boxes_follow_exif_whether_or_not_the_tool_did(tmp_path, size, box):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg", exif=exif)
    (photo,) = read_set(make(tmp_path, {"a.xml": voc(size=size, box=box)}))
    assert photo.leaves[0].box == pytest.approx((0.5, 0.25, 0.9, 0.75))


def test_mixed_and_empty_pictures_have_no_label_of_their_own(tmp_path):
    files = {
        "a.jpg": None,
        "a.txt": YOLO_LINE + "0 .5 .5 .1 .1",
        "b.jpg": None,
        "b.txt": "",
        "data.yaml": NAMES,
    }
    mixed, empty = read_set(make(tmp_path, files))
    assert (mixed.label, mixed.labels, empty.labels) == (None, {"healthy", "late_blight"}, set())


@pytest.mark.parametrize(
    "damage",
    [
        {"b.txt": "2 0.5 0.5 0.1 0.1"},
        {"b.txt": "1 100 50 20 20"},
        {"b.txt": "1,0,5,0,5,0,1,0,1"},
        {"b.txt": "1 nan 0.5 0.1 0.1"},
        {"b.txt": "1 0.5 0.5"},
        {"b.xml": voc()[:-20]},
        {"b.xml": voc(box=("", 1, 2, 3))},
        {"b.json": coco("b.jpg", bbox=[1, 2])},
    ],
)
def test_a_damaged_annotation_costs_its_picture_alone(tmp_path, damage, caplog):
    files = {"a.jpg": None, "a.txt": YOLO_LINE, "b.jpg": None, "data.yaml": NAMES}
    assert list(facts(make(tmp_path, files | damage))) == ["a.jpg"]
    assert next(iter(damage)) in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels/a.txt": YOLO_LINE}, "add its data.yaml"),
        ({"labels/a.txt": YOLO_LINE, "data.yaml": "names: [a"}, "data.yaml: write them as"),
        ({"train.json": coco("a.jpg")[:-9]}, "train.json is not a COCO file"),
        ({"groups.csv": "a.jpg,1"}, "`file` and `group`"),
    ],
)
def test_a_damaged_description_of_the_whole_set_is_refused(tmp_path, files, message):
    with pytest.raises(LeafscoutError, match=message):
        read_set(make(tmp_path, {"images/a.jpg": None, **files}))


@pytest.mark.parametrize(
    "table",
    [
        "file,group\nrust/a.jpg,1\nscab/a.jpg,2\n",
        "\ufeffPlants\r\n Group ;File\r\n1;rust\\a.jpg\r\n\r\n2;scab\\a.jpg",
    ],
)
def test_groups_csv(tmp_path, table):
    photos = read_set(make(tmp_path, {"rust/a.jpg": None, "scab/a.jpg": None, "groups.csv": table}))
    assert [photo.group for photo in photos] == ["1", "2"]


def test_augmented_copies_are_one_group(tmp_path):
    names = [f"rust/{stem}_jpg.rf.{digit * 32}.jpg" for stem, digit in ("a1", "a2", "b3")]
    assert [photo.group for photo in read_set(make(tmp_path, dict.fromkeys(names)))] == [
        "a_jpg",
        "a_jpg",
        "b_jpg",
    ]


def test_a_box_in_pixels_lies_inside_and_is_never_empty():
    assert Leaf("x", (0.25, 0.1, 0.75, 0.5)).pixels((200, 100)) == (50, 10, 150, 50)
    assert Leaf("x", (0.999, -0.1, 1.2, 0.001)).pixels((200, 100)) == (199, 0, 200, 1)


def test_the_public_sets(data):
    lab, field = read_set(data / "lab"), read_set(data / "field")
    assert [sum(photo.split == split for photo in lab) for split in ("train", "val", "test")] == [
        6064,
        657,
        1477,
    ]
    assert len({(photo.group, photo.split) for photo in lab}) == len({photo.group for photo in lab}) > 200
    assert (len(field), len({label for photo in field for label in photo.labels})) == (557, 8)


@pytest.mark.parametrize(
    ("line", "more"),
    [
        ("1 0.5 0.3 0.5 0.4 0.5 0.1 0.5 0.5", "kpt_shape: [2, 2]"),
        ("1 0.5 0.3 0.5 0.4 0.5 0.1 2", "kpt_shape: [1, 3]"),
        ("1 0.5 0.3 0.5 0.4 0.5 0.1 2 0 0 0", "kpt_shape:\n- 2\n- 3"),
        ("1 0,5 0,3 0,5 0,4", ""),
        ("1 0,25 0,1 0,75 0,1 0,5 0,5", ""),
        ("1,0.5,0.3,0.5,0.4", ""),
    ],
)
def test_yolo_with_keypoints_or_commas(tmp_path, line, more):
    (photo,) = read_set(
        make(tmp_path, {"images/a.jpg": None, "labels/a.txt": line, "data.yaml": NAMES + more})
    )
    assert photo.leaves == (Leaf("late_blight", BOX),)


def test_voc_with_decimal_commas(tmp_path):
    (photo,) = read_set(make(tmp_path, {"a.jpg": None, "a.xml": voc(box=("50,0", 10, "150,0", 50))}))
    assert photo.leaves == (Leaf("late_blight", BOX),)


@pytest.mark.parametrize("name", ["null", '""'])
def test_a_coco_category_without_a_name_is_named(tmp_path, name):
    make(tmp_path, {"a.jpg": None, "a.json": coco("a.jpg").replace('"Late Blight"', name)})
    with pytest.raises(LeafscoutError, match=r"category 7 of .*a\.json has no name"):
        read_set(tmp_path)


@pytest.mark.parametrize(
    "shape",
    [
        'box xtl="50.00" ytl="10.00" xbr="150.00" ybr="50.00"',
        'box xtl="80" ytl="-20" xbr="120" ybr="80" rotation="90.00"',
        'polygon points="50.0,10.0;150.0,20.0;90.0,50.0"',
        'ellipse cx="100" cy="30" rx="50" ry="20"',
        'mask rle="0, 4000" left="50" top="10" width="100" height="40"',
    ],
)
def test_cvat(tmp_path, shape):
    size = 'width="200" height="100"'
    xml = (
        f'<annotations><image name="a.jpg" subset="Validation" {size}><{shape} label="Late blight"/>'
        f'<points label="tip" points="1,1"/></image>'
        f'<image name="a.jpg" subset="Train" {size}><tag label="Healthy"/></image></annotations>'
    )
    make(tmp_path, {"images/Train/a.jpg": None, "images/Validation/a.jpg": None, "annotations.xml": xml})
    tagged, boxed = read_set(tmp_path)
    assert (tagged.label, tagged.leaves, tagged.split) == ("healthy", (), "train")
    assert (boxed.leaves, boxed.split) == ((Leaf("late_blight", BOX),), "val")


@pytest.mark.parametrize("comma", [", ", ",", ";"])
def test_roboflows_table_of_classes(tmp_path, caplog, comma):
    rows = "filename|Late Blight|healthy|Unlabeled|note\n"
    rows += "a.jpg|1|0|0|seen\nb.jpg|0|1|0\nc.jpg|1|1|0\nd.jpg|0|0|1\n\n"
    pictures = dict.fromkeys(f"valid/{name}.jpg" for name in "abcd")
    assert facts(make(tmp_path, pictures | {"valid/_classes.csv": rows.replace("|", comma)})) == {
        "valid/a.jpg": ("late_blight", "val"),
        "valid/b.jpg": ("healthy", "val"),
        "valid/d.jpg": (None, "val"),
    }
    assert "left out 1 picture(s) of" in caplog.text and "several classes" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "export"),
    [
        ("annotations.xml", '<annotations><track label="a"/></annotations>', "CVAT for images"),
        ("a.json", '{"shapes": [], "imagePath": "a.jpg"}', "COCO"),
        ("_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax", "COCO"),
    ],
)
def test_annotations_that_are_not_read_are_named(tmp_path, name, text, export):
    with pytest.raises(LeafscoutError, match=f"{name} .*export .*{export}"):
        read_set(make(tmp_path, {"a.jpg": None, name: text}))
