"""The recipe: everything that decides what `leafscout train` makes."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat

from leafscout.core.settings import Settings
from leafscout.inference.model import Thresholds
from leafscout_network.hybrid import Architecture


class Source(Settings):
    """One set of photographs."""

    path: Path
    credit: str = ""
    share: float = Field(default=1.0, gt=0)
    """Of each batch, against the other sources' shares."""
    kind: Literal["leaves", "plain", "scene", "ground"] = "leaves"
    """`plain` leaves lie on a plain ground and can be cut out. A `scene` has no one subject.
    `ground` is a scene from above, in which whatever is not green is bare."""
    label: str | None = None
    """For every photograph that has none of its own."""
    rename: dict[str, str] = Field(default_factory=dict)
    leaf_px: float = Field(default=100, gt=0)
    """The usual width of a leaf in a scene."""
    test: bool = False
    """Set a fifth aside for testing, if the set has no test split."""
    held_out: str | None = None
    """A pattern for the file names of a site that is never trained on, and so can set the thresholds."""

    @property
    def is_scene(self) -> bool:
        return self.kind in ("scene", "ground")


class Parts(Settings):
    """Boxes in the sources' photographs, which show something other than the photograph's label."""

    boxes: Path
    """A CSV file, relative to the recipe: `file` below the data root, then x0, y0, x1, y1 from 0 to 1.
    A box with no `label` holds a fruit or a stem."""
    share: float = Field(default=1.0, gt=0)


class Augmentation(Settings):
    """The share of views that get each change. All are rotated, flipped, zoomed, sheared and cropped."""

    harsh: float = Field(default=0.75, ge=0, le=1)
    """Colour casts, uneven light, glare, blur, noise and JPEG blocks. The rest vary only a little."""
    sun: float = Field(default=0.25, ge=0, le=1)
    """Of the harsh views: overexposed and yellowed, or shining with the sky."""
    shade: float = Field(default=0.12, ge=0, le=1)
    """Of the harsh views: in deep shade."""
    video: float = Field(default=0.0, ge=0, le=1)
    """Of the harsh views: drained of colour and smeared, as by a video that has too few bits."""
    small: float = Field(default=0.35, ge=0, le=1)
    """Of the classifier's views: with as few pixels as a distant leaf has."""
    grow_light: float = Field(default=0.06, ge=0, le=1)
    cut_out: float = Field(default=0.5, ge=0, le=1)
    """Of plain leaves: put on a scene."""
    inset: float = Field(default=0.15, ge=0, le=1)
    """Of other leaves: shown off-centre among other foliage, as the scout may propose them."""
    graft: float = Field(default=0.0, ge=0, le=1)
    """Of the classifier's clean views of foliage: given the lesions of a plain leaf, and so diseased."""
    inversion: float = Field(default=0.0, ge=0, le=1)


class Schedule(Settings):
    """AdamW with a warm-up and a cosine decay."""

    steps: int = Field(default=400, ge=0)
    batch: int = Field(default=32, ge=2)
    """For each process."""
    learning_rate: float = Field(default=1e-3, gt=0)
    backbone_rate: float = Field(default=5e-5, gt=0)
    """For the backbone's last layers."""
    first_layer_share: float = Field(default=0.1, gt=0, le=1)
    """The rate of the backbone's first layers, as a share of `backbone_rate`."""
    frozen: float = Field(default=0.66, ge=0, le=1)
    """The share of the backbone's weights, from its input on, that does not learn."""
    weight_decay: float = Field(default=0.05, ge=0)


class ScoutSchedule(Schedule):
    """The scout is small, so all of it learns."""

    steps: int = Field(default=200, ge=0)
    batch: int = Field(default=8, ge=2)
    backbone_rate: float = Field(default=3e-4, gt=0)
    first_layer_share: float = Field(default=0.5, gt=0, le=1)
    frozen: float = Field(default=0, ge=0, le=1)
    rounds: int = Field(default=1, ge=1)
    """Each further round goes on from the mean of those before, and joins it."""


class ScoutAlone(ScoutSchedule):
    """Further steps on the scenes' labels only, which a CPU can afford."""

    share: float = Field(default=1.0, gt=0, le=1)
    """Of the result, in an average with the scout as it was before them."""


class Mining(Schedule):
    """Further steps for the classifier, on what the scout finds most suspicious in healthy photographs."""

    share: float = Field(default=0.25, gt=0, lt=1)
    """Of each batch."""
    shares: dict[str, PositiveFloat] = Field(default_factory=dict)
    """In place of the sources' own, by the last part of their path."""
    augmentation: Augmentation | None = None
    """In place of the recipe's."""
    keep_names: bool = False
    """The starting model, and not the labels, says which of its diseases a field photograph shows."""
    blend: float = Field(default=1.0, gt=0, le=1)
    """The result's share in an average with the classifier as it was before these steps."""


class Merging(Mining):
    """The finished classifier teaches a faster copy of itself, whose later blocks work on merged tokens."""

    after: int = Field(default=5, ge=1)
    """This many blocks keep all their tokens, and do not change."""
    rounds: int = Field(default=1, ge=1)
    """Each further round repeats the schedule, from where the last one ended."""
    frozen: float = Field(default=0, ge=0, le=1)


class Student(Schedule):
    """The second copy, which may heed the teacher more, and the labels less, than the first."""

    anchor: float | None = Field(default=None, ge=0)
    """In place of the recipe's."""
    label_weight: float = Field(default=1.0, ge=0)
    """Of the labels of the views that the teacher is asked about."""


class Teacher(Schedule):
    """A larger classifier, from which two copies of the model learn. The copies are then averaged."""

    backbone: str
    patch_px: int | None = Field(default=None, ge=32)
    """In place of the model's."""
    student: Student = Student()
    student_share: float = Field(default=0.4, ge=0, le=1)
    polish: Schedule = Schedule(steps=100)
    """Fits the average's layers to each other again."""


class Recipe(Settings):
    """The defaults fine-tune a model on a laptop."""

    extends: Path | None = None
    """Another recipe, relative to this one, which gives the keys and tables that this one lacks."""
    name: str = "custom"
    licence: str = ""
    labels: tuple[str, ...] = ()
    """In the model's order. If empty, those that the photographs have."""
    harmless: tuple[str, ...] = ("healthy",)
    leaf_px: float = Field(default=120, gt=0)
    glance_px: int | None = Field(default=None, ge=28)
    """The side of a cheaper first view of each patch. The full view is taken only where it leaves doubt."""
    seed: int = 0
    architecture: Architecture = Architecture()
    pretrained: bool = True
    sources: tuple[Source, ...] = ()
    plant_parts: Parts | None = None
    leaf_parts: Parts | None = None
    augmentation: Augmentation = Augmentation()
    teacher: Teacher | None = None
    classifier: Schedule = Schedule()
    anchor: float = Field(default=1.0, ge=0)
    """The weight of the loss that keeps local features like the teacher's, or like those at the start."""
    scout: ScoutSchedule = ScoutSchedule()
    mining: Mining | None = None
    scout_alone: ScoutAlone | None = None
    polish: Mining | None = None
    """Mines again, with the finished scout."""
    merging: Merging | None = None
    thresholds: Thresholds | None = None
    """In place of those that are fitted on the `val` split."""

    @property
    def mining_tables(self) -> dict[str, Mining]:
        return {key: table for key, table in self if isinstance(table, Mining)}

    @property
    def part_tables(self) -> dict[str, Parts]:
        return {key: table for key, table in self if isinstance(table, Parts)}
