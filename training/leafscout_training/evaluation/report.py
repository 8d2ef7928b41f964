"""From folders of labelled photographs to the report that is printed, stored and shown."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL
from leafscout.core.proportion import Proportion
from leafscout.core.terminal import printable, table, valid_text
from leafscout.datasets.photos import Photo, Split
from leafscout.datasets.sets import read_set
from leafscout.datasets.splits import set_aside
from leafscout.inference.detector import Detector
from leafscout_training.evaluation.boxes import LEAST_IOU, box_figures
from leafscout_training.evaluation.judging import Judged, judge
from leafscout_training.evaluation.metrics import Json, measure, worst_mistakes
from leafscout_training.evaluation.renaming import read_renames, renamed

REPORT_FORMAT = 1


@dataclass(frozen=True)
class Selection:
    """The part of one set that is measured."""

    folder: Path
    split: Split | Literal["all"]
    photos: Sequence[Photo]
    unlabelled: int


def select(folder: Path, split: Split | Literal["all"] | None = None) -> Selection:
    """Read a set. If it has no `val` or `train` split of its own, those are the ones that `train` makes."""
    photos = read_set(folder)
    present = {photo.split for photo in photos}
    split = split or ("test" if "test" in present else "val" if "val" in present else "all")
    if split != "all":
        photos = [photo for photo in set_aside(photos) if photo.split == split]
    if not photos:
        raise LeafscoutError(
            f"{printable(folder)} has no pictures in the split '{split}': choose another --split"
        )
    labelled = [photo for photo in photos if photo.label or photo.leaves]
    if not labelled:
        raise LeafscoutError(
            f"no picture in {printable(folder)} has a label: name the folder that holds the class folders"
        )
    return Selection(folder, split, labelled, len(photos) - len(labelled))


def evaluate(
    detector: Detector,
    selections: Sequence[Selection],
    curves: Mapping[str, object],
    pairs: Sequence[str] = (),
    other: Detector | None = None,
) -> tuple[Json, list[Judged]]:
    """Return the report, and the mistakes that it lists. `pairs` are those of `--map`."""
    photos = list({photo.path: photo for selection in selections for photo in selection.photos}.values())
    labels = detector.model.manifest.labels
    renames = read_renames(pairs, {label for photo in photos for label in photo.labels}, labels)
    photos = [renamed(photo, renames) for photo in photos]
    judged, matches, unreadable = judge(detector, photos)
    if not judged:
        raise LeafscoutError("none of the pictures could be read: copy them again")
    mistakes = worst_mistakes(judged, labels)
    report = {
        "format": REPORT_FORMAT,
        "model": detector.model.identity,
        "backend": detector.engine.info.backend,
        "precision_used": detector.engine.info.precision,
        "sets": [{"path": valid_text(str(one.folder)), "split": one.split} for one in selections],
        "unlabelled": sum(selection.unlabelled for selection in selections),
        "unreadable": unreadable,
        "label_map": renames,
        **measure(judged, labels),
        "boxes": box_figures(matches),
        "against": _against(other, photos, judged, labels) if other else None,
        "worst_mistakes": [
            {
                "source": valid_text(str(one.path)),
                "box": one.box,
                "label": one.truth,
                "answer": one.answer,
                "confidence": one.confidence,
            }
            for one in mistakes
        ],
        "training_curves": curves,
    }
    return report, mistakes


def _against(
    other: Detector, photos: Sequence[Photo], first: Sequence[Judged], labels: Sequence[str]
) -> Json:
    """Measure a second model, and count where the two differ on the labels that both have."""
    judged, matches, _ = judge(other, photos)
    own = other.model.manifest.labels
    shared = {NO_LEAF_LABEL, *set(labels) & set(own)}
    right = {(one.path, one.box): one.answer == one.truth for one in first if one.truth in shared}
    both = Counter((right[key], o.answer == o.truth) for o in judged if (key := (o.path, o.box)) in right)
    only_first, only_second = both[True, False], both[False, True]
    differing = only_first + only_second
    tail = sum(math.comb(differing, n) for n in range(min(only_first, only_second) + 1)) / 2**differing
    return {
        "model": other.model.identity,
        **measure(judged, own),
        "boxes": box_figures(matches),
        "only_first_right": only_first,
        "only_second_right": only_second,
        "p_value": round(min(2 * tail, 1.0), 4),
    }


def side_by_side(report: Json) -> list[tuple[str, list[float | None]]]:
    """Return each figure's name, with its value for the first model and the second."""

    def figures(one: Json) -> dict[str, float | None]:
        return {
            "accuracy": one["accuracy"]["value"],
            **{f"mean {name}": one[name] for name in ("precision", "recall", "f1")},
            **{
                f"box {name}": one["boxes"][name]["value"] for name in ("precision", "recall") if one["boxes"]
            },
            **{
                f"recall of {label}": row["recall"]
                for label, row in one["classes"].items()
                if row["pictures"]
            },
        }

    first, second = figures(report), figures(report["against"])
    return [(name, [first.get(name), second.get(name)]) for name in first | second]


def _proportion(figure: Json) -> Proportion:
    return Proportion(figure["hits"], figure["total"])


def format_report(report: Json) -> str:
    """Return the main figures as text."""

    def cells(figures: Json) -> list[str]:
        values = (figures[name] for name in ("precision", "recall", "f1", "auc"))
        return ["" if value is None else f"{value:.3f}" for value in values]

    accuracy = _proportion(report["accuracy"])
    sets = ", ".join(f"{one['path']} ({one['split']})" for one in report["sets"])
    rows = [[label, figures["pictures"], *cells(figures)] for label, figures in report["classes"].items()]
    verdicts = report["verdicts"]
    lines = [printable(f"{report['model']} on {sets}")]
    if accuracy.total:
        header, mean = ["", "pictures", "precision", "recall", "F1", "AUC"], ["mean", "", *cells(report)]
        lines += [table([header, *rows, mean]), f"Accuracy: {accuracy}, {accuracy.hits} of {accuracy.total}"]
    for label, counts in zip(verdicts["rows"], verdicts["counts"], strict=True):
        if label in report["labels_not_in_model"]:
            called = ", ".join(
                f"{n} {verdict}" for verdict, n in zip(verdicts["columns"], counts, strict=True) if n
            )
            lines.append(
                printable(f"Not a label of the model, so not in the accuracy: {label} (called {called})")
            )
    if report["labels_not_in_model"]:
        lines.append("If the model has such a class under another name, add --map CLASS=LABEL.")
    for name in ("precision", "recall") if report["boxes"] else ():
        if (share := _proportion(report["boxes"][name])).total:
            lines.append(f"Box {name} at IoU {LEAST_IOU}: {share}, {share.hits} of {share.total}")
    if against := report["against"]:
        rows = [
            [name, *("" if v is None else f"{v:.3f}" for v in pair)] for name, pair in side_by_side(report)
        ]
        lines += [
            table([["", report["model"], against["model"]], *rows]),
            f"Only the first is right on {against['only_first_right']}, and only the second on "
            f"{against['only_second_right']} (p = {against['p_value']:g}).",
        ]
    if report["unlabelled"]:
        lines.append(f"Left out for having no label: {report['unlabelled']}")
    return "\n".join(lines)
