"""How long the page outlives a source that ends. A person wants to look, and a script wants to go on."""

import logging
import math
import os
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

_UNATTENDED_S = 60.0
_AFTER_USE_S = 600.0


def typed_at_a_prompt() -> bool:
    """A shell gives the terminal to the command that was typed, and not to a script's commands."""
    try:
        return os.tcgetpgrp(2) == os.getpid()
    except OSError:
        return False


class Stay:
    """Only a person's use prolongs it, so neither a forgotten tab nor Prometheus holds a script up."""

    def __init__(self, stay_s: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        default_s = math.inf if typed_at_a_prompt() else _UNATTENDED_S
        self._stay_s, self._clock = default_s if stay_s is None else stay_s, clock
        self._until_s: float | None = None

    def goes_on(self, ended: bool) -> bool:
        """Say whether the page is to be served after the source's end. Its time runs once that has come."""
        if not ended:
            return self._stay_s > 0
        if self._until_s is None:
            self._until_s = self._clock() + self._stay_s
            if self._stay_s == math.inf:
                log.info("the source has ended, and the page stays until Ctrl-C")
            elif self._stay_s:
                log.info("the source has ended, and the page stays for %g s (stay_s in [web])", self._stay_s)
        return self._clock() < self._until_s

    def note_use(self) -> None:
        """Somebody opened a page or pressed a button."""
        if self._until_s is not None and self._stay_s:
            self._until_s = max(self._until_s, self._clock() + _AFTER_USE_S)
