"""The pictures and videos that are timed, made from the user's photographs."""

import argparse
import random
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, product
from pathlib import Path

import cv2
import numpy as np

from leafscout.core.arrays import Image
from leafscout.core.images import FULL_HD_WH, shrink, size_of
from leafscout.sources.listing import list_pictures
from leafscout.sources.pictures import load_picture
from leafscout_training.evaluation.composing import LEAF_PX, paste_leaf, tile_canopy

FPS = 30
_FRAMES = 16
_STEP_PX = 40
"""How far the camera moves from frame to frame."""
_LEAF_EVERY_S = 4


def add_scene_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `Scenes.read` takes, and `--model`."""
    parser.add_argument(
        "--frames", type=Path, required=True, help="a folder of frames full of healthy foliage"
    )
    parser.add_argument("--leaves", type=Path, required=True, help="a folder of close-ups of diseased leaves")
    parser.add_argument("--tile", type=float, metavar="ZOOM", help="tile smaller pictures into the frames")
    parser.add_argument("--model", type=Path, help="a model file in place of the shipped one")


@dataclass(frozen=True)
class Scenes:
    """Healthy 1080p frames, all landscape, and diseased leaves to put in them."""

    frames: Sequence[Image]
    leaves: Sequence[Image]

    @classmethod
    def read(cls, args: argparse.Namespace) -> "Scenes":
        frames, leaves = (_some_pictures(folder) for folder in (args.frames, args.leaves))
        if args.tile:
            paths = list_pictures(args.frames)
            frames = [tile_canopy(paths, seed, args.tile) for seed in range(_FRAMES)]
        turned = (np.rot90(frame) if frame.shape[0] > frame.shape[1] else frame for frame in frames)
        return cls([cv2.resize(frame, FULL_HD_WH, interpolation=cv2.INTER_AREA) for frame in turned], leaves)

    def with_leaves(self, frame: Image, corners: Iterable[tuple[int, int]]) -> Image:
        """Put a diseased leaf at each place."""
        for (x, y), leaf in zip(corners, cycle(self.leaves), strict=False):
            frame = paste_leaf(frame, leaf, (x, y, x + LEAF_PX, y + LEAF_PX), "feathered")
        return frame

    def with_disease(self, count: int) -> list[Image]:
        """Return each frame with so many diseased leaves, in places and an order of its own."""
        places = list(product(*(range(0, side - LEAF_PX + 1, LEAF_PX + 10) for side in FULL_HD_WH)))
        return [
            replace(self, leaves=[*self.leaves[seed:], *self.leaves[:seed]]).with_leaves(
                frame, random.Random(seed).sample(places, count)
            )
            for seed, frame in enumerate(self.frames)
        ]

    def from_afar(self, times: float) -> list[Image]:
        """Return frames whose leaves are so many times smaller."""
        size_wh = round(FULL_HD_WH[0] * times), round(FULL_HD_WH[1] * times)
        turns = ([*self.frames[first:], *self.frames[:first]] for first in range(len(self.frames)))
        return [shrink(replace(self, frames=frames).wide_view(size_wh), FULL_HD_WH) for frames in turns]

    def mostly_soil(self, soil: Path) -> list[Image]:
        """Return frames in which a row of plants takes a quarter, across the middle."""
        pictures, band = list_pictures(soil), slice(FULL_HD_WH[1] * 3 // 8, FULL_HD_WH[1] * 5 // 8)
        frames = [tile_canopy(pictures, seed) for seed in range(len(self.frames))]
        for frame, foliage in zip(frames, self.frames, strict=True):
            frame[band] = foliage[band]
        return frames

    def wide_view(self, size_wh: tuple[int, int]) -> Image:
        """Return foliage of any size, with leaves as large as in the frames."""
        columns, rows = (-(-side // one) for side, one in zip(size_wh, FULL_HD_WH, strict=True))
        frames = cycle(self.frames)
        whole = np.vstack([np.hstack([next(frames) for _ in range(columns)]) for _ in range(rows)])
        return np.ascontiguousarray(whole[: size_wh[1], : size_wh[0]])

    def passing(self, count: int, size_wh: tuple[int, int] = FULL_HD_WH) -> Iterator[Image]:
        """Yield the frames of a camera that moves along a row, past a diseased leaf every few seconds."""
        width, height = size_wh
        length = width + count * _STEP_PX
        places = range(width, length - LEAF_PX, _LEAF_EVERY_S * FPS * _STEP_PX)
        row = self.with_leaves(self.wide_view((length, height)), ((x, height // 3) for x in places))
        return (row[:, x : x + width] for x in range(0, count * _STEP_PX, _STEP_PX))


def _some_pictures(folder: Path) -> list[Image]:
    if not (paths := list_pictures(folder)):
        raise SystemExit(f"no pictures in {folder}")
    return [load_picture(path) for path in random.Random(0).sample(paths, min(_FRAMES, len(paths)))]


def write_video(path: Path, frames: Iterable[Image], noise: bool = False) -> Path:
    """Write H.264 at a camera's bit rate, with a sensor's noise if asked."""
    first = next(frames := iter(frames))
    width, height = size_of(first)
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", FPS, "-i", "-"
    filters = "format=yuv420p" + ",noise=alls=4:allf=t" * noise
    h264 = "-c:v", "libx264", "-preset", "superfast", "-bf", 0, "-g", 2 * FPS, "-b:v", 3 * width * height
    with subprocess.Popen(_ffmpeg(*raw, "-vf", filters, *h264, path), stdin=subprocess.PIPE) as encoder:
        for frame in chain([first], frames):
            encoder.stdin.write(frame.tobytes())
    return path


def loop_video(path: Path, source: Path, count: int) -> Path:
    """Cut or repeat a video to a number of frames, without encoding it again."""
    subprocess.run(
        _ffmpeg("-stream_loop", -1, "-i", source, "-c", "copy", "-frames:v", count, path), check=True
    )
    return path


def _ffmpeg(*words: object) -> list[str]:
    return ["ffmpeg", "-v", "error", "-y", *map(str, words)]
