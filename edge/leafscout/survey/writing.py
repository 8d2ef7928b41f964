"""A survey's folder: built aside, and put in place only when it is whole."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from tempfile import TemporaryDirectory

from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable
from leafscout.findings.advice import AdviceBook
from leafscout.survey import geofiles, revisit, tables
from leafscout.survey.changes import Earlier, compare
from leafscout.survey.outcome import Outcome
from leafscout.survey.report import write_report
from leafscout.survey.route import Flight, flown, in_order
from leafscout.survey.tally import PICTURE_FOLDER, Tally
from leafscout.survey.zones import treatment_zones

_ZONES, _CHANGES, _FINDINGS = "zones.geojson", "changes.geojson", "findings.geojson"


@dataclass(frozen=True)
class Wishes:
    """What shapes a survey's files, beside what it saw."""

    advice: AdviceBook
    margin_m: float = 1.0
    canopy_m: float = 0.0
    earlier: Earlier | None = None
    zone: tzinfo | None = None
    """The field's. It overrules the one that the photographs state."""


def write_survey(output: Path, wishes: Wishes, fill: Callable[[Tally], None]) -> Outcome:
    """Have a tally filled, and write its files. They replace an earlier survey's, unless this one failed."""
    try:
        output.mkdir(parents=True, exist_ok=True)
        aside = TemporaryDirectory(prefix=".survey-", dir=output)
    except OSError as error:
        raise LeafscoutError(
            f"cannot write into {printable(output)} ({error.strerror}): give -o another folder"
        ) from error
    with aside as name:
        folder = Path(name)
        with tables.table(folder / "pictures.csv", tables.PICTURE_COLUMNS) as write_row:
            fill(tally := Tally(folder, write_row))
        if (failure := _failure(tally)) and (output / _FINDINGS).exists():
            raise LeafscoutError(
                f"{failure}, so the survey in {printable(output)} is kept: "
                "check the input, or give -o another folder"
            )
        outcome = Outcome(
            tally,
            wishes.advice,
            list(treatment_zones(tally.sites, wishes.advice, wishes.margin_m)),
            Flight(wishes.canopy_m, tally.sharp_m),
            compare(wishes.earlier, tally) if wishes.earlier else None,
        )
        _write_files(folder, outcome)
        write_report(folder / "report.html", outcome, wishes.zone or tally.zone)
        _put_in_place(folder, output)
    return outcome


def is_finding_picture(path: Path) -> bool:
    """Say whether a survey wrote this picture. Another survey must not take it for a photograph."""
    return path.parent.name == PICTURE_FOLDER and bool(re.fullmatch(r"\d{6,}\.jpg", path.name))


def _failure(tally: Tally) -> str | None:
    if tally.unreadable.count > tally.frames.total():
        return "most files could not be read" if tally.frames else "no file could be read"
    if not (tally.spots or tally.frames.total() > tally.blind):
        return "every picture is dark, blurred or without colour" if tally.frames else "nothing was seen"
    return None


def _write_files(folder: Path, outcome: Outcome) -> None:
    tally, start = outcome.tally, outcome.start
    findings = [tables.finding_row(spot, outcome.changes) for spot in tally.spots]
    tables.write_table(folder / "findings.csv", tables.FINDING_COLUMNS, findings)
    tables.write_table(
        folder / "unconfirmed.csv", tables.GLIMPSE_COLUMNS, tables.glimpse_rows(tally.glimpses)
    )
    geofiles.write_points(folder / _FINDINGS, findings)
    if outcome.changes:
        geofiles.write_points(folder / _CHANGES, tables.change_rows(findings, outcome.changes))
    geofiles.write_coverage(folder / "coverage.geojson", tally.sites)
    geofiles.write_canopy(folder / "canopy.geojson", outcome)
    geofiles.write_zones(folder / _ZONES, outcome.zones)
    stops = in_order(outcome.stops, start)
    revisit.write_kml(folder / "revisit.kml", stops, outcome.flight)
    revisit.write_gpx(folder / "revisit.gpx", stops, outcome.flight)
    revisit.write_plan(folder / "revisit.plan", flown(outcome.stops, start), outcome.flight, start)


def _put_in_place(folder: Path, output: Path) -> None:
    """The last survey's zones go too: a sprayer must not be given a disease that is no longer there."""
    pictures = filter(is_finding_picture, (output / PICTURE_FOLDER).glob("*.jpg"))
    stale = {*geofiles.shapefiles_of(output / _ZONES), *pictures, output / _CHANGES}
    for path in sorted(folder.rglob("*")):
        if path.is_dir():
            (output / path.relative_to(folder)).mkdir(exist_ok=True)
        else:
            stale.discard(path.replace(output / path.relative_to(folder)))
    for path in stale:
        path.unlink(missing_ok=True)
