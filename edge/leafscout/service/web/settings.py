"""The `[web]` table of a device."""

from leafscout.core.settings import ConfigPath
from leafscout.web.settings import SiteSettings


class WebSettings(SiteSettings):
    """Its presence turns the page on."""

    labelled_dir: ConfigPath | None = None
    """Where labelled pictures go. Default: `labelled` in the state directory."""
