"""The `leafscout` command: finds the subcommand, imports only that one, and reports its errors."""

import argparse
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from leafscout.core.errors import LeafscoutError

DEVICE_COMMANDS = {
    "detect": "examine pictures, folders and videos",
    "run": "watch cameras and publish findings over MQTT",
    "demo": "run the service and the farm page with a broker of their own",
    "watch": "show every device and open finding on a broker",
    "farm": "keep every device's findings, show them on one page, and send alerts",
    "history": "list a device's stored findings, or send them again",
    "survey": "turn a flight or a run into a map, a table and a report",
    "learn": "add or adapt classes from a few photographs",
    "lessons": "list, forget or export what a site has taught its device",
    "info": "show a model's labels, working range and figures",
    "build": "compile TensorRT engines, or write their ONNX graphs",
    "doctor": "check this device, and say how to mend each problem",
    "bench": "time each stage on this device",
}
WORKSTATION_COMMANDS = {
    "train": "train a model from photographs",
    "evaluate": "measure a model on labelled photographs",
    "compare": "train the published systems side by side",
    "export": "turn a checkpoint into a model file",
    "calibrate": "add FP16 and INT8 to a model file, and check their accuracy",
}
_EXTRA_OF = {"demo": "demo", "farm": "farm", **dict.fromkeys(WORKSTATION_COMMANDS, "train")}
_ALERT_ADDRESS = re.compile(r"\b((?!rtsps?:|mqtts?:)\w+://)\S+")
"""Any part of one may be a token."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="leafscout: %(message)s")
    logging.getLogger("leafscout").setLevel(logging.INFO)
    try:
        return _dispatch(words)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (LeafscoutError, OSError) as error:
        print(f"leafscout: {_redacted(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


class _Parser(argparse.ArgumentParser):
    """argparse repeats the words that it cannot place, and they may hold a password."""

    def error(self, message: str) -> NoReturn:
        super().error(_ALERT_ADDRESS.sub(r"\1***", _redacted(message)))


def _redacted(text: str) -> str:
    from leafscout.core.redaction import redact

    return redact(text)


def _hide_passwords(words: Sequence[str]) -> None:
    from leafscout.core.redaction import keep_secrets_of, redact_logs

    for word in words:
        keep_secrets_of(word.partition("=")[2] if word.startswith("--") else word)
    redact_logs()


def _dispatch(words: list[str]) -> int:
    if words != ["--help"]:  # Which has no password, and need not wait for the import.
        _hide_passwords(words)
    parser = _Parser(prog="leafscout", description="Finds tomato leaf diseases.")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=summary, description=summary)
        for name, summary in (DEVICE_COMMANDS | WORKSTATION_COMMANDS).items()
    }
    if not words or words[0] not in parsers:
        if not parser.parse_args(words).version:
            parser.error("name a command; --help lists them")
        from importlib.metadata import version

        print(version("leafscout"))
        return 0
    name = words[0]
    try:
        command = _import_command(name)
        command.configure(parsers[name])
        return int(command.run(parser.parse_args(words)))
    except ModuleNotFoundError as error:
        raise LeafscoutError(f"`{name}` needs {error.name}: {_remedy(name, error.name)}") from error


def _import_command(name: str) -> ModuleType:
    if name in DEVICE_COMMANDS:
        return import_module(f"leafscout.commands.{name}")
    from importlib.metadata import entry_points

    return import_module(entry_points(group="leafscout.commands")[name].module)


def _remedy(command: str, module: str | None) -> str:
    if module == "cv2":
        return "install the system's python3-opencv, in a venv made with --system-site-packages"
    target = f"'.[{_EXTRA_OF[command]}]'" if command in _EXTRA_OF else "."
    return f"run `pip install {target}` in leafscout's source folder"
