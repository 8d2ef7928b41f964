"""`leafscout watch`: every device and open finding on a broker."""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterator

from leafscout.commands.options import add_broker_options, broker_settings
from leafscout.core.errors import LeafscoutError
from leafscout.core.terminal import printable
from leafscout.farm.fleet import Event, Fleet
from leafscout.farm.subscriber import Subscriber
from leafscout.farm.tables import render

_REDRAW_S = 0.5
_CONNECT_S = 5.0
_RETAINED_S = 1.0
"""MQTT does not mark the last retained message. This long without one is taken for the end."""
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_broker_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON line for each finding or change")
    parser.add_argument("--once", action="store_true", help="show what the broker holds now, and exit")


def run(args: argparse.Namespace) -> int:
    """Watch until interrupted."""
    settings = broker_settings(args)
    fleet = Fleet(settings.prefix)
    subscriber = Subscriber(settings, fleet.filters)
    shown, drawn_s = "", time.monotonic()
    for event in _events(subscriber, fleet, args.once):
        if args.json:
            if event:
                print(json.dumps(event), flush=True)
        elif not args.once and time.monotonic() - drawn_s >= _REDRAW_S:
            lines = [printable(subscriber.connection.problem or settings.address), "", *render(fleet)]
            if (text := _for_screen(lines) if sys.stdout.isatty() else "\n".join([*lines, ""])) != shown:
                print(text, flush=True)
            shown, drawn_s = text, time.monotonic()
    if not args.json:
        print("\n".join(render(fleet)))
    return 0


def _events(subscriber: Subscriber, fleet: Fleet, once: bool) -> Iterator[Event | None]:
    """Yield each message's news, and None at least twice a second."""
    with subscriber.connection as connection:
        if once and not connection.connected.wait(_CONNECT_S):
            raise LeafscoutError(f"gave up on {connection.settings.address}: check --broker")
        retained_s = time.monotonic()
        while not once or time.monotonic() - retained_s < _RETAINED_S:
            for topic, payload, retained, acknowledge in subscriber.take(_REDRAW_S):
                acknowledge()
                retained_s = time.monotonic() if retained else retained_s
                try:
                    yield fleet.take(topic, payload, retained)
                except ValueError:
                    subscriber.pass_over(topic)
            yield None


def _for_screen(lines: list[str]) -> str:
    columns, rows = shutil.get_terminal_size()
    if len(lines) >= rows:
        lines = [*lines[: rows - 2], f"... and {len(lines) - rows + 2} more lines: see them with --once"]
    return _CLEAR_SCREEN + "\n".join(line[:columns] for line in lines)
