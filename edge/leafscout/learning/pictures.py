"""The labelled pictures of class folders, an export, a video or a state directory."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from leafscout.core.arrays import Image
from leafscout.core.boxes import patch_around
from leafscout.core.errors import LeafscoutError
from leafscout.core.images import encode_jpeg, shrink_to_fit, size_of
from leafscout.core.terminal import printable
from leafscout.datasets.photos import Leaf, Photo
from leafscout.datasets.sets import read_set
from leafscout.inference.model import Manifest
from leafscout.learning.classes import own_label
from leafscout.learning.lessons import HEALTHY, Lessons
from leafscout.sources.listing import kind_of, list_pictures, walk
from leafscout.sources.pictures import decode_bytes, load_picture
from leafscout.sources.video import Video

_SET_LAYOUT = frozenset({"train", "val", "valid", "validation", "test", "images"})
_FRAMES_A_VIDEO = 20
_MOST_FROM_A_SET = 200
_CLOSE_UP_PX = 448

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Picture:
    """A photograph, a leaf's box in one, a video's frame or a lesson."""

    name: str
    load: Callable[[], Image]


def read_classes(source: Path, manifest: Manifest, label: str | None = None) -> dict[str, list[Picture]]:
    """Return the pictures by label. `label` is that of a video or a plain folder."""
    classes = defaultdict(list)
    for name, picture in _labelled(source, manifest, label):
        classes[own_label(name, manifest)].append(picture)
    if not classes:
        raise LeafscoutError(
            f"{printable(source)} has no subfolder with pictures: put those of each class in their own, "
            f"such as {printable(source / 'healthy')}, or give --label if all are of one class"
        )
    return dict(classes)


def _labelled(source: Path, manifest: Manifest, label: str | None) -> Iterator[tuple[str, Picture]]:
    if source.is_file() and kind_of(source) == "video":
        return ((label or HEALTHY, frame) for frame in _frames(source))
    if not source.is_dir():
        raise LeafscoutError(
            f"{printable(source)} is not a folder or a video: name a folder with a subfolder for each class"
        )
    if (source / "outbox.sqlite3").exists() or Lessons(source).path.exists():
        if label:
            raise LeafscoutError("the pictures of a state directory have their labels: leave out --label")
        return _reviewed(source)
    if label:
        return ((label, picture) for _, picture in _media(source))
    photos = read_set(source) if list_pictures(source) else []
    folders = {
        photo.path.relative_to(source).parts[0].lower() for photo in photos if photo.path.parent != source
    }
    is_split = bool(folders & (_SET_LAYOUT - set(manifest.labels)))
    if is_split or any(photo.leaves or (photo.label and not folders) for photo in photos):
        return _exported(source, photos)
    return _filed(source)


def _filed(folder: Path) -> Iterator[tuple[str, Picture]]:
    loose = 0
    for path, picture in _media(folder):
        name, *rest = path.relative_to(folder).parts
        loose += not rest
        if rest:
            yield name, picture
    if loose:
        _log.warning("left out for lying in no class's subfolder: %d of the pictures", loose)


def _media(folder: Path) -> Iterator[tuple[Path, Picture]]:
    yield from ((path, _photograph(path)) for path in list_pictures(folder))
    for path in (folder / name for name in walk(folder)):
        if kind_of(path) == "video":
            yield from ((path, frame) for frame in _frames(path))


def _photograph(path: Path) -> Picture:
    return Picture(str(path), partial(load_picture, path))


def _in_memory(name: str, jpeg: bytes) -> Picture:
    return Picture(name, partial(decode_bytes, jpeg, name))


def _frames(path: Path) -> list[Picture]:
    video = Video(path)
    interval_s = video.frame_count / video.fps / _FRAMES_A_VIDEO or 1.0
    frames = video.frames(interval_s)
    return [_in_memory(f"{path} at {one.offset_s:.1f} s", encode_jpeg(one.image_rgb, 98)) for one in frames]


def _reviewed(state_dir: Path) -> Iterator[tuple[str, Picture]]:
    """A lesson that the device refused is left out here too."""
    lessons = Lessons(state_dir)
    known, filed = lessons.all()[::-1], state_dir / "labelled"
    taught = [
        (one.label, _in_memory(f"lesson {one.lesson_id}", jpeg))
        for one in known
        if one.effect != "refused" and (jpeg := lessons.picture(one.lesson_id))
    ]
    finding_ids = {one.finding_id for one in known}
    others = _filed(filed) if filed.is_dir() else ()
    taught += [(label, picture) for label, picture in others if Path(picture.name).stem not in finding_ids]
    if not taught:
        raise LeafscoutError(
            f"nothing has been reviewed in {printable(state_dir)}: confirm or dismiss findings first"
        )
    return iter(taught)


def _exported(folder: Path, photos: Sequence[Photo]) -> Iterator[tuple[str, Picture]]:
    """Each box is a close-up. The validation and test splits are left for `evaluate`."""
    classes = defaultdict(list)
    for photo in (photo for photo in photos if photo.split in (None, "train")):
        for number, leaf in enumerate(photo.leaves, 1):
            classes[leaf.label].append(
                Picture(f"box {number} of {photo.path}", partial(_cut, photo.path, leaf))
            )
        if photo.label and not photo.leaves:
            classes[photo.label].append(_photograph(photo.path))
    if not classes:
        raise LeafscoutError(
            f"{printable(folder)} has no labelled pictures for training: name the folder of a whole set"
        )
    for label, pictures in classes.items():
        if (count := min(len(pictures), _MOST_FROM_A_SET)) < len(pictures):
            _log.info("%s: taking %d of its %d pictures", printable(label), count, len(pictures))
        yield from ((label, pictures[i * len(pictures) // count]) for i in range(count))


def _cut(path: Path, leaf: Leaf) -> Image:
    image = load_picture(path)
    x0, y0, x1, y1 = patch_around(leaf.pixels(size_of(image)), size_of(image))
    return shrink_to_fit(image[y0:y1, x0:x1], _CLOSE_UP_PX)
