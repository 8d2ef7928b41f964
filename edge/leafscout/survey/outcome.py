"""What a survey has come to, once everything is counted."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

from leafscout.core.terminal import printable
from leafscout.findings.advice import AdviceBook
from leafscout.geo.earth import Plane
from leafscout.geo.pose import LatLon
from leafscout.survey.changes import Changes
from leafscout.survey.route import FLOWN_WITHIN_M, Flight, Stop
from leafscout.survey.spots import Spot
from leafscout.survey.stress import Patch
from leafscout.survey.tally import Site, Tally
from leafscout.survey.zones import Zone, is_vague

GUESS_COLOUR = "#5f6368"
_COLOURS = ("#d5281b", "#6a3d9a", "#0067b1", "#c2188b", "#8a4b08", "#008080", "#b85800", "#222a68", "#6b6b00")
_URGENCIES = ("same_day", "two_days", "days", None)


@dataclass(frozen=True)
class Group:
    """The findings of one disease, or all those whose name is a guess."""

    key: str
    """The id of its section, and the class of its marks."""
    name: str
    colour: str
    label: str | None
    spots: Sequence[Spot]

    @property
    def guesses(self) -> list[tuple[str, int]]:
        """The labels that are guessed, commonest first, with their counts."""
        return Counter(spot.label for spot in self.spots if not spot.identified).most_common()


@dataclass(frozen=True)
class Stress:
    """A stressed patch, as the report and the files name it."""

    tag: str
    site: Site
    patch: Patch

    @property
    def place(self) -> LatLon:
        """Where to look."""
        heart = self.patch.heart
        lat, lon = self.site.plane.lat_lon(heart.x, heart.y)
        return round(lat, 8), round(lon, 8)

    @property
    def description(self) -> str:
        """How it departs from its field."""
        patch = self.patch
        return (
            f"{patch.yellow:.0%} yellow and {patch.cover:.0%} cover, "
            f"where the field has {patch.usual_yellow:.0%} and {patch.usual_cover:.0%}"
        )


@dataclass(frozen=True)
class Outcome:
    """What every file of a survey is written from."""

    tally: Tally
    advice: AdviceBook
    zones: Sequence[Zone]
    flight: Flight
    changes: Changes | None = None

    @cached_property
    def groups(self) -> list[Group]:
        """The identified diseases, most urgent first, and then the guesses."""
        by_label: defaultdict[str | None, list[Spot]] = defaultdict(list)
        for spot in sorted(self.tally.spots, key=lambda spot: -spot.best.confidence):
            by_label[spot.label if spot.identified else None].append(spot)
        urgency = {label: _URGENCIES.index(entry.urgency) for label, entry in self.advice.labels.items()}
        labels = sorted(
            filter(None, by_label), key=lambda label: (urgency.get(label, len(_URGENCIES)), label)
        )
        groups = [
            Group(f"d{number}", self.name_of(label), colour, label, by_label[label])
            for number, (label, colour) in enumerate(zip(labels, cycle(_COLOURS)))
        ]
        guesses = [Group("guess", "Diseased, not identified", GUESS_COLOUR, None, by_label[None])]
        return groups + (guesses if by_label[None] else [])

    @cached_property
    def stresses(self) -> list[Stress]:
        """The largest of each site first."""
        patches = ((site, patch) for site in self.tally.sites for patch in site.patches)
        return [Stress(f"S{number}", *pair) for number, pair in enumerate(patches, 1)]

    @cached_property
    def stops(self) -> list[Stop]:
        """The places to look at, those that only a closer look can explain first."""
        return list(self._stops())

    @property
    def start(self) -> LatLon:
        """Where the survey began, unless that is a stray position far from most stops."""
        origins = [(site.plane.lat, site.plane.lon) for site in self.tally.sites]
        if not self.stops:
            return origins[0] if origins else (0.0, 0.0)
        middle = sorted((stop.lat, stop.lon) for stop in self.stops)[len(self.stops) // 2]
        near = (at for at in origins if math.hypot(*Plane(*middle).east_north(*at)) < FLOWN_WITHIN_M / 2)
        return next(near, middle)

    def name_of(self, label: str, identified: bool = True) -> str:
        """Return a label as a person would say it. A run's log does not keep the label of a glimpse."""
        return printable(self.advice.name_of(label or "disease")) + ("" if identified else "?")

    def _stops(self) -> Iterator[Stop]:
        for stress in self.stresses:
            note = f"{stress.patch.shape.area:,.0f} m²: {stress.description}"
            yield Stop(stress.tag, "Stress", "stress", *stress.place, note)
        for number, glimpse in enumerate(self.tally.glimpses, 1):
            if at := glimpse.best.position:
                name = self.name_of(glimpse.best.label, False)
                yield Stop(f"U{number}", name, "unconfirmed", at.lat, at.lon, "Seen too briefly to confirm")
        for spot in (spot for group in self.groups for spot in group.spots):
            if (at := spot.position) and not is_vague(spot):
                name, note = self.name_of(spot.label, spot.identified), f"Within {at.accuracy_m or 0:.1f} m"
                yield Stop(str(spot.number), name, "finding", at.lat, at.lon, note)
        for former, change in self.changes.missing if self.changes else ():
            if change == "not_checked":
                name, at = self.name_of(former.label, former.identified), former.position
                yield Stop(
                    f"E{former.number}", name, change, at.lat, at.lon, "Found earlier, not checked since"
                )
