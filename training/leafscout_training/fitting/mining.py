"""Hard negative mining: the classifier studies what the scout finds suspicious in healthy photographs."""

import torch
from torch import Tensor
from torch.nn import functional

from leafscout.inference.engine import LESION, REACH
from leafscout.inference.levels import CELL_PX
from leafscout_network.hybrid import Hybrid
from leafscout_network.scout import Scout
from leafscout_training.augmentation.chance import Chance
from leafscout_training.augmentation.photometric import disturb
from leafscout_training.augmentation.scenes import SCENE_PX
from leafscout_training.augmentation.subjects import Subjects
from leafscout_training.fitting.classifier import ClassifierLesson, Guide
from leafscout_training.fitting.loop import Run
from leafscout_training.recipe import Augmentation, Mining

_BATCH = 16
_STUDIED_A_SEARCH = 20
"""The scout searches one view for each so many that the classifier will study."""

_PEAKS = 2
_LEAST_PRIORITY, _MOST_PRIORITY = 0.02, 0.6
"""The cap keeps a really diseased leaf in a photograph that is labelled healthy from taking over."""


class MiningLesson(ClassifierLesson):
    """Draws each suspicious patch as often as the classifier last took it for a disease."""

    priority: Tensor

    def __init__(
        self,
        run: Run,
        model: Hybrid,
        subjects: Subjects,
        settings: Augmentation,
        plan: Mining,
        guide: Guide | None = None,
    ) -> None:
        torch.manual_seed(run.seed)
        scout = model.scout.to(run.device).eval()
        searches = plan.steps * plan.batch // _STUDIED_A_SEARCH // _BATCH + 1
        found = [_suspects(scout, subjects, settings) for _ in range(searches)]
        rows, boxes, scores = map(torch.cat, zip(*found, strict=True))
        super().__init__(run, model.classifier, subjects.with_clean_boxes(rows, boxes), settings, guide)
        self._first, self._total = len(subjects.weight), subjects.weight.sum() * plan.share / (1 - plan.share)
        self.glance_px = model.manifest.glance_px
        self.register_buffer("priority", scores.clamp(_LEAST_PRIORITY, _MOST_PRIORITY))

    def forward(self, count: int) -> dict[str, Tensor]:
        self.subjects.weight[self._first :] = self.priority * (self._total / self.priority.sum())
        losses, batch, decided = self.study(count)
        mined = batch.rows >= self._first
        mined &= ~batch.grafted
        disease = decided.detach()[mined].exp() @ self.subjects.problem.float()
        rows = batch.rows[mined] - self._first
        # Each view has another light, so one quiet answer does not clear a patch.
        self.priority[rows] = self.priority[rows].lerp(disease.clamp(_LEAST_PRIORITY, _MOST_PRIORITY), 0.6)
        return losses


@torch.no_grad()
def _suspects(scout: Scout, subjects: Subjects, settings: Augmentation) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rows of some clean photographs, the boxes in them that score highest, and those scores."""
    chance = Chance(_BATCH, subjects.bank.device)
    rows = chance.pick(subjects.backdrop_weight)
    photos = subjects.photo[rows]
    size = subjects.bank.sizes_wh[photos]
    # Photograph pixels for each of the view's.
    step = (
        (subjects.leaf_px[rows] / chance.log_uniform(55, 130)).clamp(min=0.6).minimum(size.amax(1) / SCENE_PX)
    )
    reach = step[:, None] * SCENE_PX / 2
    centres = size / 2 + chance.uniform(-1, 1, 2) * (size / 2 - reach).clamp(min=0)
    view, inside = subjects.bank.warp(photos, centres, reach.expand(-1, 2).diag_embed(), SCENE_PX)
    cells = scout(disturb(view[:, :3], settings) * 255)
    lesion = cells[:, [LESION]].sigmoid() * (functional.avg_pool2d(inside.float(), CELL_PX) == 1)
    scores, cell = (lesion * (lesion == functional.max_pool2d(lesion, 5, 1, 2))).flatten(1).topk(_PEAKS)
    side = SCENE_PX // CELL_PX
    middle = torch.stack([cell % side, cell // side], 2) + 0.5 - side / 2
    edges = cells[:, REACH].flatten(2).transpose(1, 2).gather(1, cell[..., None].expand(-1, -1, 4)).exp()
    edges = edges.clamp(1.5, side / 2)
    boxes = torch.cat([middle - edges[..., :2], middle + edges[..., 2:]], 2) * (CELL_PX * step[:, None, None])
    boxes = (boxes + centres.repeat(1, 2)[:, None]).clamp(min=0).minimum(size.repeat(1, 2)[:, None])
    return rows.repeat_interleave(_PEAKS), boxes.flatten(0, 1), scores.flatten()
