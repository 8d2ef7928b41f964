"""The evaluation as one HTML page that needs no other file."""

import base64
from collections.abc import Sequence

from leafscout.core.errors import PictureError
from leafscout.core.html import templates
from leafscout.core.images import encode_jpeg, shrink_to_fit
from leafscout_training.evaluation.judging import Judged
from leafscout_training.evaluation.metrics import Json
from leafscout_training.evaluation.report import side_by_side

_THUMBNAIL_PX = 256


def render_page(report: Json, mistakes: Sequence[Judged]) -> str:
    """Return the page for what `evaluation.json` holds, with a picture of each of its mistakes."""
    template = templates(
        __package__,
        percent=lambda share: "n/a" if share is None else f"{share:.1%}",
        number=lambda value: "n/a" if value is None else f"{value:.3f}",
    ).get_template("page.html")
    compared = side_by_side(report) if report["against"] else []
    return template.render(
        report, compared=compared, thumbnails=[_thumbnail(mistake) for mistake in mistakes]
    )


def _thumbnail(mistake: Judged) -> str | None:
    try:
        image = mistake.load()
    except PictureError:
        return None
    return base64.b64encode(encode_jpeg(shrink_to_fit(image, _THUMBNAIL_PX), 85)).decode()
