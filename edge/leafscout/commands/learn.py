"""`leafscout learn`: a few photographs in, a complete model file out."""

import argparse
from pathlib import Path

from leafscout.commands.options import add_model_options, open_detector
from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable, table
from leafscout.inference.model import SHIPPED_MODEL, Manifest
from leafscout.learning.classes import class_numbers
from leafscout.learning.learner import Learned, learn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        help="a folder of class folders, a YOLO, COCO or VOC export, a video, or a state directory",
    )
    parser.add_argument("--label", help="the class of a whole video (default: healthy) or of a plain folder")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the model to write")
    parser.add_argument(
        "--harmless",
        action="append",
        default=[],
        metavar="LABEL",
        help="a class that raises no alarm, such as spray residue; may be repeated",
    )
    parser.add_argument("--in-place", action="store_true", help="let -o replace the --model file")
    add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    _check_output(args.output, args.model, args.in_place)
    with open_detector(args) as detector:
        learned = learn(detector, args.source, args.harmless, args.label)
    try:
        learned.model.save(args.output)
    except OSError as error:
        raise LeafscoutError(
            f"cannot write {printable(args.output)} ({error.strerror}): choose another -o"
        ) from error
    print(_summary(learned, detector.model.manifest))
    print(printable(f"Wrote {args.output}. Use it with --model."))
    return 1 if learned.unusable else 0


def _check_output(output: Path, model: Path | None, in_place: bool) -> None:
    if not output.exists():
        return
    name = printable(output)
    if output.is_dir() or output.suffix != SHIPPED_MODEL.suffix:
        raise LeafscoutError(f"{name} exists and is not a model: give -o a name such as farm.leafscout")
    if SHIPPED_MODEL.exists() and output.samefile(SHIPPED_MODEL):
        raise LeafscoutError(f"{name} is the shipped model: give -o another name")
    if model and model.exists() and output.samefile(model) and not in_place:
        raise LeafscoutError(f"{name} is the model to start from: give -o another name, or add --in-place")


def _summary(learned: Learned, old: Manifest) -> str:
    rows: list[tuple[object, ...]] = [
        ("class", "", "photographs", "right before", "right now, held out (95% interval)")
    ]
    for one in learned.estimate.classes:
        change = "adapted" if one.label in class_numbers(old) else "added"
        kind = "problem" if one.label in learned.model.manifest.problems else "harmless"
        after = one.after if one.after.total else "too few to tell"
        rows.append((one.label, f"{change}, {kind}", one.photographs, f"{one.before.value:.1%}", after))
    return f"{table(rows)}\nRemembered training patches that keep their class: {learned.estimate.kept}"
