"""Where to treat: the ground around the findings of each identified disease."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import shapely

from leafscout.findings.advice import AdviceBook
from leafscout.survey.coverage import areas_of
from leafscout.survey.spots import Spot
from leafscout.survey.tally import Site

VAGUE_M = 25
"""A phone indoors may state hundreds of metres, and its zone would be the whole farm."""


@dataclass(frozen=True)
class Zone:
    """One connected area, in its site's metres."""

    number: int
    site: Site
    label: str
    shape: shapely.Polygon
    spots: Sequence[Spot]
    spray: bool
    """False for a virus, whose plants are removed."""

    @property
    def findings(self) -> int:
        """How many lie in it."""
        return len(self.spots)


def is_vague(spot: Spot) -> bool:
    """Say whether a finding has a position that is too rough to treat by."""
    return bool(spot.position and (spot.position.accuracy_m or 0) > VAGUE_M)


def treatment_zones(sites: Sequence[Site], advice: AdviceBook, margin_m: float) -> Iterator[Zone]:
    """Yield zones that reach `margin_m` beyond wherever a finding's leaf may be. A guess makes none."""
    numbers = count(1)
    for site in sites:
        discs: defaultdict[str, list[tuple[shapely.Point, float, Spot]]] = defaultdict(list)
        for spot in site.spots:
            if spot.identified and spot.position and not is_vague(spot):
                radius_m = (spot.position.accuracy_m or 0) + spot.best.span_m / 2 + margin_m
                discs[spot.label].append((shapely.Point(site.point(spot.position)), radius_m, spot))
        for label, around in sorted(discs.items()):
            entry = advice.labels.get(label)
            spray = not ("virus" in label.lower() or (entry and entry.kind == "virus"))
            centres = shapely.STRtree([centre for centre, *_ in around])
            joined = shapely.union_all([centre.buffer(radius_m, 6) for centre, radius_m, _ in around])
            for shape in areas_of(joined).geoms:
                spots = [around[n][2] for n in sorted(centres.query(shape, "contains"))]
                yield Zone(next(numbers), site, label, shape, spots, spray)
