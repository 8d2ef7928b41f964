"""The model file: graphs, weights, labels, prototypes and thresholds in one zip archive."""

import dataclasses
import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from leafscout.core.arrays import Floats, Ints
from leafscout.core.errors import ModelError
from leafscout.core.files import replacing

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).parent.parent / "models" / "tomato.leafscout"

_MEMORY_SHARE = 1 / 8
"""A running model takes several times the size of its file."""
_MOST_BYTES, _SMALL_BYTES, _MOST_COMPRESSION = 2 << 30, 16 << 20, 20

NO_LEAF, UNNAMED, FIRST_LABEL = 0, 1, 2
"""Class numbers. Two classes come before the labels: no leaf, and a disease that has no label."""

GLANCE = "glance"
"""Names the arrays that replace some of the features' constants, for a view of `glance_px`."""

Network: TypeAlias = Literal["scout", "features", "head"]
Variant: TypeAlias = Literal["fp32", "fp16", "int8", "int8-cpu"]


@dataclass(frozen=True)
class Thresholds:
    """Where the networks' probabilities become decisions."""

    relevance: float = 0.5
    """The scout's lesion score from which a patch goes to the classifier."""
    plant: float = 0.5
    """The scout's plant score from which a cell holds foliage."""
    region: float = 0.9
    """The disease probability from which one patch of a larger view is a detection."""
    close_up: float = 0.6
    """The same for a picture that is classified as a whole, which has one chance of a false alarm."""
    clear: float = 0.4
    """The disease probability under which a leaf is healthy."""
    identified: float = 0.9
    """The label's probability from which the name is more than a guess."""
    look_alikes: dict[str, float] = field(default_factory=dict)
    """In place of `identified`, for labels that other diseases are often taken for."""
    nearness: float = 0.0
    """The cosine to the label's nearest prototype under which the name is a guess."""


@dataclass(frozen=True)
class Manifest:
    """All that a model says of itself in words and numbers."""

    name: str
    labels: tuple[str, ...]
    problems: tuple[str, ...]
    """The labels that make a detection. The others are healthy or harmless."""
    patch_px: int
    leaf_px: float
    """Leaves this wide are looked for in every frame, unless the user says otherwise."""
    thresholds: Thresholds
    licence: str = ""
    trained_on: tuple[str, ...] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)
    architecture: Mapping[str, Any] = field(default_factory=dict)
    """What the workstation needs to build the PyTorch model again."""
    glance_px: int | None = None
    """The side of a smaller view of a patch, which is enough wherever it leaves no doubt."""

    @property
    def measured_range_px(self) -> float | None:
        """The width of the smallest leaf at which the model met its targets, if that has been measured."""
        measured = self.figures.get("working_range")
        return float(measured["leaf_px"]) if measured else None

    def range_px(self, leaf_px: float | None = None) -> float:
        """Return the working range: the width of the smallest leaf that is judged.

        The user's `leaf_px` can narrow a measured range, and never widens it.
        """
        measured = self.measured_range_px
        return max(leaf_px or 0, measured or 0) or self.leaf_px

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Manifest":
        """Undo `dataclasses.asdict` and a trip through JSON."""
        typed: dict[str, Any] = {key: tuple(fields[key]) for key in ("labels", "problems", "trained_on")}
        typed["thresholds"] = Thresholds(**fields["thresholds"])
        return cls(**fields | typed)


@dataclass(frozen=True)
class Prototypes:
    """The head's inputs. A class may have any number of prototypes."""

    vectors: Floats
    """Prototypes x embedding width."""
    offsets: Floats
    """Added to each prototype's score."""
    classes: Ints
    """Each prototype's class number."""


@dataclass(frozen=True)
class Model:
    """A model file in memory. Change one with `dataclasses.replace`, then `save` it."""

    manifest: Manifest
    prototypes: Prototypes
    parts: Mapping[str, bytes] = field(repr=False)
    """The archive's other members: `NETWORK.VARIANT.onnx`, `NETWORK.weights` and `*.npz`."""

    def __post_init__(self) -> None:
        labels, prototypes = self.manifest.labels, self.prototypes
        if set(prototypes.classes.tolist()) != set(range(FIRST_LABEL + len(labels))):
            raise ValueError(f"its prototypes are not those of {len(labels)} labels")
        if not len(prototypes.vectors) == len(prototypes.offsets) == len(prototypes.classes):
            raise ValueError("its prototype arrays differ in length")
        if len(set(labels)) != len(labels) or not set(self.manifest.problems) <= set(labels):
            raise ValueError("its labels repeat, or do not include every problem")

    def has(self, network: Network, variant: Variant) -> bool:
        """Say whether the file holds this graph."""
        return f"{network}.{variant}.onnx" in self.parts

    def graph(self, network: Network, variant: Variant) -> bytes:
        """Return a self-contained ONNX model.

        The variants of a network share its large weights, which are stored as an ONNX message of
        initializers alone. Protocol buffers merge when their bytes are joined.
        """
        if not self.has(network, variant):
            raise ModelError(
                f"model {self.manifest.name} has no {variant} {network} graph: "
                "add it with `leafscout calibrate`, or choose --precision fp32"
            )
        return self.parts[f"{network}.{variant}.onnx"] + self.parts.get(f"{network}.weights", b"")

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Return the arrays that `pack_arrays` stored as `name`.npz."""
        return _unpack_arrays(self.parts[f"{name}.npz"])

    @cached_property
    def digest(self) -> str:
        """A hash of the whole content, the same wherever the file lies."""
        digest = hashlib.sha256()
        for name, content in sorted(self._members().items()):
            digest.update(name.encode())
            digest.update(content)
        return digest.hexdigest()

    @property
    def identity(self) -> str:
        """The name by which findings cite this model."""
        return f"{self.manifest.name}@{self.digest[:12]}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file atomically. It is not compressed, so that it opens at once."""
        with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, content in self._members().items():
                archive.writestr(zipfile.ZipInfo(name), content)

    def _members(self) -> dict[str, bytes]:
        # A key that is not set is left out, so that a new one does not change an old model's identity.
        fields = {key: value for key, value in dataclasses.asdict(self.manifest).items() if value is not None}
        manifest = {"format": FORMAT_VERSION, **fields}
        return {
            "manifest.json": json.dumps(manifest, indent=1).encode(),
            "prototypes.npz": pack_arrays(vars(self.prototypes)),
            **self.parts,
        }


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read a model file, or the shipped one. Checksums are verified and nothing is unpickled."""
    path = SHIPPED_MODEL if path is None else path
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, _MEMORY_SHARE * _memory_bytes())
            parts = {member.filename: _read_member(archive, member) for member in archive.infolist()}
        manifest = json.loads(parts.pop("manifest.json"))
        if (version := manifest.pop("format")) != FORMAT_VERSION:
            raise ModelError(f"{path} has model format {version}, not {FORMAT_VERSION}", "upgrade leafscout")
        prototypes = Prototypes(**_unpack_arrays(parts.pop("prototypes.npz")))
        return Model(Manifest.from_json(manifest), prototypes, parts)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelError(f"cannot open the model {path} ({error.strerror})", "check the path") from error
    except MemoryError as error:
        remedy = "copy or export it again, or use a smaller model"
        raise ModelError(f"{path} is too large for this device ({error})", remedy) from error
    except _DAMAGE as error:
        raise ModelError(
            f"{path} is damaged or is not a leafscout model ({error})", "copy or export it again"
        ) from error


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _check_size(archive: zipfile.ZipFile, most_bytes: float) -> None:
    """Go by the archive's index, before anything is unpacked. Weights hardly compress."""
    members = archive.infolist()
    total = sum(member.file_size for member in members)
    if total > (most_bytes := min(most_bytes, _MOST_BYTES)):
        raise MemoryError(f"it unpacks to {total / 1e6:.0f} MB, and the limit is {most_bytes / 1e6:.0f} MB")
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is neither stored nor deflated")
        padded = member.file_size > _MOST_COMPRESSION * member.compress_size
        if member.file_size > _SMALL_BYTES and (padded or member.filename == "manifest.json"):
            raise MemoryError(f"{member.filename} unpacks to {member.file_size / 1e6:.0f} MB")


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Read no more than the index admits to."""
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Return named arrays as the bytes of an `.npz` file, the same bytes every time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def _unpack_arrays(content: bytes) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        _check_size(arrays.zip, _MEMORY_SHARE * _memory_bytes())
        return dict(arrays)
