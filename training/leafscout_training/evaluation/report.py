"""From folders of labelled photographs to the report that is printed, stored and shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leafscout.core.errors import LeafscoutError
from leafscout.core.proportion import Proportion
from leafscout.core.terminal import printable, table, valid_text
from leafscout.datasets.photos import Photo, Split
from leafscout.datasets.sets import read_set
from leafscout.datasets.splits import set_aside
from leafscout.inference.detector import Detector
from leafscout_training.evaluation.judging import Judged, judge
from leafscout_training.evaluation.metrics import Json, measure, worst_mistakes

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
    detector: Detector, selections: Sequence[Selection], curves: Mapping[str, object]
) -> tuple[Json, list[Judged]]:
    """Return the report, and the mistakes that it lists."""
    photos = {photo.path: photo for selection in selections for photo in selection.photos}
    judged, unreadable = judge(detector, list(photos.values()))
    if not judged:
        raise LeafscoutError("none of the pictures could be read: copy them again")
    labels = detector.model.manifest.labels
    mistakes = worst_mistakes(judged, labels)
    report = {
        "format": REPORT_FORMAT,
        "model": detector.model.identity,
        "backend": detector.engine.info.backend,
        "precision_used": detector.engine.info.precision,
        "sets": [{"path": valid_text(str(one.folder)), "split": one.split} for one in selections],
        "unlabelled": sum(selection.unlabelled for selection in selections),
        "unreadable": unreadable,
        **measure(judged, labels),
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


def format_report(report: Json) -> str:
    """Return the main figures as text."""

    def cells(figures: Json) -> list[str]:
        values = (figures[name] for name in ("precision", "recall", "f1", "auc"))
        return ["" if value is None else f"{value:.3f}" for value in values]

    accuracy = Proportion(report["accuracy"]["hits"], report["accuracy"]["total"])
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
    if report["unlabelled"]:
        lines.append(f"Left out for having no label: {report['unlabelled']}")
    return "\n".join(lines)
