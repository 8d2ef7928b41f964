"""What both ways of learning do with prototypes."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from leafscout.core.arrays import Floats
from leafscout.inference.discriminants import Discriminants
from leafscout.inference.model import Model, Prototypes

HeadFunction: TypeAlias = Callable[[Floats, Prototypes], tuple[Floats, Floats]]
"""From embeddings to `scores` and `placed`, as `PatchOutputs` has them."""


def scoring_as(model: Model, head: HeadFunction) -> HeadFunction:
    """Return the head with a model's discriminants. It takes that model's prototypes, and any after them."""
    discriminants = Discriminants.of(model)

    def score(embedding: Floats, prototypes: Prototypes) -> tuple[Floats, Floats]:
        scores, placed = head(embedding, prototypes)
        return discriminants.applied(scores, embedding), placed

    return score


def appended(old: Prototypes, vectors: Floats, offsets: ArrayLike, classes: ArrayLike) -> Prototypes:
    """Return the old prototypes, unchanged, followed by one or more new ones."""
    return Prototypes(
        np.vstack([old.vectors, vectors]).astype(np.float32),
        np.hstack([old.offsets, offsets]).astype(np.float32),
        np.hstack([old.classes, classes]).astype(old.classes.dtype),
    )


def odds_of(scores: Floats) -> Floats:
    """Return numbers that are, within each row, in proportion to the prototypes' probabilities."""
    odds: Floats = np.exp(scores.astype(np.float64) - scores.max(axis=1, keepdims=True))
    return odds


def unit(vectors: Floats) -> Floats:
    """Return the vectors at length 1."""
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
    return scaled
