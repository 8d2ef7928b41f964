"""`leafscout run`: the service."""

import argparse
from pathlib import Path
from typing import Any

from leafscout.commands.options import Default, add_broker_options, add_model_options, model_overrides
from leafscout.core.errors import LeafscoutError
from leafscout.core.redaction import redact


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument(
        "--source",
        action="append",
        default=[],
        metavar="URI",
        help="usb://0, csi://0, picamera://0, rtsp://HOST/PATH, watch://FOLDER, a video, a folder or a "
        "picture; repeat it for more cameras",
    )
    parser.add_argument(
        "--name", action="append", default=[], help="of each --source in turn (default: cam0, cam1, ...)"
    )
    add_broker_options(parser)
    parser.add_argument(
        "--device-id", metavar="ID", help="names this device (default: made from its hardware)"
    )
    parser.add_argument(
        "--state-dir", type=Path, metavar="DIR", help="for the outbox (default: ~/.local/state/leafscout)"
    )
    parser.add_argument("--web", nargs="?", const="", metavar="HOST:PORT", help="serve the set-up page")
    parser.add_argument(
        "--check", action="store_true", help="validate the settings, say how far each camera sees, and stop"
    )
    add_model_options(parser)
    parser.set_defaults(**{key: Default(parser.get_default(key)) for key in ("backend", "precision")})


def run(args: argparse.Namespace) -> int:
    """Run until the sources end or a signal comes."""
    from leafscout.service.checking import check
    from leafscout.service.config import Config, load_config
    from leafscout.service.running import serve

    def read_config() -> Config:
        config = load_config(args.config, _overrides(args))
        if not config.cameras:
            raise LeafscoutError("there is no camera: give --source, or a --config file with [[cameras]]")
        return config

    if args.check:
        print(redact(check(read_config())))
        return 0
    return serve(read_config(), read_config=read_config)


def _overrides(args: argparse.Namespace) -> dict[str, Any]:
    if len(args.name) > len(args.source):
        raise LeafscoutError("each --name names one --source: add the source")
    cameras = [{"uri": uri} for uri in args.source]
    for camera, name in zip(cameras, args.name, strict=False):
        camera["name"] = name
    flags = {
        "cameras": cameras or None,
        "broker": None if args.broker is None else {"url": args.broker},
        "device_id": args.device_id,
        "state_dir": args.state_dir and args.state_dir.absolute(),
        "web": {"listen": args.web} if args.web else None if args.web is None else {},
        "model": model_overrides(args) or None,
    }
    return {key: value for key, value in flags.items() if value is not None}
