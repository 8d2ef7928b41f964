"""Distillation of the finished classifier into a copy whose later blocks work on merged tokens."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.inference.engine import LEAF_SHARE
from leafscout_network.hybrid import Architecture, Classifier, Hybrid
from leafscout_training.augmentation.patches import Patches, draw_patches
from leafscout_training.augmentation.subjects import Subjects
from leafscout_training.fitting.classifier import feature_loss, label_loss, soft_label_loss
from leafscout_training.fitting.loop import Run
from leafscout_training.fitting.mining import MiningLesson
from leafscout_training.recipe import Augmentation, Merging

_EMBEDDING_WEIGHT, _TOKENS_WEIGHT = 4.0, 2.0
_CORRECTION = 1.5
"""In a clean view, the teacher's log-odds of disease are lowered by this."""


class MergingLesson(MiningLesson):
    """Gives `model` the copy as its classifier. The first blocks and the head stay as they are.

    The copy imitates the teacher, but is made surer that clean views are clean.
    """

    def __init__(
        self, run: Run, model: Hybrid, subjects: Subjects, settings: Augmentation, plan: Merging
    ) -> None:
        teacher = model.classifier.to(run.device).eval()
        self._after = teacher.features.merge_after or plan.after
        architecture = {**model.manifest.architecture, "merge_after": self._after}
        torch.manual_seed(run.seed)
        learner = Classifier(Architecture(**architecture), teacher.classes.clone(), pretrained=False)
        learner.load_state_dict(teacher.state_dict(), strict=False)
        learner.requires_grad_(False).features.requires_grad_(True)
        model.manifest, model.classifier = replace(model.manifest, architecture=architecture), learner
        super().__init__(run, model, subjects, settings, plan)
        self._teacher = (teacher,)  # In a tuple, it is no submodule.

    def study(self, count: int) -> tuple[dict[str, Tensor], Patches, Tensor]:
        (teacher,), features, subjects = self._teacher, self.learner.features, self.subjects
        batch = draw_patches(subjects, self.settings, count, features.patch_px)
        with self.run.autocast():
            with torch.no_grad():
                shared = features.earlier(batch.pixels, self._after)
                known_tokens, summary = teacher.features.later(*shared, self._after)
                known, known_maps = teacher.features.gather(known_tokens, summary)
                taught = teacher.decide(known)
            tokens, summary = features.later(*shared, self._after)
            embedding, maps = features.gather(tokens, summary)
        decided, rows = self.learner.decide(embedding), batch.rows
        # The names of diseases in field photographs are noisy, so those come from the teacher alone.
        unsure = subjects.diseased[rows] & ~subjects.plain[rows]
        allowed = torch.where(unsure[:, None], subjects.problem, batch.allowed)
        taught = taught - _CORRECTION * ((subjects.clean[rows] & ~batch.grafted)[:, None] & subjects.problem)
        losses = {
            "labels": label_loss(decided, allowed),
            "soft_labels": soft_label_loss(decided, taught),
            "embedding": _EMBEDDING_WEIGHT * feature_loss(embedding, known),
            "tokens": _TOKENS_WEIGHT * feature_loss(tokens, known_tokens),
            "shares": functional.binary_cross_entropy(
                maps[:, LEAF_SHARE:].float(), known_maps[:, LEAF_SHARE:].float()
            ),
        }
        return losses | self.glanced(batch.pixels, embedding, maps, decided), batch, decided
