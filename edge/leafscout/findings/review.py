"""A person's decision about a finding: as it is asked for, and as the finding then carries it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import label_for
from leafscout.core.terminal import printable
from leafscout.core.times import parse_time, timestamp

Verdict: TypeAlias = Literal["confirmed", "false_alarm", "treated", "snoozed"]
Decision: TypeAlias = Literal[Verdict, "undo"]

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]
_LONGEST_BYTES = 2000


@dataclass(frozen=True)
class Review:
    """The last decision about a finding."""

    decision: Verdict
    time: str
    """When it was made."""
    label: str | None = None
    """The name that a person has given the finding, with this decision or an earlier one."""
    until: str | None = None
    """When a snooze runs out."""
    lapsed: bool = False
    """The finding has grown since it was treated or snoozed, or the snooze has run out."""

    def is_quiet(self, now: datetime | None = None) -> bool:
        """Say whether the finding should raise no alert."""
        if self.decision == "confirmed" or self.lapsed:
            return False
        return self.until is None or timestamp(now or datetime.now(timezone.utc)) < self.until


class ReviewRequest(BaseModel):
    """A decision about one finding."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    finding_id: _Name
    decision: Decision
    label: _Name | None = None
    """With `confirmed`: the disease's right name."""
    until: str | None = None
    """With `snoozed`: an ISO time. Without a zone, it is the device's local time."""
    time: str | None = None
    """When the person decided. Default: when the device carries it out."""
    request_id: _Name | None = None
    """A request that repeats an earlier one's id is not carried out again."""

    @classmethod
    def parse(cls, request: bytes | str | Mapping[str, Any]) -> "ReviewRequest":
        """Read JSON or a form's fields, or raise `LeafscoutError`."""
        try:
            if isinstance(request, Mapping):
                return cls.model_validate(dict(request))
            if len(request) > _LONGEST_BYTES:
                raise LeafscoutError(f"a decision is at most {_LONGEST_BYTES} bytes long")
            return cls.model_validate_json(request)
        except ValidationError as error:
            fault = error.errors()[0]
            words = [*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")]
            raise LeafscoutError(printable(f"the decision cannot be read ({': '.join(words)})")) from None

    @field_validator("label", "until", "time", "request_id", mode="before")
    @classmethod
    def _blank_is_absent(cls, value: Any) -> Any:
        return None if isinstance(value, str) and not value.strip() else value

    @field_validator("label")
    @classmethod
    def _has_words(cls, label: str | None) -> str | None:
        try:
            return label and label_for(label) and label
        except LeafscoutError:
            raise ValueError("a name needs a letter or a digit") from None

    @field_validator("until", "time")
    @classmethod
    def _in_utc(cls, moment: str | None) -> str | None:
        try:
            return moment and timestamp(parse_time(moment.strip()))
        except (ValueError, OverflowError, OSError):
            raise ValueError("write a time such as 2027-06-08T06:00Z") from None

    @model_validator(mode="after")
    def _consistent(self) -> "ReviewRequest":
        if self.label and self.decision != "confirmed":
            raise ValueError("only `confirmed` takes a label")
        if (self.until is None) == (self.decision == "snoozed"):
            raise ValueError("`snoozed` needs `until`, and no other decision takes it")
        return self
