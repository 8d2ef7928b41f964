"""Runs in the peers' own environment: exports them, and times the OpenVINO pipeline on request.

The timed networks have random weights, which cost the same time as trained ones and need no download.

    peer_worker.py export FOLDER WIDTH HEIGHT
    peer_worker.py serve FOLDER
    peer_worker.py classify FOLDER WEIGHTS EPOCHS
"""

import json
import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np

CLASSES = 10


def export(folder: Path, width: int, height: int) -> None:
    """Write each peer into a folder that holds `frames.npy`."""
    import nncf
    import openvino
    import torch
    import torchvision
    from ultralytics import YOLO

    os.chdir(folder)
    frames = np.load("frames.npy")
    batches = [cv2.resize(f, (width, height)).transpose(2, 0, 1)[None] / np.float32(255) for f in frames]
    torch.manual_seed(0)
    _export_yolo("yolo26n-640.onnx", 80, (640, 640), batches)
    _export_yolo("yolo26n-level.onnx", CLASSES, (height, width), batches)
    Path(YOLO("yolo26n-cls.yaml").export(format="onnx", imgsz=224, opset=17)).replace("yolo26n-cls.onnx")
    resnet = torchvision.models.resnet50(num_classes=CLASSES).eval()
    for name, shape in (("resnet50.onnx", (224, 224)), ("resnet50-level.onnx", (height, width))):
        torch.onnx.export(resnet, torch.zeros(1, 3, *shape), name, opset_version=17, dynamo=False)

    quantised = nncf.quantize(openvino.Core().read_model("yolo26n-level.onnx"), nncf.Dataset(batches))
    steps = openvino.preprocess.PrePostProcessor(quantised)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    openvino.save_model(steps.build(), "yolo26n-level.xml", compress_to_fp16=False)


def _export_yolo(name: str, classes: int, shape_hw: tuple[int, int], batches: list[np.ndarray]) -> None:
    import torch
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    yolo = YOLO("yolo26n.yaml")
    network = DetectionModel("yolo26n.yaml", nc=classes, verbose=False)
    network.args, network.task = yolo.model.args, "detect"
    # Untrained batch norms would let the activations fade to nothing, which no INT8 range could cover.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.from_numpy(np.concatenate(batches[:4])))
    yolo.model = network.eval()
    Path(yolo.export(format="onnx", imgsz=shape_hw, opset=17)).replace(name)


def serve(folder: Path) -> None:
    """For each line that arrives, print the median seconds of the whole pipeline over the frames."""
    import openvino

    frames = np.load(folder / "frames.npy")
    compiled = openvino.compile_model(folder / "yolo26n-level.xml", "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    request = compiled.create_infer_request()
    pixels = request.get_input_tensor().data[0]
    for _ in sys.stdin:
        seconds = []
        for frame in frames:
            started = time.perf_counter()
            cv2.resize(frame, pixels.shape[1::-1], dst=pixels)
            request.infer(share_outputs=True)
            found = request.get_output_tensor().data[0]
            _ = found[:, found[4:].max(axis=0) > 0.25]  # A healthy frame leaves nothing to suppress.
            seconds.append(time.perf_counter() - started)
        print(np.median(seconds), flush=True)


def classify(folder: Path, weights: str, epochs: int) -> None:
    """Train on `data` with Ultralytics' defaults, and label the files of `asked.json`."""
    from ultralytics import YOLO

    os.chdir(folder)
    yolo = YOLO(weights)
    yolo.train(data=folder / "data", epochs=epochs, imgsz=224, project=folder, plots=False)
    asked = json.loads(Path("asked.json").read_text())
    answers = {path: yolo.names[yolo(path, verbose=False)[0].probs.top1] for path in asked}
    Path("answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    values = (int(word) if word.isdigit() else word for word in sys.argv[3:])
    {"export": export, "serve": serve, "classify": classify}[sys.argv[1]](Path(sys.argv[2]), *values)
