"""Teaches a class: one new prototype that claims its examples and leaves the remembered ones as they were.

The loss is the cross-entropy against the examples' classes and the old answers for the memory. Scores
come from the model's own head, which ONNX Runtime cannot differentiate. The slope is therefore that
of a plain cosine score, which the head's is close to, and each step corrects the last one's error.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leafscout.core.arrays import Floats, Ints
from leafscout.inference.discriminants import Discriminants
from leafscout.inference.model import Prototypes
from leafscout.inference.verdict import class_probabilities
from leafscout.learning.prototypes import HeadFunction, appended, odds_of, unit

_STEPS = 20
_FIRST_STEP = 0.15
"""How far a prototype turns, in radians. The steps shrink to nothing."""
_MOMENTUM = 0.5
_BALANCING_ROUNDS = 12
_KEEP = 4.0
"""The weight of the whole memory, where the examples of one class together have 1."""
_SHRINKAGE = 1.0
"""What is added to the memory's variance in every direction, in units of the mean variance."""
_STEEPNESS, _NEUTRAL = 8.0, 0.6
"""A discriminant rises by the first from the memory's mean to the examples', and is zero this far along."""


@dataclass(frozen=True)
class Examples:
    """Embeddings, each with the class that it must get."""

    embeddings: Floats
    classes: Ints
    weights: Floats


def fit_prototypes(head: HeadFunction, old: Prototypes, examples: Examples, memory: Floats) -> Prototypes:
    """Return the old prototypes, followed by one for each class of the examples."""
    classes, taught = np.unique(examples.classes), len(examples.classes)
    kept = np.vstack([memory, _blends(memory)])
    embeddings = np.vstack([examples.embeddings, kept]).astype(np.float32)
    scores, placed = head(embeddings, old)
    own = (examples.classes[:, None] == classes) * examples.weights[:, None]
    own /= own.sum(axis=0)
    weights = np.concatenate([own.sum(axis=1), np.full(len(kept), _KEEP / len(kept))])[:, None]
    answers = class_probabilities(scores[taught:], old)
    wanted = np.vstack([np.sign(own), answers @ (np.arange(answers.shape[1])[:, None] == classes)])

    vectors = unit(own.T @ placed[:taught] - placed[taught:].mean(axis=0))
    offsets, momentum = np.zeros(len(classes)), np.zeros_like(vectors)
    for step in range(_STEPS, -1, -1):
        scores, placed = head(embeddings, appended(old, vectors, offsets, classes))
        raised, pulls = _balance(odds_of(scores), old.classes[:, None] == classes, wanted, weights)
        slopes = pulls.T.astype(np.float32) @ placed
        momentum = _MOMENTUM * momentum + unit(slopes - vectors * (slopes * vectors).sum(1, keepdims=True))
        vectors, offsets = unit(vectors + _FIRST_STEP * step / _STEPS * momentum), offsets + raised
    return appended(old, vectors, offsets, classes)


def fit_discriminants(examples: Examples, memory: Floats, first_prototype: int) -> Discriminants:
    """Return Fisher's discriminant against the memory, for each prototype that `fit_prototypes` adds."""
    classes, centre, spread = np.unique(examples.classes), memory.mean(axis=0), np.cov(memory.T)
    own = (examples.classes[:, None] == classes) * examples.weights[:, None]
    apart = (own / own.sum(axis=0)).T @ examples.embeddings - centre
    weights = np.linalg.solve(spread + _SHRINKAGE * spread.diagonal().mean() * np.eye(len(centre)), apart.T).T
    weights *= _STEEPNESS / (weights * apart).sum(axis=1, keepdims=True)
    numbers = first_prototype + np.arange(len(classes))
    return Discriminants(numbers, weights, -weights @ centre - _STEEPNESS * _NEUTRAL)


def _blends(memory: Floats) -> Floats:
    """Mix remembered patches in pairs: pictures that a model has not seen fall between its classes."""
    chance = np.random.default_rng(0)
    share = chance.uniform(0.2, 0.5, (len(memory), 1))
    blends: Floats = memory * (1 - share) + chance.permutation(memory) * share
    return blends


def _balance(
    odds: Floats, same_class: NDArray[np.bool_], wanted: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return how much to add to the new prototypes' offsets, and how each row then pulls on their scores.

    An offset is right when its prototype gets as much probability, over all rows, as is due to it.
    `same_class` is old prototypes x new ones.
    """
    old, new = np.hsplit(odds, [len(same_class)])
    old_total, old_own, raised = old.sum(axis=1, keepdims=True), old @ same_class, np.zeros(new.shape[1])
    for _ in range(_BALANCING_ROUNDS):
        now = new * np.exp(raised)
        got = weights * now / (old_total + now.sum(axis=1, keepdims=True))
        due = weights * wanted * now / (old_own + now)
        raised += np.log(due.sum(axis=0) / got.sum(axis=0))
    return raised, due / due.sum(axis=0) - got / got.sum(axis=0)
