"""The seam through which the footprint log, weather, Home Assistant and the web page join the service."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from leafscout.findings.finding import Finding
from leafscout.findings.pipeline import Examined
from leafscout.findings.review import ReviewRequest
from leafscout.findings.tracking.patches import KeptPatch
from leafscout.inference.model import Model
from leafscout.learning.lessons import Lesson, Lessons
from leafscout.learning.suspects import Suspect
from leafscout.outputs.catalogue import FindingPage, FindingQuery
from leafscout.outputs.link import Link
from leafscout.outputs.messages import Stats
from leafscout.outputs.topics import Topics
from leafscout.sources.frames import Frame


class Station(Protocol):
    """What the running service offers an add-on. Any thread may call it."""

    @property
    def topics(self) -> Topics:
        """The prefix, the device id and every topic."""

    @property
    def link(self) -> Link:
        """Where messages go."""

    @property
    def state_dir(self) -> Path:
        """A folder that this service alone writes."""

    @property
    def model(self) -> Model:
        """The model that is running."""

    @property
    def camera_names(self) -> Sequence[str]:
        """In the configuration's order."""

    @property
    def broker_address(self) -> str | None:
        """Without credentials. None when messages are printed."""

    @property
    def broker_problem(self) -> str | None:
        """Why the broker is away. None while it is connected, or if there is none."""

    @property
    def clock_trusted(self) -> bool:
        """Whether this device's wall clock can be believed now."""

    @property
    def finished(self) -> bool:
        """Whether every source has ended."""

    def stats(self) -> Stats:
        """Return the health of the device, its outbox and its cameras."""

    def crop(self, finding_id: str) -> bytes | None:
        """Return the best JPEG of a finding, unless the byte cap has removed it."""

    def findings(self, query: FindingQuery) -> FindingPage:
        """Return a page of the findings in the history, each by its latest message."""

    def finding(self, finding_id: str) -> Finding | None:
        """Return one finding's latest message."""

    def review(self, request: ReviewRequest) -> Finding:
        """Carry out a decision and return the finding as it now is, or raise `LeafscoutError`.

        It waits for the thread that examines frames, so no hook may call it.
        """

    @property
    def lessons(self) -> Lessons:
        """What this site has taught."""

    def forget(self, lesson_id: int) -> None:
        """Take back a lesson, and the dismissal that gave it. No hook may call it."""

    def suspects(self, camera: str) -> list[Suspect]:
        """Return the dozen patches that have lately looked most diseased to a camera."""

    def clear(self, suspect_ids: Sequence[str]) -> list[Lesson]:
        """Learn that these patches are healthy, or raise `LeafscoutError`."""


class AddOn:
    """Override what you need. Every hook runs on the thread that examines frames, and must be quick.

    An exception in `start` stops the service. Any other is logged, and detection goes on.
    """

    @property
    def keeps_running(self) -> bool:
        """Whether the service should go on for now, although its last source has ended."""
        return False

    def start(self, station: Station) -> None:
        """Subscribe, and open sockets and files. The cameras have not started yet."""

    def enrich(self, finding: Finding, frame: Frame | None) -> Finding:
        """Return the finding with more fields filled in, before it is stored.

        `finding.box` lies in `frame`, whose pixels may be gone. An `end` has no frame.
        """
        return finding

    def on_message(self, finding: Finding) -> None:
        """A message has been stored, whether a frame or a decision gave it."""

    def on_labelled(self, finding_id: str, label: str | None) -> None:
        """A decision has changed what a finding is known to show: a disease, `healthy`, or nothing."""

    def on_frame(self, examined: Examined) -> None:
        """A frame was examined, and its findings have been stored."""

    def on_unread(self, camera: str, view: KeptPatch) -> None:
        """A suspicious patch had to be dropped unread."""

    def on_connect(self) -> None:
        """The broker accepted a connection: publish what should be retained."""

    def tick(self) -> None:
        """About a second has passed."""

    def close(self) -> None:
        """The service is stopping. The link is still open."""
