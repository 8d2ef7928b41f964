"""A whole training run: a teacher if there is one, the classifier, the scout, and a faster classifier."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from leafscout.inference.model import FIRST_LABEL
from leafscout_network.hybrid import Classifier, Hybrid
from leafscout_training.augmentation.bank import Bank
from leafscout_training.augmentation.subjects import Subjects
from leafscout_training.corpus.entries import Entry
from leafscout_training.fitting.classifier import ClassifierLesson, Guide, Namer
from leafscout_training.fitting.loop import Run, fit
from leafscout_training.fitting.merging import MergingLesson
from leafscout_training.fitting.mining import MiningLesson
from leafscout_training.fitting.scout import ScoutLesson
from leafscout_training.recipe import Augmentation, Mining, Recipe, Schedule, ScoutSchedule


def train_stages(
    run: Run, model: Hybrid, recipe: Recipe, entries: Sequence[Entry], known: Sequence[str] = ()
) -> None:
    """Train `model` in place on the training split. A stage that the run's folder holds is not repeated.

    `known` are the problems that it can name already.
    """
    if recipe.merging:
        model.classifier.features.check_merging(recipe.merging.after)
    namer = _namer(run, model, known) if any(p.keep_names for p in recipe.mining_tables.values()) else None
    training = [entry for entry in entries if entry.photo.split == "train"]
    with run.leader_first():
        bank = Bank(training, run.folder, run.device)
    subjects = Subjects(training, bank, model.manifest)

    def views_for(plan: Mining) -> tuple[Subjects, Augmentation]:
        shared_out = Subjects(_with_shares(training, plan.shares), bank, model.manifest)
        return shared_out, plan.augmentation or recipe.augmentation

    def mine(stage: str, plan: Mining, seed: int) -> None:
        guide = Guide(teacher, anchor=0, teaches_classes=True) if teacher else None
        lesson = MiningLesson(replace(run, seed=seed), model, *views_for(plan), plan, guide)
        lesson.namer = namer if plan.keep_names else None
        before = copy.deepcopy(model.classifier)
        fit(lesson.run, stage, lesson, model.classifier.features.backbone, plan)
        _move_towards(model.classifier, before, 1 - plan.blend)

    teacher = _train_classifier(run, model.classifier, recipe, subjects)
    scout_lesson = partial(ScoutLesson, run, model, subjects, recipe.augmentation)
    _train_scout(run, "scout", partial(scout_lesson, taught=True), recipe.scout)
    if recipe.mining:
        mine("mining", recipe.mining, run.seed + 1)
    if alone := recipe.scout_alone:
        before = copy.deepcopy(model.scout)
        _train_scout(run, "scout_alone", partial(scout_lesson, taught=False), alone)
        _move_towards(model.scout, before, 1 - alone.share)
    if recipe.polish:
        mine("final_polish", recipe.polish, run.seed + 2)
    if merging := recipe.merging:
        lesson = MergingLesson(replace(run, seed=run.seed + 3), model, *views_for(merging), merging)
        for number in range(merging.rounds):
            again = replace(run, seed=lesson.run.seed + number)
            fit(again, f"merging_{number + 1}", lesson, model.classifier.features.backbone, merging)


def _namer(run: Run, model: Hybrid, known: Sequence[str]) -> Namer | None:
    diseases = [False] * FIRST_LABEL + [label in known for label in model.manifest.labels]
    network = copy.deepcopy(model.classifier).to(run.device).eval()
    return Namer(network, torch.tensor(diseases, device=run.device)) if any(diseases) else None


def _with_shares(entries: Sequence[Entry], shares: Mapping[str, float]) -> list[Entry]:
    return [
        replace(entry, source=entry.source.model_copy(update={"share": share}))
        if (share := shares.get(entry.source.path.name))
        else entry
        for entry in entries
    ]


def _train_classifier(
    run: Run, classifier: Classifier, recipe: Recipe, subjects: Subjects
) -> Classifier | None:
    """Return the teacher, if the recipe has one."""

    def teach(stage: str, learner: Classifier, guide: Guide | None, schedule: Schedule) -> None:
        lesson = ClassifierLesson(run, learner, subjects, recipe.augmentation, guide)
        lesson.glance_px = None if stage == "teacher" else recipe.glance_px
        fit(run, stage, lesson, learner.features.backbone, schedule)

    twin, plan = copy.deepcopy(classifier), recipe.teacher
    if plan is None:
        anchor = Guide(twin, recipe.anchor, teaches_classes=False) if recipe.anchor else None
        teach("classifier", classifier, anchor, recipe.classifier)
        return None
    patch_px = plan.patch_px or recipe.architecture.patch_px
    architecture = replace(
        recipe.architecture, backbone=plan.backbone, blocks=None, merge_after=None, patch_px=patch_px
    )
    teacher = Classifier(architecture, classifier.classes.clone(), recipe.pretrained)
    teach("teacher", teacher, None, plan)
    # A long run is the better in the laboratory and a short one in the field. They begin at the same
    # weights, so their average keeps the best of both.
    teach("classifier", classifier, Guide(teacher, recipe.anchor, teaches_classes=True), recipe.classifier)
    weight = recipe.anchor if plan.student.anchor is None else plan.student.anchor
    guide = Guide(teacher, weight, teaches_classes=True, label_weight=plan.student.label_weight)
    teach("student", twin, guide, plan.student)
    _move_towards(classifier, twin, plan.student_share)
    teach("polish", classifier, Guide(copy.deepcopy(classifier), recipe.anchor, True), plan.polish)
    return teacher


def _train_scout(
    run: Run, stage: str, new_lesson: Callable[[], ScoutLesson], schedule: ScoutSchedule
) -> None:
    """Leave the scout as the mean of its rounds."""
    for number in range(1, schedule.rounds + 1):
        name, seed = (stage, run.seed) if number == 1 else (f"{stage}_{number}", run.seed + number)
        lesson = new_lesson()
        before = copy.deepcopy(lesson.scout)
        fit(replace(run, seed=seed), name, lesson, lesson.scout.trunk, schedule)
        _move_towards(lesson.scout, before, 1 - 1 / number)


def _move_towards(network: nn.Module, other: nn.Module, share: float) -> None:
    """Average the weights, and the batch statistics that go with them."""
    for own, theirs in zip(network.state_dict().values(), other.state_dict().values(), strict=True):
        if own.is_floating_point():
            own.lerp_(theirs.to(own.device), share)
