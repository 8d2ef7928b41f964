"""The target table: what the shipped model must reach on the public sets, and how near a model comes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeAlias

from leafscout.core.arrays import Image
from leafscout.core.proportion import Proportion
from leafscout.core.terminal import progress, table
from leafscout.datasets.photos import Split
from leafscout.findings.api import findings_from
from leafscout.inference.detector import Detector
from leafscout.inference.results import Result
from leafscout.sources.video import Video
from leafscout_training.evaluation.composing import finds
from leafscout_training.evaluation.samples import WALK, WIDTHS_PX, Kind, Sample, list_samples

Test: TypeAlias = Callable[[Sample, Result], object]

_FOUND = {240: 0.9, 160: 0.9, 110: 0.9, 70: 0.8}
_CALLED_HEALTHY = {110: 0.1, 70: 0.2, 35: 0.1}
_INT8_LOSS = 0.003
_WALK_FINDINGS, _WALK_S = 8, 20


@dataclass(frozen=True)
class Target:
    """A bound on a share."""

    side: Literal["more", "fewer"]
    share: float

    def __str__(self) -> str:
        return f"{self.share * 100:.3g}% or {self.side}"


@dataclass(frozen=True)
class Row:
    """One line of the table."""

    name: str
    share: Proportion
    target: Target | None
    by_source: Mapping[str, Proportion]
    misses: tuple[str, ...]
    """The keys of the samples that count against the target."""

    @property
    def met(self) -> bool | None:
        """Say whether the measured share is within the target, if there are both."""
        if not (self.target and self.share.total):
            return None
        value, bound = self.share.value, self.target.share
        return value >= bound if self.target.side == "more" else value <= bound

    def as_json(self) -> dict[str, Any]:
        """Return the row as `targets.json` holds it."""
        return {
            "name": self.name,
            **self.share.as_json(),
            "target": vars(self.target) if self.target else None,
            "met": self.met,
            "by_source": {source: share.as_json() for source, share in self.by_source.items()},
            "misses": list(self.misses),
        }


@dataclass(frozen=True)
class _Rule:
    name: str
    kind: Kind
    hit: Test
    target: Target | None = None
    counts: Test = lambda sample, result: True

    def apply(self, judged: Iterable[tuple[Sample, Result]]) -> Row:
        trials = [(s, bool(self.hit(s, r))) for s, r in judged if s.kind == self.kind and self.counts(s, r)]
        sources = dict.fromkeys(sample.source for sample, _ in trials)
        return Row(
            self.name,
            Proportion.of(hit for _, hit in trials),
            self.target,
            {source: Proportion.of(hit for s, hit in trials if s.source == source) for source in sources},
            tuple(s.key for s, hit in trials if self.target and hit == (self.target.side == "fewer")),
        )


def _called(verdict: str) -> Test:
    return lambda _, result: result.verdict == verdict


def _named(sample: Sample, result: Result) -> bool:
    return result.label == sample.label


def _healthy(sample: Sample, _: Result) -> bool:
    return sample.label == "healthy"


def _diseased(sample: Sample, _: Result) -> bool:
    return sample.label != "healthy"


def _in_field(sample: Sample, _: Result) -> bool:
    return sample.source == "field"


def _identified(_: Sample, result: Result) -> bool:
    return bool(result.detections) and result.detections[0].identified


def _boxed(sample: Sample, result: Result) -> bool:
    leaf = sample.leaf_box
    return leaf is not None and any(finds(detection.box, leaf) for detection in result.detections)


def _labelled(label: str) -> Test:
    return lambda sample, _: sample.label == label


def _sized_rules(width_px: int) -> Iterator[_Rule]:
    """Yield the rows for frames in which all leaves have one width."""

    def rule(name: str, hit: Test, target: Target | None, counts: Test) -> _Rule:
        name = f"leaves of {width_px} px, {name}"
        return _Rule(name, "sized", hit, target, lambda s, r: s.width_px == width_px and counts(s, r))

    found, healthy = _FOUND.get(width_px), _CALLED_HEALTHY.get(width_px)
    yield rule("one diseased: boxed", _boxed, Target("more", found) if found else None, _diseased)
    yield rule(
        "one diseased: called healthy",
        _called("healthy"),
        Target("fewer", healthy) if healthy else None,
        _diseased,
    )
    yield rule("clean: called diseased", _called("diseased"), Target("fewer", 0.1), _healthy)
    yield rule("clean: called healthy", _called("healthy"), None, _healthy)


_LAB = _Rule("laboratory leaves: right label", "lab", _named, Target("more", 0.99))
_RULES = (
    _LAB,
    _Rule("field photographs: right label", "leaf", _named, Target("more", 0.75), _in_field),
    _Rule("healthy leaves: called diseased", "leaf", _called("diseased"), Target("fewer", 0.05), _healthy),
    _Rule("healthy leaves: called healthy", "leaf", _called("healthy"), Target("more", 0.8), _healthy),
    _Rule("diseased leaves: called diseased", "leaf", _called("diseased"), Target("more", 0.93), _diseased),
    _Rule("canopy and greenhouse: called diseased", "canopy", _called("diseased"), Target("fewer", 0.05)),
    _Rule("soil and everyday: called diseased", "no_leaf", _called("diseased"), Target("fewer", 0.01)),
    _Rule("soil and everyday: called no_leaf", "no_leaf", _called("no_leaf"), Target("more", 0.9)),
    _Rule("unlisted diseases: called healthy", "unlisted", _called("healthy"), Target("fewer", 0.1)),
    _Rule("diseased leaf in a canopy, square: boxed", "square", _boxed, Target("more", 0.85), _diseased),
    _Rule(
        "diseased leaf in a canopy, feathered: boxed", "feathered", _boxed, Target("more", 0.85), _diseased
    ),
    _Rule("healthy leaf in a canopy, square: boxed", "square", _boxed, Target("fewer", 0.05), _healthy),
    _Rule("healthy leaf in a canopy, feathered: boxed", "feathered", _boxed, Target("fewer", 0.05), _healthy),
    _Rule(
        "diseased field photographs: identified",
        "leaf",
        _identified,
        counts=lambda sample, result: _in_field(sample, result) and _diseased(sample, result),
    ),
    _Rule(
        "identified field photographs: right label",
        "leaf",
        _named,
        Target("more", 0.9),
        lambda sample, result: _in_field(sample, result) and _identified(sample, result),
    ),
    _Rule("unlisted diseases: identified", "unlisted", _identified),
    *(
        _Rule(f"{label}: right label", "pest_or_mildew", _named, Target("more", 0.8), _labelled(label))
        for label in ("leaf_miner", "powdery_mildew")
    ),
    _Rule(
        "a left-out farm's healthy leaves: called diseased",
        "pest_or_mildew",
        _called("diseased"),
        Target("fewer", 0.05),
        _healthy,
    ),
    _Rule("diseased fruit and stems: called healthy", "fruit", _called("healthy"), Target("fewer", 0.05)),
    _Rule("sunlit bed: called diseased", "sunlit", _called("diseased"), Target("fewer", 0.15)),
    _Rule(
        "sunlit bed at half size: called diseased", "sunlit_half", _called("diseased"), Target("fewer", 0.15)
    ),
    _Rule("dimmed greenhouse: called diseased", "dim", _called("diseased"), Target("fewer", 0.1)),
    _Rule(
        "rows and drone views: no_plant",
        "distant",
        lambda _, r: r.reason == "no_plant",
        Target("fewer", 0.05),
    ),
    _Rule("rows and drone views: too_far", "distant", lambda _, r: r.reason == "too_far"),
    *(rule for width_px in WIDTHS_PX for rule in _sized_rules(width_px)),
)


def score_targets(samples: Sequence[Sample], results: Sequence[Result]) -> list[Row]:
    """Return the table for one result a sample."""
    judged = list(zip(samples, results, strict=True))
    return [rule.apply(judged) for rule in _RULES]


def load_samples(samples: Sequence[Sample]) -> Iterator[Image]:
    """Yield each sample's picture, while the next is being made."""
    with ThreadPoolExecutor(1) as pool:
        pending = None
        for following in chain((pool.submit(sample.load) for sample in progress(samples)), [None]):
            if pending:
                yield pending.result()
            pending = following


def measure_targets(
    detector: Detector, root: Path, split: Split = "test", in_float: Detector | None = None
) -> list[Row]:
    """Return the table. With `in_float`, the second row holds the laboratory figure to that detector's."""
    samples = list_samples(root, split)
    lab, *others = score_targets(samples, [detector.detect(image) for image in load_samples(samples)])
    others += [_walk_row(detector, root / WALK)] if split == "test" else []
    if in_float is None:
        return [lab, *others]
    samples = [sample for sample in samples if sample.kind == "lab"]
    exact = _LAB.apply(zip(samples, map(in_float.detect, load_samples(samples)), strict=True)).share
    name = f"the same, against {exact.value:.1%} in {in_float.engine.info.precision}"
    return [lab, Row(name, lab.share, Target("more", exact.value - _INT8_LOSS), {}, ()), *others]


def _walk_row(detector: Detector, path: Path) -> Row:
    """Count the findings that `run` would publish, against the walk's frames."""
    new = [f"{f.label} {f.box}" for f in findings_from(path, detector=detector) if f.state == "new"]
    with closing(Video(path)) as video:
        frames, target = video.frame_count, Target("fewer", _WALK_FINDINGS / (_WALK_S * video.fps))
    name = f"sunlit walk: findings a frame ({_WALK_FINDINGS} in {_WALK_S} s at most)"
    return Row(name, Proportion(len(new), frames), target, {}, tuple(new))


def format_targets(rows: Sequence[Row]) -> str:
    """Return the table as aligned text."""
    lines = [("", "pictures", "share (95% interval)", "target", "")]
    for row in rows:
        outcome = {True: "met", False: "MISSED", None: ""}[row.met]
        lines.append((row.name, _count(row.share), str(row.share), str(row.target or ""), outcome))
        if len(row.by_source) > 1:
            lines += [
                (f"    {name}", _count(share), str(share), "", "") for name, share in row.by_source.items()
            ]
    return table(lines)


def _count(share: Proportion) -> str:
    return f"{share.hits}/{share.total}"
