"""Which frames of a recorded video show nothing that their neighbours do not."""

import math

import numpy as np

from leafscout.findings.tracking.motion import Move, Thumbnail

_STEADY_S = 0.5
_LONGEST_GAP_S = 0.2


class Pacer:
    """Frames of small leaves cost the most, and a slow camera shows each leaf in dozens of them.

    Once the view has moved steadily for a while, the next look can wait until it has moved by a leaf's width.
    """

    def __init__(self) -> None:
        self._last: tuple[Thumbnail, float] | None = None
        self._steady_since_s = math.inf

    def next_look_s(self, thumbnail: Thumbnail, now_s: float, leaf_px: float | None) -> float:
        """Take a frame that was examined. `leaf_px` is None unless its leaves are small and can be judged."""
        last, self._last = self._last, (thumbnail, now_s) if leaf_px else None
        if not (last and leaf_px) or (move := thumbnail.move_from(last[0], 1.0) or Move()).cut:
            self._steady_since_s = now_s
            return -math.inf
        if now_s - self._steady_since_s < _STEADY_S:
            return -math.inf
        leaves_moved = max(float(np.hypot(*move.shift)) / leaf_px, 1e-6)
        # A little early, so that rounding never puts it just after a frame.
        return now_s + 0.99 * min((now_s - last[1]) / leaves_moved, _LONGEST_GAP_S)
