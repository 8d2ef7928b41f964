"""Linear tests that `learn` puts beside its prototypes.

A prototype is compared by cosine, which small differences hardly move, so a new disease would take the
names of every doubtful leaf. A discriminant can weigh those differences as heavily as it needs to.
"""

from dataclasses import dataclass, replace

import numpy as np

from leafscout.core.arrays import Floats, Ints
from leafscout.core.errors import ModelError
from leafscout.inference.model import Model, pack_arrays

_NAME = "discriminants"
_MOST_ADDED = 0.8
"""A discriminant can veto its prototype, but hardly help it, since it learns the camera with the disease."""


@dataclass(frozen=True)
class Discriminants:
    """Each adds a linear function of the embedding to one prototype's score."""

    prototypes: Ints
    weights: Floats
    """Discriminants x embedding width."""
    biases: Floats

    @classmethod
    def of(cls, model: Model) -> "Discriminants":
        """Return a model's. One that has learned no class has none."""
        count, width = model.prototypes.vectors.shape
        if f"{_NAME}.npz" not in model.parts:
            return cls(np.zeros(0, int), np.zeros((0, width), np.float32), np.zeros(0, np.float32))
        try:
            read = cls(**model.arrays(_NAME))
            read.applied(np.zeros((1, count), np.float32), np.zeros((1, width), np.float32))
        except (IndexError, TypeError, ValueError) as error:
            fault = f"the discriminants of model {model.manifest.name} do not fit its prototypes"
            raise ModelError(fault, "run `leafscout learn` again") from error
        return read

    def applied(self, scores: Floats, embedding: Floats) -> Floats:
        """Return the head's scores with the discriminants added."""
        if not len(self.prototypes):
            return scores
        scores = scores.copy()
        scores[:, self.prototypes] += np.minimum(embedding @ self.weights.T + self.biases, _MOST_ADDED)
        return scores

    def added_to(self, model: Model) -> Model:
        """Return the model with these after those that it has."""
        old = vars(Discriminants.of(model))
        arrays = {
            name: np.concatenate([old[name], new], dtype=old[name].dtype) for name, new in vars(self).items()
        }
        return replace(model, parts={**model.parts, f"{_NAME}.npz": pack_arrays(arrays)})
