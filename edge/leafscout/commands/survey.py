"""`leafscout survey`: from a flight, or a run's state directory, to maps, tables and a report."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from leafscout.commands.options import add_model_options, between, moment, open_detector
from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable

if TYPE_CHECKING:
    from leafscout.findings.advice import AdviceBook
    from leafscout.sources.listing import Media
    from leafscout.survey.tally import Tally

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="photographs, videos, orthomosaics, folders or a state directory",
    )
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="where to write the survey")
    add("--margin", type=between(0, 1000), default=1.0, metavar="METRES", help="around zones (default: 1)")
    add("--advice", type=Path, metavar="FILE", help="an advice file in place of the shipped one")
    add("--since", type=moment, metavar="TIME", help="leave out what a run saw before this date or time")
    add("--since-survey", type=Path, metavar="DIR", help="compare with an earlier survey of this ground")
    add("--timezone", type=_time_zone, metavar="NAME", help="of the field, such as Europe/Rome")
    add("--interval", type=between(0, 3600), default=0.0, metavar="SECONDS", help="between a video's frames")
    add = parser.add_argument_group("what the files do not say").add_argument
    add("--fov", type=between(1, 169), metavar="DEGREES", help="field of view along the longer side")
    add("--pixels", type=between(16, 100_000), metavar="N", help="along that side, for the flight plan")
    add("--height", type=between(0.2, 1000), metavar="METRES", help="of the lens above the ground")
    add(
        "--canopy",
        type=between(0, 100),
        default=0.0,
        metavar="METRES",
        help="of the leaves above the ground",
    )
    add("--heading", type=between(-360, 360), metavar="DEGREES", help="clockwise from true north")
    add("--pitch", type=between(-90, 90), metavar="DEGREES", help="of the camera; -90 is straight down")
    add("--accuracy", type=between(0.01, 1000), metavar="METRES", help="of the receiver (default: 3)")
    add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    from leafscout.findings.advice import load_advice
    from leafscout.survey import summary
    from leafscout.survey.changes import read_earlier
    from leafscout.survey.runs import is_state_dir, survey_run
    from leafscout.survey.writing import Wishes, write_survey

    if args.pixels and not args.fov:
        raise LeafscoutError("--pixels describes a camera only together with --fov: give both")
    paths = list({path.resolve(): path for path in args.paths}.values())
    media = _list([path for path in paths if not is_state_dir(path)])
    earlier = read_earlier(args.since_survey) if args.since_survey else None
    wishes = Wishes(load_advice(args.advice), args.margin, args.canopy, earlier, args.timezone)

    def fill(tally: "Tally") -> None:
        if media or args.pixels:
            _examine(media, args, wishes.advice, tally)
        for state_dir in filter(is_state_dir, paths):
            survey_run(state_dir, tally, args.since)

    outcome = write_survey(args.output, wishes, fill)
    for notice in summary.notices(outcome.tally):
        log.warning("%s", notice)
    print(summary.headline(outcome))
    for group in outcome.groups:
        guessed = summary.guessed(group, outcome)
        print(f"{len(group.spots):8,}  {group.name}", guessed, sep="" if group.label else ": ")
    for line in filter(None, (summary.changed(outcome), outcome.stops and outcome.flight.advice)):
        print(line)
    print(f"Report: {printable(args.output / 'report.html')}")
    return 1 if outcome.tally.unreadable.count else 0


def _examine(
    media: "Sequence[Media]", args: argparse.Namespace, advice: "AdviceBook", tally: "Tally"
) -> None:
    from leafscout.findings.georeferencing import Georeferencer
    from leafscout.findings.pipeline import Equipment
    from leafscout.geo.optics import focal_of_view
    from leafscout.geo.settings import Mount, PositionSettings
    from leafscout.survey.flights import Method, survey_media

    mount = Mount(
        fov_deg=args.fov,
        height_m=args.height,
        canopy_m=args.canopy,
        heading_deg=args.heading,
        pitch_deg=args.pitch,
    )
    with open_detector(args) as detector:
        equipment = Equipment(detector, Georeferencer(PositionSettings(accuracy_m=args.accuracy)), advice)
        method = Method(equipment, mount, args.leaf_px, args.interval, args.accuracy)
        survey_media(media, method, tally)
        if args.pixels:
            tally.sharp_m = method.sharp_m(focal_of_view(args.fov) * args.pixels)


def _time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError) as error:
        raise argparse.ArgumentTypeError("give a time zone such as Europe/Rome") from error


def _list(paths: Sequence[Path]) -> "list[Media]":
    """List each file once. Cameras reuse their names, so those of several folders get the folder's."""
    from leafscout.sources.listing import list_media, without_twins
    from leafscout.survey.writing import is_finding_picture

    files: dict[Path, Media] = {}
    for path in paths:
        prefix = f"{path.resolve().name}/" if len(paths) > 1 and path.is_dir() else ""
        for media in list_media(path, twins=True).media:
            if not (is_finding_picture(media.path) and path.is_dir()):
                files.setdefault(media.path.resolve(), replace(media, name=prefix + media.name))
    kept = without_twins(list(files.values()))
    if twins := len(files) - len(kept):
        log.warning("passing over %d thermal picture(s), edited copies or Live Photo clips", twins)
    return list(kept)
