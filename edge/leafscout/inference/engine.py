"""The one interface behind which ONNX Runtime and TensorRT run a model's networks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, get_args, runtime_checkable

from leafscout.core.errors import EngineError

if TYPE_CHECKING:
    from leafscout.core.arrays import Floats, Image
    from leafscout.core.boxes import Box, Size

Backend: TypeAlias = Literal["auto", "tensorrt", "cpu"]
Precision: TypeAlias = Literal["int8", "fp16", "fp32"]
Stage: TypeAlias = Literal["scout", "classifier"]
STAGES: tuple[Stage, ...] = get_args(Stage)
BACKENDS: tuple[Backend, ...] = get_args(Backend)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

PLANT, LESION, LEAF_SIZE, REACH = 0, 1, 2, slice(3, 7)
"""The scout's channels for each cell: two logits, then the width of the leaves there and the distances
left, up, right and down to the edges of the diseased leaf, as logarithms of a length in cells."""

ATTENTION, LEAF_SHARE, LESION_SHARE = 0, 1, 2
"""The channels of a patch's maps."""


class StageError(EngineError):
    """One of the two networks cannot be used in its present precision."""

    def __init__(self, stage: Stage, fault: str) -> None:
        super().__init__(fault)
        self.stage = stage


@dataclass(frozen=True)
class EngineInfo:
    """What is really running, for logs and `stats`."""

    backend: Literal["tensorrt", "cpu"]
    precision: Precision
    """Of both networks, or else of the one that had to step down further."""
    note: str | None = None
    """Why this is not what was asked for, if it is not."""
    scout_precision: Precision | None = None
    classifier_precision: Precision | None = None
    """These two are given once either network has stepped down."""


@dataclass(frozen=True)
class PatchOutputs:
    """The classifier's outputs, with one row for each patch."""

    scores: Floats
    """A logit for each prototype."""
    embedding: Floats
    """The pooled features, which do not depend on the prototypes."""
    placed: Floats
    """The unit vector that is compared with the prototypes."""
    maps: Floats
    """3 x rows x columns: attention weights, and the share of each token that is leaf and is lesion."""


class Engine(Protocol):
    """Runs the networks on one frame at a time. The arrays that it returns belong to the caller."""

    @property
    def info(self) -> EngineInfo:
        """Say what is running."""

    def prepare(self, size_wh: Size, levels: Sequence[Size]) -> None:
        """Get ready for a camera that will send many frames of this size."""

    def load(self, image_rgb: Image, levels: Sequence[Size]) -> None:
        """Take the frame that `scan` and `classify` read. Each level is shrunk from the one before."""

    def scan(self, level: int, window: Box) -> Floats:
        """Return the scout's channels x rows x columns for a window of one level.

        The window is in the level's pixels, its edges are multiples of `ALIGN_PX`, and no side is
        longer than `LONGEST_WINDOW_PX`.
        """

    def classify(self, boxes: Sequence[Box]) -> PatchOutputs:
        """Cut one or more boxes from the frame, as `cut_patch` does, and classify each."""

    def close(self) -> None:
        """Give back the device's memory."""


@runtime_checkable
class Glancing(Protocol):
    """An engine that may be able to classify a patch more cheaply, from a smaller view."""

    def glance(self, boxes: Sequence[Box]) -> PatchOutputs | None:
        """Answer as `classify` does, from views of the model's `glance_px`, or return None."""


@runtime_checkable
class LookingAhead(Protocol):
    """An engine that can fetch the next frame while it works on this one."""

    def look_ahead(self, upcoming: Callable[[], Image | None]) -> None:
        """Take a function that returns the frame that will be loaded next, if that has arrived."""
