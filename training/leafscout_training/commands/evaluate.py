"""`leafscout evaluate`: a model's figures on labelled photographs, or the target table."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

from leafscout.commands.options import add_model_options, open_detector
from leafscout.core.errors import LeafscoutError
from leafscout.core.files import replacing
from leafscout.core.terminal import printable, valid_text
from leafscout.datasets.photos import Split
from leafscout.inference.detector import Detector


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, nargs="*", help="class folders, or a YOLO, COCO or VOC export")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="for the JSON file and the page")
    parser.add_argument(
        "--split",
        choices=("test", "val", "train", "all"),
        help="default: a set's test split, or else its val split, or else all of it",
    )
    parser.add_argument("--run", type=Path, metavar="DIR", help="a run folder of `train`, for its curves")
    parser.add_argument("--against", type=Path, metavar="FILE", help="a second model, to show side by side")
    parser.add_argument(
        "--map",
        action="append",
        default=[],
        metavar="CLASS=LABEL",
        help="count a class of the sets as a label of the model; may be repeated",
    )
    add_model_options(parser)
    table = parser.add_argument_group("the target table, in place of DATA")
    table.add_argument("--targets", type=Path, metavar="ROOT", help="the folder that holds the public sets")
    table.add_argument("--against-fp32", action="store_true", help="run the laboratory set in FP32 as well")


def run(args: argparse.Namespace) -> int:
    if bool(args.data) == bool(args.targets):
        raise LeafscoutError("name either folders of labelled photographs, or --targets ROOT")
    return _targets(args) if args.targets else _sets(args)


def _sets(args: argparse.Namespace) -> int:
    from leafscout_training.evaluation.curves import read_curves
    from leafscout_training.evaluation.page import render_page
    from leafscout_training.evaluation.report import evaluate, format_report, select

    if args.against_fp32:
        raise LeafscoutError("--against-fp32 belongs to --targets: run again with --precision fp32 instead")
    selections = [select(folder, args.split) for folder in dict.fromkeys(args.data)]
    curves = read_curves(args.run) if args.run else {}
    second = argparse.Namespace(**vars(args) | {"model": args.against})
    with open_detector(args) as detector, open_detector(second) if args.against else nullcontext() as other:
        _prepare(args.output)
        report, mistakes = evaluate(detector, selections, curves, args.map, other)
    if args.output:
        _write(args.output / "evaluation.json", json.dumps(report, indent=1))
        _write(args.output / "evaluation.html", render_page(report, mistakes))
    print(format_report(report))
    if args.output:
        print(printable(f"Wrote evaluation.json and evaluation.html in {args.output}."))
    return 1 if report["unreadable"] else 0


def _targets(args: argparse.Namespace) -> int:
    from leafscout_training.evaluation.targets import format_targets, measure_targets

    split: Split = args.split or "test"
    if split not in ("test", "val") or args.run or args.against or args.map:
        raise LeafscoutError("--targets takes --split test or --split val, and no --run, --against or --map")
    with open_detector(args) as detector:
        _prepare(args.output)
        in_float = None
        if args.against_fp32:
            in_float = Detector(detector.model, backend=args.backend, precision="fp32", leaf_px=args.leaf_px)
        rows = measure_targets(detector, args.targets, split, in_float)
    model, precision = detector.model.identity, detector.engine.info.precision
    if args.output:
        table = {"model": model, "precision_used": precision, "split": split}
        _write(
            args.output / "targets.json", json.dumps(table | {"rows": [r.as_json() for r in rows]}, indent=1)
        )
    print(printable(f"{model} in {precision}, {split} split"), format_targets(rows), sep="\n")
    return 0


def _prepare(output: Path | None) -> None:
    """Find out before the long work that the folder cannot be made."""
    try:
        if output:
            output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LeafscoutError(
            f"cannot make the folder {printable(output)} ({error.strerror}): choose another"
        ) from error


def _write(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(valid_text(text), encoding="utf-8")
