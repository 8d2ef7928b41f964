"""Adds the `fp16`, `int8` and `int8-cpu` variants to a model, if they keep its accuracy."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from leafscout.core.arrays import Image
from leafscout.core.errors import ModelError
from leafscout.datasets.photos import Photo
from leafscout.inference.cpu import open_session, run_picture
from leafscout.inference.model import Model, Network, Variant
from leafscout.inference.onnx_graph import Array
from leafscout.inference.selfcheck import with_references
from leafscout_calibration import gate
from leafscout_calibration.report import Report, Trial
from leafscout_calibration.variants import Variants
from leafscout_export.samples import load_samples, network_inputs, spread

GATE_PHOTOS = 300
_RANGE_PHOTOS = 90
_PROBES = 12
_SPARED_SHARES = (0.0, 0.125, 0.25, 0.5)
"""The shares of a network's layers that INT8 may leave in floating point, tried in turn."""
_AS_EXACT = 1.2

_Answers = TypeVar("_Answers")


class RefusedError(ModelError):
    """A variant loses too much. `report` holds what was measured until then."""

    def __init__(self, fault: str, report: Report) -> None:
        super().__init__(
            f"refused: {fault}. Calibrate on more pictures from the camera, "
            "train with another backbone, or run the exported model with --precision fp32"
        )
        self.report = report


def calibrate(model: Model, photos: Sequence[Photo], gate_photos: int = GATE_PHOTOS) -> tuple[Model, Report]:
    """Return the model with every variant, and its figures. Raise `RefusedError` if a variant loses too much.

    Ranges come from training photographs. The gate takes the validation ones, then the others.
    Accuracy is reported for the validation ones alone.
    """
    for_ranges = spread([photo for photo in photos if photo.split != "val"] or photos)[:_RANGE_PHOTOS]
    for_gate = spread([photo for photo in photos if photo.split == "val"])
    if len(for_gate) < gate_photos:
        for_gate += [photo for photo in reversed(spread(photos)) if photo.split != "val"]
    run = _Calibration(model, for_ranges, for_gate[:gate_photos])
    for variant in ("fp16", "int8-cpu", "int8"):
        run.add(variant)
    figures = {**model.manifest.figures, "calibration": run.report.figures()}
    manifest = dataclasses.replace(model.manifest, figures=figures)
    return with_references(dataclasses.replace(run.model, manifest=manifest)), run.report


class _Calibration:
    """A model that gains one variant after another."""

    def __init__(self, model: Model, for_ranges: Sequence[Photo], for_gate: Sequence[Photo]) -> None:
        self.model, manifest = model, model.manifest
        self._inputs = network_inputs(load_samples(for_ranges, manifest.patch_px), manifest)
        self._variants = {
            network: Variants(model, network, images) for network, images in self._inputs.items()
        }
        parts = ([photo for photo in for_gate if (photo.split == "val") == val] for val in (True, False))
        held_out, trained_on = (load_samples(part, manifest.patch_px) if part else [] for part in parts)
        self._samples = samples = held_out + trained_on
        reference = Trial(gate.classify(model, "fp32", samples), gate.scan(model, "fp32", samples), {})
        self._trials: dict[Variant, Trial] = {"fp32": reference}
        self._truth = gate.truths(manifest, samples)
        # Training pictures can show that a variant differs, but their accuracy would flatter the model.
        reported = np.where(np.arange(len(samples)) < len(held_out), self._truth, -1)
        self.report = Report(manifest, reported, self._trials)

    def add(self, variant: Variant) -> None:
        manifest, reference = self.model.manifest, self._trials["fp32"]

        def classifier_fault(found: gate.Classified) -> str | None:
            fault = gate.classifier_fault(manifest, self._truth, found, reference.classified)
            if not fault and variant == "int8":
                fault = gate.verdict_fault(found, self._trials["int8-cpu"].classified)
                return fault and f"{fault} from int8-cpu's"
            if not fault and variant == "int8-cpu":
                return gate.glance_fault(self.model, self._samples, reference.classified)
            return fault

        scanned, scout_share, scout = self._search(
            "scout",
            variant,
            lambda: gate.scan(self.model, variant, self._samples),
            lambda found: gate.scout_fault(manifest, found, reference.scanned),
        )
        classified, share, classifier = self._search(
            "features", variant, lambda: gate.classify(self.model, variant, self._samples), classifier_fault
        )
        spared: Mapping[Network, float] = (
            {} if variant == "fp16" else {"scout": scout_share, "features": share}
        )
        self._trials[variant] = Trial(classified, scanned, spared)
        if scout or classifier:
            raise RefusedError(
                f"in {variant} the {'scout' if scout else 'classifier'} {scout or classifier}", self.report
            )

    def _search(
        self,
        network: Network,
        variant: Variant,
        answer: Callable[[], _Answers],
        judge: Callable[[_Answers], str | None],
    ) -> tuple[_Answers, float, str | None]:
        """Spare more and more layers until a variant passes. Return the last answers, share and fault."""
        shares = list(_SPARED_SHARES[:1] if variant == "fp16" else _SPARED_SHARES)
        if variant == "int8":
            del shares[: self._first_as_exact_as_the_cpu(network)]
        for share in shares:
            self._put(network, variant, share)
            answers = answer()
            if not (fault := judge(answers)):
                break
        return answers, share, fault

    def _first_as_exact_as_the_cpu(self, network: Network) -> int:
        """Probe for where the search starts. TensorRT's ranges are symmetric and fixed, so coarser."""
        probes = self._inputs[network][:_PROBES]
        expected = self._outputs(network, "fp32", probes)
        allowed = _AS_EXACT * np.linalg.norm(self._outputs(network, "int8-cpu", probes) - expected)
        for step, share in enumerate(_SPARED_SHARES[:-1]):
            self._put(network, "int8", share)
            if np.linalg.norm(self._outputs(network, "int8", probes) - expected) <= allowed:
                return step
        return len(_SPARED_SHARES) - 1

    def _put(self, network: Network, variant: Variant, share: float) -> None:
        parts = {**self.model.parts, **self._variants[network].part(variant, share)}
        self.model = dataclasses.replace(self.model, parts=parts)

    def _outputs(self, network: Network, variant: Variant, images: Sequence[Image]) -> Array:
        session = open_session(self.model, network, variant)
        return np.concatenate([run_picture(session, image)[0].ravel() for image in images])
