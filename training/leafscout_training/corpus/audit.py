"""Looks at every photograph before training: what there is, what cannot be read, and what would leak."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from leafscout.core.errors import PictureError
from leafscout.core.terminal import printable, progress, table
from leafscout.datasets.photos import SPLITS, Split
from leafscout.sources.pictures import load_picture
from leafscout_training.corpus.duplicates import Fingerprint, Lookalikes, fingerprint
from leafscout_training.corpus.entries import Entry

_PRECEDENCE: tuple[Split, ...] = ("test", "train", "val")
"""The first split to have a picture keeps it: a test set stays whole, and a `val` copy measures nothing."""

_SHOWN = 10


@dataclass(frozen=True)
class Audit:
    """The photographs that can be used, and a line for each that cannot."""

    entries: tuple[Entry, ...]
    unreadable: tuple[str, ...]
    crossing: tuple[str, ...]

    def report(self, shown: int | None = _SHOWN) -> str:
        """Return the counts by set and by label, and up to `shown` files of each kind that was left out."""
        by_set = Counter((str(e.source.path), e.photo.split) for e in self.entries)
        by_label = Counter(
            (label, e.photo.split) for e in self.entries for label in e.photo.labels or {"(no label)"}
        )
        rows: list[Sequence[object]] = []
        for heading, counts in (("set", by_set), ("label", by_label)):
            names = sorted({name for name, _ in counts})
            rows += [(heading, *SPLITS), *((n, *(counts[n, s] for s in SPLITS)) for n in names), ("",) * 4]
        lines = [table(rows)]
        for heading, files in (("Unreadable", self.unreadable), ("Also in another split", self.crossing)):
            lines.append(f"{heading}, left out: {len(files)}" if files else f"{heading}: none")
            lines += [f"  {printable(line)}" for line in files[:shown]]
            lines += [f"  and {len(files) - shown} more"] if shown and files[shown:] else []
        return "\n".join(lines)


def audit(entries: Sequence[Entry]) -> Audit:
    """Decode every picture, and leave out any that is damaged, or whose copy or group is in another split."""
    with ThreadPoolExecutor() as pool:
        looks = list(progress(pool.map(_look, entries), total=len(entries)))
    readable = {place: look for place, look in enumerate(looks) if not isinstance(look, PictureError)}
    earlier, groups, crossing = Lookalikes(), dict[tuple[Path, str | None], Path](), {}
    for split in _PRECEDENCE:
        members = [place for place in readable if entries[place].photo.split == split]
        for place in members:
            photo, source = entries[place].photo, entries[place].source
            if other := earlier.find(readable[place]):
                crossing[place] = f"{photo.path} ({split}) looks the same as {other}"
            elif photo.group and (other := groups.get((source.path, photo.group))):
                crossing[place] = f"{photo.path} ({split}) is of one group with {other}"
        for place in (place for place in members if place not in crossing):
            earlier.add(entries[place].photo.path, readable[place])
            groups[entries[place].source.path, entries[place].photo.group] = entries[place].photo.path
    return Audit(
        tuple(entries[place] for place in readable if place not in crossing),
        tuple(str(look) for look in looks if isinstance(look, PictureError)),
        tuple(crossing.values()),
    )


def _look(entry: Entry) -> Fingerprint | PictureError:
    try:
        return fingerprint(load_picture(entry.photo.path))
    except PictureError as error:
        return PictureError(str(error))  # Without its traceback, which holds the pixels.
