"""From photographs to a model file that holds every precision."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import timm

from leafscout.core.errors import LeafscoutError, ModelError
from leafscout.core.files import replacing
from leafscout.core.terminal import printable
from leafscout.inference.model import Manifest, Model, load_model
from leafscout_calibration.calibrating import RefusedError, calibrate
from leafscout_export.exporting import export
from leafscout_export.restore import restore
from leafscout_network.backbones import fetching
from leafscout_network.hybrid import Hybrid, save_checkpoint
from leafscout_training.corpus.audit import Audit, audit
from leafscout_training.corpus.entries import Entry, read_corpus, with_parts
from leafscout_training.fitting.loop import start_run
from leafscout_training.fitting.stages import train_stages
from leafscout_training.recipe import Recipe
from leafscout_training.runs.folder import claim, drop_decoded_pictures
from leafscout_training.runs.naming import inherit, plan_manifest
from leafscout_training.runs.request import Request
from leafscout_training.runs.starting import new_model, relabelled
from leafscout_training.thresholds import fit_thresholds

log = logging.getLogger("leafscout.train")


@dataclass(frozen=True)
class Plan:
    """All that is known, and checked, before the first step."""

    recipe: Recipe
    found: Audit
    manifest: Manifest
    start: Model | None


def plan(request: Request) -> Plan:
    """Read the recipe and every photograph, and report on them. Nothing is written."""
    if request.output.is_dir():
        raise LeafscoutError(f"{printable(request.output)} is a folder: name a file, such as farm.leafscout")
    recipe, start = request.recipe(), load_model(request.start) if request.start else None
    recipe = inherit(recipe, start.manifest) if start else recipe
    entries = read_corpus(recipe.sources, Path())
    if empty := {source.path for source in recipe.sources} - {entry.source.path for entry in entries}:
        raise LeafscoutError(f"{printable(min(empty))} holds no pictures: check the path")
    for table in recipe.part_tables.values():
        entries = with_parts(entries, table)
    found = audit(entries)
    _say(found.report())
    manifest = plan_manifest(recipe, found.entries, start.manifest if start else None)
    harmless = [label for label in manifest.labels if label not in manifest.problems]
    _say(f"Problems: {', '.join(manifest.problems)}")
    _say(f"Harmless: {', '.join(harmless) or 'none, so every leaf will be a finding (see --harmless)'}")
    if start and (dropped := [label for label in start.manifest.labels if label not in manifest.labels]):
        _say(
            printable(f"No photographs, so dropped (`leafscout learn` would keep them): {', '.join(dropped)}")
        )
    return Plan(recipe, found, manifest, start)


def train(request: Request) -> None:
    """Train, or go on where the run's folder left off, and write the model file."""
    planned = plan(request)
    recipe, entries, folder = planned.recipe, planned.found.entries, request.folder
    request.output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(request.output.parent, os.W_OK):
        raise LeafscoutError(f"cannot write {printable(request.output)}: choose another folder")
    with start_run(folder, recipe.seed) as run:
        if planned.start:
            model = relabelled(restore(planned.start), planned.manifest, entries)
        else:
            model = new_model(planned.manifest, recipe.pretrained)
        if recipe.teacher:
            _fetch_teacher(recipe.teacher.backbone, recipe.pretrained)
        claim(folder, recipe, entries, planned.start)
        if not run.rank:
            with replacing(folder / "data.txt") as partial:
                partial.write_text(planned.found.report(shown=None) + "\n", encoding="utf-8")
        _say(printable(f"Training on {run.device.type}; `tensorboard --logdir {folder}` shows the losses."))
        train_stages(run, model, recipe, entries, planned.start.manifest.problems if planned.start else ())
    if not run.rank:
        _finish(model.eval(), recipe, entries, folder, request.output)


def _fetch_teacher(backbone: str, pretrained: bool) -> None:
    """Fail now, and in one line, rather than after the pictures are decoded."""
    with fetching(backbone, remedy="remove [teacher]"):
        timm.create_model(backbone, pretrained)


def _finish(model: Hybrid, recipe: Recipe, entries: Sequence[Entry], folder: Path, output: Path) -> None:
    log.info("setting thresholds, and measuring the working range")
    model.manifest = fit_thresholds(model, entries, recipe.thresholds)
    if not model.manifest.measured_range_px:
        log.warning("no working range could be measured, so it is taken to be %g px", model.manifest.leaf_px)
    save_checkpoint(model, folder / "checkpoint.safetensors")
    drop_decoded_pictures(folder)
    photos = [entry.photo for entry in entries if entry.photo.split != "test"]
    log.info("exporting")
    in_float = export(model, photos)
    log.info("calibrating FP16 and INT8")
    try:
        complete, report = calibrate(in_float, photos)
    except RefusedError as refusal:
        _say(refusal.report.table())
        in_float.save(kept := folder / "fp32.leafscout")
        raise ModelError(f"{refusal}. The exported model is {printable(kept)}") from refusal
    complete.save(output)
    _say(report.table())
    _say(printable(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB)."))


def _say(text: str) -> None:
    """Under `torchrun`, only the first process speaks."""
    if os.environ.get("RANK", "0") == "0":
        print(text, flush=True)
