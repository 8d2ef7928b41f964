"""`leafscout history`: the findings that a device has stored."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leafscout.commands.options import add_config_option, moment
from leafscout.core.terminal import printable
from leafscout.core.times import timestamp
from leafscout.service.host import default_state_dir

if TYPE_CHECKING:
    from leafscout.outputs.outbox import Outbox, Stored

_ROW = "{:24}  {:10}  {:6}  {:23}  {:>10}  {:7}  {:8}  {:11}  {}"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_state_options(parser)
    parser.add_argument("--camera", metavar="NAME", help="only this camera's")
    parser.add_argument("--since", type=moment, metavar="TIME", help="from 2027-06-01, or 2027-06-01T14:30Z")
    parser.add_argument("--until", type=moment, metavar="TIME", help="before this time; with no zone, local")
    parser.add_argument("--waiting", action="store_true", help="only what the broker has not acknowledged")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--json", action="store_true", help="print each message as it is sent")
    action.add_argument("--resend", action="store_true", help="queue them again, with the same message_id")


def run(args: argparse.Namespace) -> int:
    """List the chosen messages, oldest first, or queue them again."""
    from leafscout.outputs.outbox import Outbox

    with Outbox(state_dir_of(args)) as outbox:
        if args.resend:
            ids = [row.id for row, _ in _chosen(outbox, args)]
            outbox.queue_again(ids)
            print(
                f"{len(ids)} messages queued: the running service sends them now, or else the next run does"
            )
            return 0
        if not args.json:
            print(
                _ROW.format(
                    "TIME", "CAMERA", "STATE", "LABEL", "CONFIDENCE", "OUTBOX", "FINDING", "REVIEW", "SOURCE"
                )
            )
        for row, finding in _chosen(outbox, args):
            print(row.payload if args.json else _describe(row, finding))
    return 0


def add_state_options(parser: argparse.ArgumentParser) -> None:
    """Add the two ways to name a state directory."""
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="as for `leafscout run`")
    add_config_option(parser)


def state_dir_of(args: argparse.Namespace) -> Path:
    """Return the state directory that those options name."""
    from leafscout.core.settings import ConfigPath, Settings
    from leafscout.core.settings_file import read_toml, validate

    class StateAlone(Settings):
        state_dir: ConfigPath

    if args.state_dir:
        return Path(args.state_dir)
    if args.config and (named := read_toml(args.config).get("state_dir")):
        return validate({"state_dir": named}, StateAlone, args.config).state_dir
    return default_state_dir()


def _chosen(outbox: "Outbox", args: argparse.Namespace) -> Iterator[tuple["Stored", dict[str, Any]]]:
    since, until = (when and timestamp(when) for when in (args.since, args.until))
    for row in outbox.history():
        if args.camera in (None, row.camera) and not (args.waiting and row.sent):
            finding = json.loads(row.payload)
            if (since or "") <= finding["time"] and (not until or finding["time"] < until):
                yield row, finding


def _describe(row: "Stored", finding: dict[str, Any]) -> str:
    label = finding["label"] + ("" if finding["identified"] else "?")
    cells = finding["time"], row.camera, row.state, label, f"{finding['confidence']:.2f}"
    decision = (finding.get("review") or {}).get("decision", "-")
    more = "done" if row.sent else "waiting", finding["finding_id"][:8], decision, finding["source"]
    return printable(_ROW.format(*cells, *more))
