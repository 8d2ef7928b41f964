"""Both stages beside YOLO26n on any CUDA card, in PyTorch: a check that needs no TensorRT.

Each network is in FP16, and is replayed as a CUDA graph with its input already on the GPU. Run this in an
environment that has Ultralytics too.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics import YOLO

from benchmarks.speed.timing import Timer, interleave, markdown, median_of
from leafscout.core.images import FULL_HD_WH
from leafscout.inference.levels import plan_levels
from leafscout.inference.model import load_model
from leafscout_export.restore import restore
from leafscout_network.hybrid import Hybrid

_PEER = "YOLO26n's network, 640x640"


class Scan(nn.Module):
    """Shrinks a 1080p frame to the finest level, and scores its cells."""

    def __init__(self, model: Hybrid) -> None:
        super().__init__()
        self.scout, self.level_wh = model.scout, plan_levels(FULL_HD_WH, model.manifest.leaf_px)[0]

    def forward(self, frame: Tensor) -> Tensor:
        halved = functional.avg_pool2d(frame.half(), 2)
        cells: Tensor = self.scout(functional.interpolate(halved, self.level_wh[::-1], mode="bilinear"))
        return cells


@torch.no_grad()
def replayed(network: nn.Module, shape: tuple[int, ...], dtype: torch.dtype = torch.half) -> Timer:
    """Return a timer of the network on random pixels."""
    pixels = (torch.rand(shape, device="cuda") * 255).to(dtype, memory_format=torch.channels_last)
    graph = torch.cuda.CUDAGraph()
    for _ in range(5):
        network(pixels)
    with torch.cuda.graph(graph):
        network(pixels)

    def replay(_: object, _kept: object = (network, pixels)) -> None:
        graph.replay()
        torch.cuda.synchronize()

    return median_of(replay, range(100))


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    model = restore(load_model(args.model)).cuda()
    model.classifier.features.half()
    peer, side_px = YOLO("yolo26n.yaml").model.fuse(verbose=False), model.manifest.patch_px
    for network in (peer, model.scout):
        network.eval().to("cuda", torch.half, memory_format=torch.channels_last)
    timers = {
        _PEER: replayed(peer, (1, 3, 640, 640)),
        "the scan of a 1080p frame": replayed(Scan(model), (1, 3, *FULL_HD_WH[::-1]), torch.uint8),
    }
    for count in (1, 4, 24):
        timers[f"the classifier, a batch of {count}"] = replayed(
            model.classifier, (count, 3, side_px, side_px)
        )
    seconds = interleave(timers, rounds=3)
    rows = [(name, f"{took * 1000:.2f}", f"{seconds[_PEER] / took:.2f}x") for name, took in seconds.items()]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print(markdown([("work", "ms", "speed"), *rows]))


if __name__ == "__main__":
    main()
