"""The `[web]` table of a device."""

from pydantic import NonNegativeFloat

from leafscout.core.settings import ConfigPath
from leafscout.web.settings import SiteSettings


class WebSettings(SiteSettings):
    """Its presence turns the page on."""

    labelled_dir: ConfigPath | None = None
    """Where labelled pictures go. Default: `labelled` in the state directory."""
    stay_s: NonNegativeFloat | None = None
    """How long the page outlives a finite source. Default: until Ctrl-C at a prompt, and else a minute."""
