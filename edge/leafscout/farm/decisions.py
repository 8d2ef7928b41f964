"""People's decisions. Each holds at the farm at once, and is sent to its device until a receipt comes."""

import json
import uuid
from collections.abc import Callable, Collection
from datetime import datetime, timezone

from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL, label_for
from leafscout.core.times import timestamp
from leafscout.farm.ledger import Ledger
from leafscout.farm.store import Database
from leafscout.findings.review import ReviewRequest
from leafscout.outputs.messages import Receipt, encode

_RETRY_S = 10.0, 300.0
_AT_ONCE = 100


def decide(db: Database, ledger: Ledger, number: int, request: ReviewRequest, now_s: float) -> None:
    """Store a decision about a finding."""
    row = db.execute("SELECT * FROM findings WHERE id = ?", (number,)).fetchone()
    time = timestamp(datetime.fromtimestamp(now_s, timezone.utc))
    if request.label and label_for(request.label) in ("healthy", NO_LEAF_LABEL):
        raise LeafscoutError("press False alarm for what is not a disease")
    if request.decision == "undo" and not row["review"]:
        raise LeafscoutError("there is no decision to take back")
    if request.decision != "undo" and row["standing"] == "dismissed":
        raise LeafscoutError("this has been called a false alarm: reload the page, and undo that first")
    if request.until and request.until <= time:
        raise LeafscoutError("that snooze is over already: check this phone's or computer's clock")
    decision = request.decision, request.label, request.until, time
    db.execute(
        "INSERT INTO decisions (finding, device, request_id, decision, label, until, time, message, severity)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (number, row["device"], str(uuid.uuid4()), *decision, row["message"], row["severity"]),
    )
    ledger.settle(db, number, now_s)


def take_receipt(db: Database, ledger: Ledger, device: str, receipt: Receipt, now_s: float) -> None:
    """Stop sending a decision. It goes on standing in for its effect until a message brings that."""
    query = (
        "SELECT d.id, finding, d.message != f.message FROM decisions d JOIN findings f ON f.id = finding"
        " WHERE request_id = ? AND d.device = ? AND NOT answered"
    )
    for decision, number, answered_by_message in db.execute(query, (receipt.request_id, device)).fetchall():
        if answered_by_message and not receipt.problem:
            db.execute("DELETE FROM decisions WHERE id = ?", (decision,))
        else:
            problem = receipt.problem[:200] if receipt.problem else None
            db.execute("UPDATE decisions SET answered = 1, problem = ? WHERE id = ?", (problem, decision))
        ledger.settle(db, number, now_s)


def send(
    db: Database,
    publish: Callable[[str, str, str], object],
    unwilling: Collection[str],
    online: Collection[str],
    now_s: float,
) -> None:
    """Publish each finding's oldest unanswered decision, so that they are carried out in order.

    A device that is away is sent it once, for the broker to keep, and again when it is back. One
    that is `unwilling` is sent nothing until review is turned on.
    """
    rows = db.execute(
        """SELECT d.*, finding_id, camera FROM decisions d JOIN findings f ON f.id = finding
        WHERE NOT answered AND retry_s <= ? AND d.device NOT IN (SELECT value FROM json_each(?))
        AND (tries = 0 OR d.device IN (SELECT value FROM json_each(?)))
        AND d.id = (SELECT min(id) FROM decisions WHERE finding = d.finding AND NOT answered)
        ORDER BY d.id LIMIT ?""",
        (now_s, json.dumps(list(unwilling)), json.dumps(list(online)), _AT_ONCE),
    ).fetchall()
    for row in rows:
        fields = ("finding_id", "decision", "label", "until", "time", "request_id")
        request = encode({field: row[field] for field in fields if row[field]})
        if publish(row["device"], row["camera"], request):
            wait_s = min(_RETRY_S[0] * 2 ** min(row["tries"], 10), _RETRY_S[1])
            db.execute(
                "UPDATE decisions SET tries = tries + 1, retry_s = ? WHERE id = ?",
                (now_s + wait_s, row["id"]),
            )
