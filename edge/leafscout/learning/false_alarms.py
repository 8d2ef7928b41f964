"""Suppresses a farm's false alarms with the least change that does it.

Fitting `healthy` as a new class is fitted would also claim the farm's faintly diseased leaves, of which
the memory has none. So each false alarm gets a narrow prototype, and the farm one weak, broad one.
"""

from collections.abc import Sequence

import numpy as np

from leafscout.core.arrays import Floats
from leafscout.inference.model import Prototypes
from leafscout.inference.verdict import class_probabilities
from leafscout.learning.prototypes import HeadFunction, appended, odds_of, unit

_MOST_NARROW = 24
_ALARMING = 0.4
"""An example gets a narrow prototype while its wrong answers have this much probability."""
_SUPPRESSED = 0.2
"""What that prototype leaves them. Any less, and it would reach the faintly diseased leaves of the farm."""
_UNEASY = 0.1
"""There is no broad prototype unless some example's wrong answers have this much."""
_BROAD_ODDS = 0.08
"""The broad prototype against all the old ones together, for a typical doubtful example."""
_CLEAR_CASE = 0.8
MOST_LOST = 0.01
"""A prototype that takes more of the memory's clear cases is left out: its photograph may be misfiled."""
_LOOK_ALIKE = 0.95
"""The cosine from which other examples are left out with it."""


def suppress_false_alarms(
    head: HeadFunction, old: Prototypes, examples: Floats, number: int, wrong: Sequence[int], memory: Floats
) -> Prototypes:
    """Return the old prototypes, and new ones of class `number` that keep the examples out of `wrong`."""

    def doubts(embeddings: Floats, prototypes: Prototypes) -> tuple[Floats, Floats]:
        scores, placed = head(embeddings, prototypes)
        return class_probabilities(scores, prototypes)[:, wrong].sum(axis=1), placed

    def gaps(embeddings: Floats, prototypes: Prototypes, vector: Floats) -> Floats:
        """Return the offset at which `vector` would be as likely as all the others, for each embedding."""
        odds = odds_of(head(embeddings, appended(prototypes, vector, 0, number))[0])
        logarithms: Floats = np.log(odds[:, :-1].sum(axis=1) / odds[:, -1])
        return logarithms

    def spares_memory(vector: Floats, offset: float) -> bool:
        return not len(guarded) or float(np.mean(gaps(guarded, old, vector) < offset)) <= MOST_LOST

    remembered, remembered_placed = doubts(memory, old)
    clear = remembered > _CLEAR_CASE
    guarded, new, trusted = memory[clear], old, np.ones(len(examples), bool)
    for _ in range(_MOST_NARROW):
        doubt, placed = doubts(examples, new)
        worst = int((doubt * trusted).argmax())
        if doubt[worst] * trusted[worst] < _ALARMING:
            break
        vector = placed[worst]
        offset = gaps(examples[[worst]], new, vector)[0] + np.log(doubt[worst] / _SUPPRESSED - 1)
        if spares_memory(vector, offset):
            new = appended(new, vector, offset, number)
        else:
            trusted &= placed @ vector < _LOOK_ALIKE

    doubt, placed = doubts(examples, old)
    weights = np.minimum(doubt, 0.5) * trusted
    if weights.max() < _UNEASY or not len(guarded):
        return new
    vector = unit(np.average(placed, 0, weights) - remembered_placed[clear].mean(axis=0))
    offset = np.average(gaps(examples, old, vector), weights=weights) + np.log(_BROAD_ODDS)
    return appended(new, vector, offset, number) if spares_memory(vector, offset) else new
