"""A survey in words. The terminal and the report say the same."""

import math
from collections.abc import Iterator, Mapping

from leafscout.core.terminal import printable
from leafscout.survey.changes import Change
from leafscout.survey.coverage import Ground
from leafscout.survey.outcome import Group, Outcome
from leafscout.survey.tally import Tally
from leafscout.survey.zones import VAGUE_M, is_vague

CHANGES: Mapping[Change, str] = {
    "new": "new",
    "grown": "grown",
    "same": "seen before",
    "first_look": "not covered before",
    "not_seen_again": "not seen again",
    "not_checked": "not checked this time",
}
_NEARLY_ALL = 0.9
"""Of the crop in view. With less judged, a survey cannot say that it found no disease."""


def count(number: int, noun: str) -> str:
    """Return such as "1 finding" or "2,000 pictures"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def area(area_m2: float) -> str:
    """Return square metres or hectares, or nothing for no area."""
    if area_m2 >= 1e4:
        return f"{area_m2 / 1e4:,.2f} ha"
    return f"{area_m2:,.{0 if area_m2 >= 10 else 1}f} m²" if area_m2 else ""


def headline(outcome: Outcome) -> str:
    """Return what was found, and how much of the crop was judged."""
    tally = outcome.tally
    share, judged = _judged(tally)
    numbers = len(tally.spots), len(tally.glimpses), len(outcome.stresses)
    nouns = "finding", "unconfirmed sighting", "stressed place"
    if found := ", ".join(count(number, noun) for number, noun in zip(numbers, nouns, strict=True) if number):
        return f"{found}. {judged}."
    return (
        f"No disease found. {judged}." if share >= _NEARLY_ALL else f"{judged}, so disease is not ruled out."
    )


def _judged(tally: Tally) -> tuple[float, str]:
    """Where some pictures cover no known ground, the worse of the two measures holds."""
    measures = []
    judged_m2, total_m2 = _judged_of(tally.areas_m2)
    if judged_m2:
        share = judged_m2 / total_m2
        percent = f"{math.floor(100 * share + 1e-6)}%" if share >= 0.01 else f"{100 * share:.1g}%"
        measures.append((share, f"{area(judged_m2)} was judged, or {percent} of the ground in view"))
    judged, total = _judged_of(tally.frames)
    if judged and (tally.without_ground or tally.unreadable.count or not judged_m2):
        pictures = int(total) + tally.unreadable.count
        measures.append((judged / pictures, f"{judged:,} of {count(pictures, 'picture')} could be judged"))
    if not measures:
        return 0.0, "No leaf could be judged"
    share, words = min(measures)
    return share, words if share >= _NEARLY_ALL else f"Only {words}"


def _judged_of(amounts: Mapping[Ground, float]) -> tuple[float, float]:
    """Return what was judged, and the whole. Bare ground counts in neither."""
    judged = amounts["healthy"] + amounts["diseased"]
    return judged, judged + amounts["unjudged"] + amounts["too_high"]


def guessed(group: Group, outcome: Outcome) -> str:
    """Return such as "Late blight? 2, Leaf mold? 1", or nothing for an identified disease."""
    return ", ".join(f"{outcome.name_of(label, False)} {number:,}" for label, number in group.guesses)


def changed(outcome: Outcome) -> str:
    """Return what has changed since the earlier survey, or nothing if there is none."""
    if not (changes := outcome.changes):
        return ""
    sentences = []
    for noun, found in (("Findings", [*changes.counts.elements()]), ("Stress", [*changes.patches.values()])):
        if found:
            counts = (
                f"{found.count(change):,} {words}" for change, words in CHANGES.items() if change in found
            )
            sentences.append(f"{noun}: {', '.join(counts)}.")
    if changes.recovered_m2:
        sentences.append(f"{area(changes.recovered_m2)} of stress was not seen again.")
    said = " ".join(sentences) or "Neither survey has a finding with a position."
    return f"Since {printable(changes.since)}. {said}"


def notices(tally: Tally) -> Iterator[str]:
    """Yield what limits this survey."""
    if tally.unreadable.count:
        yield f"{count(tally.unreadable.count, 'file')} could not be read."
    if tally.unplaced.count:
        yield f"{count(tally.unplaced.count, 'picture')} had no position."
    for name, (pixel_m, needed_m) in tally.coarse.items():
        yield (
            f"{printable(name)} has {1000 * pixel_m:.1f} mm a pixel, and judging leaves takes "
            f"{1000 * needed_m:.1f} mm. Only its canopy was measured."
        )
    if too_far := tally.frames["too_high"] - len(tally.coarse):
        yield f"{count(too_far, 'picture')} from too far to judge leaves. Only the canopy shows from there."
    if rough := sum(bool(spot.position and spot.position.of == "camera") for spot in tally.spots):
        yield (
            f"{count(rough, 'finding')} at the camera's position, "
            "for want of height, heading or field of view. One leaf may count more than once."
        )
    if vague := sum(map(is_vague, tally.spots)):
        yield f"{count(vague, 'finding')} not placed within {VAGUE_M} m, and so in no treatment zone."
