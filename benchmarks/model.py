"""The model card's figures that `leafscout evaluate --targets` does not print.

python -m benchmarks.model DATA_ROOT
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from leafscout import Detector
from leafscout.core.arrays import Image
from leafscout.core.boxes import Box, square_around
from leafscout.core.images import size_of
from leafscout.core.proportion import Proportion
from leafscout.datasets.sets import read_set
from leafscout.inference.results import Candidate
from leafscout.sources.drawn import DISEASES, draw_leaf
from leafscout.sources.listing import list_pictures
from leafscout.sources.pictures import load_picture
from leafscout_training.evaluation.composing import paste_leaf, place_leaf

CANOPIES = "scenes/rows_1080p"
MOST_LEAVES = 60


def diseased_leaves(root: Path) -> Iterator[tuple[Image, Box]]:
    """Yield each diseased field test photograph with its largest box, if that is 90 px or more."""
    for photo in read_set(root / "field"):
        if photo.split == "test" and photo.label not in (None, "healthy"):
            image = load_picture(photo.path)
            edges = np.array([leaf.box for leaf in photo.leaves]) * (size_of(image) * 2)
            sides = (edges[:, 2:] - edges[:, :2]).min(axis=1)
            if sides.max() >= 90:
                x0, y0, x1, y1 = edges[sides.argmax()].round().astype(int).tolist()
                yield image, (x0, y0, x1, y1)


def frames_with_a_leaf(root: Path, width_px: int) -> Iterator[tuple[Image, Box]]:
    """Yield 1080p canopies, each with one diseased leaf of this width put in."""
    canopies = list_pictures(root / CANOPIES)
    for seed, (image, box) in zip(range(MOST_LEAVES), diseased_leaves(root), strict=False):
        frame = load_picture(canopies[seed % len(canopies)])
        x0, y0, x1, y1 = square_around(box, size_of(image), 0)
        left, top, *_ = place_leaf(size_of(frame), seed)
        place = left, top, left + width_px, top + width_px
        yield paste_leaf(frame, image[y0:y1, x0:x1], place, "feathered"), place


def flagged_whole(detector: Detector, image: Image) -> bool:
    """Say whether the classifier finds disease in a frame that is not decomposed."""
    whole = (0, 0, *size_of(image))
    detector.scan(image)
    (prediction,) = detector.examine([Candidate(whole, whole, 1.0, whole=True)])
    return prediction.disease >= detector.model.manifest.thresholds.close_up


def severity(detector: Detector, disease: str) -> str:
    """Compare the estimate with the known lesion share of drawn leaves."""
    pairs = []
    for leaf in (draw_leaf(disease, seed=seed) for seed in range(20)):
        if found := detector.detect(leaf.image_rgb).detections:
            pairs.append((found[0].severity, leaf.lesion_mask.sum() / leaf.mask.sum()))
    estimated, true = np.array(pairs).T
    return (
        f"{len(pairs)} leaves, true share {true.min():.2f} to {true.max():.2f}: "
        f"correlation {np.corrcoef(estimated, true)[0, 1]:.2f}, "
        f"mean error {np.abs(estimated - true).mean():.2f}, "
        f"bias {(estimated - true).mean():+.2f}"
    )


def main() -> None:
    """Print each figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="DATA_ROOT")
    root = parser.parse_args().root
    detector = Detector()
    for disease in DISEASES:
        print(f"severity of {disease}:", severity(detector, disease))
    whole = Proportion.of(flagged_whole(detector, image) for image, _ in frames_with_a_leaf(root, 260))
    bare = Proportion.of(
        flagged_whole(detector, load_picture(path)) for path in list_pictures(root / CANOPIES)
    )
    print(f"with no patch selection, frames flagged with a leaf of 260 px: {whole}; with none: {bare}")
    unpasted = Proportion.of(
        detector.scan(image).lesion >= detector.model.manifest.thresholds.relevance
        for image, _ in diseased_leaves(root)
    )
    print(f"the scout passes a patch of {unpasted.total} diseased photographs as they are: {unpasted}")


if __name__ == "__main__":
    main()
