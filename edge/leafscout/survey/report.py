"""The report: one file that asks nothing of the network, and reads without its script."""

import base64
import hashlib
from datetime import tzinfo
from itertools import islice, zip_longest
from pathlib import Path

import shapely

from leafscout.core.errors import PictureError
from leafscout.core.html import static_text, templates
from leafscout.core.images import encode_jpeg, shrink_to_fit
from leafscout.core.times import parse_time
from leafscout.sources.pictures import decode_bytes
from leafscout.survey import mapping, summary
from leafscout.survey.outcome import Outcome
from leafscout.survey.route import FLOWN_WITHIN_M, MOST_FLOWN, TRANSIT_M, in_order
from leafscout.survey.spots import Spot
from leafscout.survey.tally import NAMES_KEPT, picture_name
from leafscout.survey.zones import Zone

MOST_CARDS = 1000
_MOST_ROWS = 200
_MOST_MAPS = 12
_PICTURE_BYTES = 3_500_000
"""For all pictures together. The page, and then the mail, each make them a third larger."""
_SIDES_PX = (384, 256, 192, 144, 112, 80, 56)
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(path: Path, outcome: Outcome, zone: tzinfo | None) -> None:
    """Write the page beside the findings' pictures. Without a zone, times are in this computer's."""
    tally = outcome.tally
    in_turn = (spot.number for row in zip_longest(*(g.spots for g in outcome.groups)) for spot in row if spot)
    carded = set(islice(in_turn, MOST_CARDS))
    allowance = _PICTURE_BYTES // max(len(carded) + min(len(tally.glimpses), _MOST_ROWS), 1)

    def picture(spot: Spot) -> str | None:
        return (
            _embedded((path.parent / picture_name(spot)).read_bytes(), allowance)
            if spot.has_picture
            else None
        )

    def local(time: str, pattern: str = "%Y-%m-%d %H:%M") -> str:
        return parse_time(time).astimezone(zone).strftime(pattern)

    script = static_text(__package__, "card.js", "map.js", "report.js")
    pages = templates(
        __package__,
        picture=picture,
        embedded=lambda jpeg: jpeg and _embedded(jpeg, allowance),
        local=local,
        count=summary.count,
        area=summary.area,
        thousands="{:,}".format,
    )
    page = pages.get_template("report.html").render(
        policy=f"{_POLICY}; script-src 'sha256-{_base64(hashlib.sha256(script.encode()).digest())}'",
        style=static_text(__package__, "base.css", "map.css", "report.css"),
        script=script,
        outcome=outcome,
        tally=tally,
        advice=outcome.advice,
        summary=summary,
        mapping=mapping,
        maps=mapping.survey_maps(outcome, carded),
        carded=carded,
        route=[stop.tag for stop in in_order(outcome.stops[:_MOST_ROWS], outcome.start)],
        zone_of={spot.number: own for own in outcome.zones for spot in own.spots},
        overlaps=_overlaps(list(outcome.zones)),
        most={"rows": _MOST_ROWS, "maps": _MOST_MAPS, "names": NAMES_KEPT, "flown": MOST_FLOWN},
        transit_m=TRANSIT_M,
        flown_within_m=FLOWN_WITHIN_M,
    )
    path.write_text(page, "utf-8", "backslashreplace")


def _overlaps(zones: list[Zone]) -> dict[int, list[int]]:
    """Return, by a zone's number, the zones of other diseases that share ground with it."""
    tree = shapely.STRtree([zone.shape for zone in zones])
    return {
        zone.number: sorted(
            zones[n].number
            for n in tree.query(zone.shape, "intersects")
            if zones[n].site is zone.site and zones[n] is not zone
        )
        for zone in zones[:_MOST_ROWS]
    }


def _embedded(jpeg: bytes, allowance: int) -> str | None:
    """Return the largest copy of a picture that keeps to its allowance of bytes."""
    try:
        image_rgb = decode_bytes(jpeg, "a finding's picture")
    except PictureError:
        return None
    for side_px in _SIDES_PX:
        if len(jpeg := encode_jpeg(shrink_to_fit(image_rgb, side_px), 75)) <= allowance:
            break
    return f"data:image/jpeg;base64,{_base64(jpeg)}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
