"""What twenty photographs teach through `leafscout learn`, and what they cost. It fills docs/learn.md.

python -m benchmarks.learning DATA_ROOT [--model FILE]
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leafscout import Detector
from leafscout.core.proportion import Proportion
from leafscout.core.terminal import progress, table
from leafscout.datasets.photos import Photo
from leafscout.datasets.sets import read_set
from leafscout.inference.cpu import Head
from leafscout.inference.model import SHIPPED_MODEL, Model, load_model
from leafscout.inference.results import Result
from leafscout.learning.estimate import judge_again
from leafscout.learning.examples import Study
from leafscout.sources.pictures import load_picture

TAUGHT = 20
DRAWS = 3


@dataclass(frozen=True)
class Measure:
    """Some photographs, and what counts as a hit among them."""

    photos: Sequence[Photo]
    hit: Callable[[Photo, Result], bool]


def named(photo: Photo, result: Result) -> bool:
    return result.label == photo.label


def alarmed(_: Photo, result: Result) -> bool:
    return result.verdict == "diseased"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    args = parser.parse_args()

    def photos(source: str, *labels: str) -> list[Photo]:
        found = (p for p in read_set(args.root / source) if p.split in (None, "test"))
        return [p for p in found if p.label and (not labels or p.label in labels)]

    gray_spot, field, outside = photos("unlisted", "gray_spot"), photos("field"), photos("outside_test")
    measures = {
        "other gray spot: found and named": Measure(gray_spot, lambda p, r: alarmed(p, r) and named(p, r)),
        "laboratory: right label": Measure(photos("lab"), named),
        "field: right label": Measure(field, named),
        "outside_test: right label": Measure(outside, named),
        "outside_test, healthy: called diseased": Measure(photos("outside_test", "healthy"), alarmed),
    }
    compare(args.model, "gray_spot", gray_spot, measures)
    farm = [photo for photo in photos("nigeria") if photo.path.match("kukareta_*")]
    healthy = [photo for photo in farm if photo.label == "healthy"]
    measures = {
        "the farm's other healthy leaves: called diseased": Measure(healthy, alarmed),
        "the farm's mined leaves: called diseased": Measure([p for p in farm if p not in healthy], alarmed),
        "diseased leaves elsewhere: called diseased": Measure(
            [photo for photo in field + outside if photo.label != "healthy"], alarmed
        ),
    }
    compare(args.model, "healthy", healthy, measures)


def compare(path: Path, label: str, pool: Sequence[Photo], measures: Mapping[str, Measure]) -> None:
    """Teach each draw through the command, and print every measure before and after."""
    old = load_model(path)
    old = replace(old, manifest=replace(old.manifest, glance_px=None))  # As `learn` sees it.
    head, studies = Head(old), examine(old, [photo for m in measures.values() for photo in m.photos])

    def share(measure: Measure, model: Model, taught: Sequence[Photo]) -> str:
        others = (photo for photo in measure.photos if photo not in taught)
        found = Proportion.of(measure.hit(p, judge_again(model, head, studies[p.path])) for p in others)
        return f"{found.hits}/{found.total}, {found}"

    for name, taught in draws(pool):
        new, seconds = teach(path, label, taught)
        print(f"\n{old.identity}, taught {name} of {label} in {seconds:.0f} s")
        rows = [(what, share(m, old, taught), share(m, new, taught)) for what, m in measures.items()]
        print(table([("", "before", "after"), *rows]), flush=True)


def draws(pool: Sequence[Photo]) -> Iterator[tuple[str, Sequence[Photo]]]:
    yield f"the first {TAUGHT}", pool[:TAUGHT]
    for seed in range(1, DRAWS):
        yield f"a random {TAUGHT} (seed {seed})", random.Random(seed).sample(list(pool), TAUGHT)


def examine(model: Model, photos: Sequence[Photo]) -> dict[Path, Study]:
    """Run the networks once for each photograph: learning changes only what comes after them."""
    studies = {}
    with Detector(model, backend="cpu") as detector:
        for photo in progress(list(dict.fromkeys(photos))):
            scan = detector.scan(load_picture(photo.path))
            studies[photo.path] = Study("", scan, detector.examine(scan.candidates), ())
    return studies


def teach(model: Path, label: str, photos: Sequence[Photo]) -> tuple[Model, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, output = Path(scratch, "photographs"), Path(scratch, "learned.leafscout")
        (folder / label).mkdir(parents=True)
        for photo in photos:
            shutil.copy(photo.path, folder / label)
        words = ["learn", str(folder), "-o", str(output), "--model", str(model), "--backend", "cpu"]
        start = time.monotonic()
        subprocess.run([sys.executable, "-m", "leafscout", *words], check=True, stdout=subprocess.DEVNULL)
        return load_model(output), time.monotonic() - start


if __name__ == "__main__":
    main()
