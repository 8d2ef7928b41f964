"""`leafscout lessons`: what a site has taught its device."""

import argparse
from pathlib import Path

from leafscout.commands.history import add_state_options, state_dir_of
from leafscout.core.errors import LeafscoutError
from leafscout.core.files import replacing
from leafscout.core.terminal import printable, table


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_state_options(parser)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--forget", type=int, nargs="+", metavar="LESSON", help="take these back")
    action.add_argument(
        "--export", type=Path, metavar="FOLDER", help="write the pictures, a subfolder for each label"
    )


def run(args: argparse.Namespace) -> int:
    """List the lessons, oldest first, or forget or export them."""
    from leafscout.learning.lessons import Lessons
    from leafscout.service.web.labelled import LabelledPictures

    if not (state_dir := state_dir_of(args)).is_dir():
        raise LeafscoutError(
            f"{printable(state_dir)} is not a folder: give the state directory of `leafscout run`"
        )
    lessons = Lessons(state_dir)
    if args.forget:
        for lesson in {lessons.get(number) for number in args.forget}:
            lessons.forget(lesson.lesson_id)
            if lesson.finding_id:  # Or else `learn` would still find its picture.
                LabelledPictures(state_dir / "labelled", ()).remove(lesson.finding_id)
        print("Forgotten. A running service notices within seconds.")
    elif args.export:
        if args.export.exists() and any(args.export.iterdir()):
            raise LeafscoutError(f"{printable(args.export)} is not empty: name a new folder")
        for name, jpeg in (files := lessons.files()).items():
            with replacing(args.export / name) as partial:
                partial.write_bytes(jpeg)
        print(printable(f"Wrote {len(files)} pictures to {args.export}."))
    else:
        rows = [
            (one.lesson_id, one.time, one.camera, one.label, one.taken_for or "", one.effect)
            for one in reversed(lessons.all())
        ]
        print(table([("LESSON", "TIME", "CAMERA", "LABEL", "TAKEN FOR", "EFFECT"), *rows]))
    return 0
