"""Trains YOLO26n-cls on the laboratory and field close-ups, and prints its accuracy beside ours.

python -m benchmarks.speed.close_ups DATA_ROOT [--epochs 30] [--weights yolo26n-cls.pt]

Ultralytics downloads those ImageNet weights. `--weights yolo26n-cls.yaml` starts from random ones.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.speed.peers import run_worker
from benchmarks.speed.timing import markdown
from leafscout import Detector
from leafscout.core.proportion import Proportion
from leafscout.datasets.sets import read_set

_COPIES = {"lab": 1, "field": 4}
"""The field photographs are few, so each counts several times."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--epochs", type=int, default=30, help="default: %(default)s")
    parser.add_argument("--weights", default="yolo26n-cls.pt", help="default: %(default)s")
    args = parser.parse_args()
    sets = {name: [photo for photo in read_set(args.root / name) if photo.label] for name in _COPIES}
    tests = {name: [photo for photo in photos if photo.split == "test"] for name, photos in sets.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, photos in sets.items():
            for number, photo in enumerate(photos * _COPIES[name]):
                if photo.split != "test":
                    link = folder / "data" / photo.split / photo.label / f"{name}{number}{photo.path.suffix}"
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(photo.path.resolve())
        asked = [str(photo.path.resolve()) for photos in tests.values() for photo in photos]
        (folder / "asked.json").write_text(json.dumps(asked))
        run_worker("classify", folder, args.weights, args.epochs)
        answers = json.loads((folder / "answers.json").read_text())
    detector, rows = Detector(), [("the right label", "leafscout", "YOLO26n-cls")]
    for name, photos in tests.items():
        ours = Proportion.of(detector.detect(photo.path).label == photo.label for photo in photos)
        theirs = Proportion.of(answers[str(photo.path.resolve())] == photo.label for photo in photos)
        rows.append((f"{name}/test", str(ours), str(theirs)))
    print(markdown(rows))


if __name__ == "__main__":
    main()
