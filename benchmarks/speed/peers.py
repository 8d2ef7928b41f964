"""The peers on this machine: ONNX Runtime and OpenVINO on a CPU, TensorRT on a Jetson.

Ultralytics is AGPL. It lives in an environment of its own, and only its exported networks are run here.
"""

import os
import subprocess
import venv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.speed.timing import Timer, median_of
from leafscout.core.arrays import Image
from leafscout.core.boxes import Size
from leafscout.inference.cpu import session_options, start_session

CACHE = Path(__file__).resolve().parents[2] / "build" / "benchmarks"
_PYTHON = CACHE / "peers" / "bin" / "python"
_WORKER = [_PYTHON, Path(__file__).with_name("peer_worker.py")]
_PACKAGES = ("ultralytics", "openvino", "nncf", "onnx", "onnxslim", "onnxruntime")
_NO_TELEMETRY = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(CACHE), "CI": "true"}


@dataclass(frozen=True)
class Peer:
    """What is run, in words, and how to time it."""

    name: str
    timer: Timer


@dataclass(frozen=True)
class Peers:
    """`level` networks see a frame at the size of our finest level, so a leaf has as many pixels."""

    yolo: Peer
    fastest_yolo: Peer
    yolo_cls: Peer
    resnet: Peer
    level_resnet: Peer


def run_worker(*words: object) -> None:
    """Run one of the worker's commands, after installing the peers if that is not yet done."""
    if not (installed := CACHE / "peers" / "installed").exists():
        venv.create(CACHE / "peers", with_pip=True)
        subprocess.run([_PYTHON, "-m", "pip", "install", "--quiet", *_PACKAGES], check=True)
        installed.touch()
    command = [*_WORKER, *map(str, words)]
    subprocess.run(command, check=True, env=os.environ | _NO_TELEMETRY, stdout=subprocess.DEVNULL)


def export_peers(frames: Sequence[Image], level_wh: Size) -> Path:
    """Return the folder of the exported peers, after exporting them if that is not yet done."""
    folder = CACHE / "{}x{}".format(*level_wh)
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "frames.npy", np.stack(frames))
    if not all((folder / name).exists() for name in ("yolo26n-cls.onnx", "yolo26n-level.xml")):
        run_worker("export", folder, *level_wh)
    return folder


@contextmanager
def cpu_peers(folder: Path) -> Iterator[Peers]:
    """Open the peers with the runtimes' default settings, on as many threads as we use."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*_WORKER, "serve", folder], env=os.environ | _NO_TELEMETRY, **pipes) as worker:

        def time_openvino() -> float:
            print(file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        yield Peers(
            Peer("YOLO26n's network, 640x640, FP32", _timer(folder / "yolo26n-640.onnx", 16)),
            Peer(f"YOLO26n's pipeline, {folder.name}, OpenVINO INT8", time_openvino),
            Peer("YOLO26n-cls, 224x224, FP32", _timer(folder / "yolo26n-cls.onnx", 16)),
            Peer("ResNet-50, 224x224, FP32", _timer(folder / "resnet50.onnx", 16)),
            Peer(f"ResNet-50, {folder.name}, FP32", _timer(folder / "resnet50-level.onnx", 3)),
        )


def _timer(path: Path, count: int) -> Timer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = session_options().intra_op_num_threads
    session = start_session(path.read_bytes(), options)
    feed = {i.name: np.random.default_rng(0).random(i.shape, np.float32) for i in session.get_inputs()}
    return median_of(lambda _: session.run(None, feed), range(count))
