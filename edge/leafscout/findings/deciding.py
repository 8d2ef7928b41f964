"""What a person's decision makes of a finding's latest message."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL, label_for
from leafscout.core.terminal import printable
from leafscout.core.times import timestamp
from leafscout.findings.advice import AdviceBook
from leafscout.findings.finding import EndReason, Finding, State
from leafscout.findings.review import Review, ReviewRequest
from leafscout.inference.model import Manifest

_NAMING = "label", "confidence", "identified", "alternatives", "advice"


def decide(
    request: ReviewRequest,
    latest: Finding,
    earlier: Sequence[Finding],
    in_view: bool,
    manifest: Manifest,
    advice: AdviceBook,
) -> list[Finding]:
    """Return the messages that carry out a decision, or raise `LeafscoutError`.

    `earlier` is the finding as it was before each decision that stands. It is `in_view` while it is tracked.
    """
    if request.decision == "undo":
        decided = _undone(latest, earlier)
    elif request.decision == "false_alarm" and latest.reason == "dismissed":
        return []
    else:
        made = request.time or timestamp(datetime.now(timezone.utc))
        if request.until and request.until <= made:
            raise LeafscoutError(f"{request.until} has passed: snooze until a later time")
        label = _disease_named(request.label, manifest, advice) if request.label else _given_name(latest)
        decided = replace(latest, review=Review(request.decision, made, label, request.until))
        decided = as_named(decided, advice)
    if decided.review and decided.review.decision == "false_alarm":
        return [_next(decided, "end", "dismissed")]
    if in_view or not latest.tracked:
        return [_next(decided, "update")]
    reasons = (one.reason for one in (latest, *reversed(earlier)) if one.reason != "dismissed")
    return [_next(decided, "update"), _next(decided, "end", next(reasons, None) or "left_view")]


def as_named(message: Finding, advice: AdviceBook) -> Finding:
    """Put the name that a person has given, if there is one, in place of the model's."""
    if (label := _given_name(message)) is None:
        return message
    named = replace(message, label=label, confidence=1.0, identified=True, alternatives=())
    return replace(named, advice=advice.for_finding(label, identified=True))


def taught_by(history: Sequence[Finding]) -> str | None:
    """Return what a finding's picture shows, by the decisions that stand: `healthy`, a disease, or None."""
    latest = history[-1]
    if latest.reason == "dismissed":
        return "healthy"
    for one in reversed(history):
        if one.review and one.review.decision in ("confirmed", "false_alarm"):
            return one.label if one.review.decision == "confirmed" else None
    return None


def _undone(latest: Finding, earlier: Sequence[Finding]) -> Finding:
    if not earlier:
        raise LeafscoutError("this finding has no decision to take back")
    before = earlier[-1]
    names = {name: getattr(before, name) for name in _NAMING if _given_name(before) != _given_name(latest)}
    return replace(latest, review=before.review, **names)


def _given_name(message: Finding) -> str | None:
    return message.review.label if message.review else None


def _disease_named(typed: str, manifest: Manifest, advice: AdviceBook) -> str:
    """Take a label, the name that the advice gives it, or a disease that neither knows."""
    known = (*manifest.labels, *advice.labels)
    spellings = {label_for(name): label for label in known for name in (advice.name_of(label), label)}
    label = typed if typed in known else spellings.get(label_for(typed), label_for(typed))
    harmless = {NO_LEAF_LABEL, *manifest.labels} - set(manifest.problems)
    if label in harmless or "healthy" in label.split("_"):
        raise LeafscoutError(f"{printable(typed)} is no disease: mark the finding as a false alarm")
    return label


def _next(message: Finding, state: State, reason: EndReason | None = None) -> Finding:
    return replace(
        message, message_id=str(uuid.uuid4()), state=state, reason=reason, sent_at=None, age_s=None
    )
