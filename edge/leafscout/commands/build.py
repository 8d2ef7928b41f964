"""`leafscout build`: compile this device's TensorRT engines, or write the graphs that they are made from."""

import argparse
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from leafscout.commands.options import add_model_options, frame_size
from leafscout.core.boxes import Size
from leafscout.core.errors import LeafscoutError
from leafscout.core.files import replacing
from leafscout.core.images import FULL_HD_WH
from leafscout.inference.detector import Detector
from leafscout.inference.engine import EngineInfo, Precision
from leafscout.inference.levels import plan_levels
from leafscout.inference.tensorrt.cache import cache_folder, forget_rejections
from leafscout.inference.tensorrt.device import Gpu
from leafscout.inference.tensorrt.engine import TensorRtEngine
from leafscout.inference.tensorrt.graphs import LARGEST_CAMERA_PIXELS, camera_blueprints, suits_camera


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_model_options(parser)
    parser.set_defaults(backend="tensorrt")
    parser.add_argument(
        "--size",
        type=frame_size,
        action="append",
        metavar="WxH",
        help="a camera's frame size, after any rotation; may be repeated (default: 1920x1080)",
    )
    parser.add_argument("--onnx", type=Path, metavar="DIR", help="write the graphs here; needs no GPU")


def run(args: argparse.Namespace) -> int:
    """Compile, or write graphs."""
    if args.backend == "cpu":
        raise LeafscoutError("the CPU backend has nothing to build: leave out --backend cpu")
    detector = Detector(args.model, backend="cpu", precision=args.precision, leaf_px=args.leaf_px)
    sizes = args.size or [FULL_HD_WH]
    if args.onnx:
        for name, content in _files(detector, args.precision, sizes):
            with replacing(args.onnx / name) as partial:
                partial.write_bytes(content)
            print(args.onnx / name)
        return 0
    gpu = Gpu(otherwise="write the graphs with --onnx DIR")
    forget_rejections()
    with closing(TensorRtEngine(detector.model, args.precision, gpu)) as engine:
        for size_wh in sizes:
            engine.prepare(size_wh, plan_levels(size_wh, detector.leaf_px))
            print(f"{size_wh[0]}x{size_wh[1]}: {_precisions(engine.info)}, self-check passed")
        engine.prepare_stills()
        print(f"stills: {_precisions(engine.info)}, self-check passed")
    print(f"engines for {gpu.identity} are in {cache_folder()}")
    return 0


def _precisions(info: EngineInfo) -> str:
    if info.scout_precision == info.classifier_precision:
        return info.precision
    return f"scout {info.scout_precision}, classifier {info.classifier_precision}"


def _files(detector: Detector, precision: Precision, sizes: list[Size]) -> Iterator[tuple[str, bytes]]:
    model = detector.model
    for width, height in sizes:
        if not suits_camera((width, height), model.manifest.patch_px):
            raise LeafscoutError(
                f"{width}x{height} gets no graphs of its own: choose sides of at least "
                f"{model.manifest.patch_px} px, and at most {LARGEST_CAMERA_PIXELS / 1e6:.1f} megapixels"
            )
    pairs = (camera_blueprints(model, precision, size, plan_levels(size, detector.leaf_px)) for size in sizes)
    for name, blueprint in {blueprint.name: blueprint for pair in pairs for blueprint in pair}.items():
        yield f"{name}.onnx", blueprint.compose().SerializeToString()
    yield "prototypes.bin", model.prototypes.vectors.astype("<f4").tobytes()
    yield "offsets.bin", model.prototypes.offsets.astype("<f4").tobytes()
