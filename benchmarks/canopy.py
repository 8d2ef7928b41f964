"""The canopy on real drone pictures, its cost a frame, and the memory that a large orthomosaic takes.

python -m benchmarks.canopy pictures DATA_ROOT
python -m benchmarks.canopy mosaic [--gigapixels 2] [--strips]
"""

import argparse
import csv
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import rasterio
from scipy.stats import pearsonr, spearmanr
from shapely.geometry import shape

from benchmarks.survey import survey
from leafscout.core.images import FULL_HD_WH
from leafscout.geo.earth import Plane
from leafscout.inference.canopy import measure_canopy
from leafscout.sources.listing import list_pictures
from leafscout.sources.pictures import load_picture
from testkit.mosaics import crop_rows, georeference, write_mosaic
from testkit.surveys import HOME, features

TILE_M, TILE_PX, TILES, CORNER = 3.0, 300, 12, 4


def stressed_shares(folder: Path) -> dict[Path, float]:
    """Return, for each picture, the share of its boxed area that is boxed as stressed."""
    areas = defaultdict(Counter)
    with (folder / "boxes.csv").open() as file:
        for box in csv.DictReader(file):
            area = (int(box["x1"]) - int(box["x0"])) * (int(box["y1"]) - int(box["y0"]))
            areas[folder / box["file"]][box["label"] != "healthy"] += area
    return {path: own[True] / own.total() for path, own in areas.items()}


def stressed_field(pictures: list[np.ndarray], seed: int) -> np.ndarray:
    """Tile the quarter of the pictures with least stress, and that with most in the north-west corner.

    It gets an alley and a headland of straw-coloured soil, and a cloud.
    """
    random, quarter = np.random.default_rng(seed), len(pictures) // 4
    tiles = [cv2.resize(one, (TILE_PX, TILE_PX), interpolation=cv2.INTER_AREA) for one in pictures]

    def tile(row: int, column: int) -> np.ndarray:
        pool = tiles[-quarter:] if max(row, column) < CORNER else tiles[:quarter]
        return np.rot90(pool[random.integers(quarter)], random.integers(4))

    field = np.vstack([np.hstack([tile(row, column) for column in range(TILES)]) for row in range(TILES)])
    field[-350:] = field[:, 2000:2250] = (205, 175, 120)
    field[1800:2800, 300:1700] //= 2
    return field


def barest(image: np.ndarray) -> np.ndarray:
    """Return the square, a fifth of the picture wide, whose greenest pixels are least green."""
    side = min(image.shape[:2]) // 5
    squares = [image[y * side :, x * side :][:side, :side] for y, x in np.ndindex(5, 5)]
    return min(squares, key=lambda square: np.percentile(square @ (-1, 2, -1), 99)).copy()


def pictures(folder: Path, args: argparse.Namespace) -> None:
    shares = stressed_shares(args.root / "unseen" / "potato_drone")
    images = [load_picture(path) for path in sorted(shares, key=shares.get)]
    pairs = [measure_canopy(image).yellow for image in images], sorted(shares.values())
    print(f"correlation: {pearsonr(*pairs)[0]:.2f}, by rank {spearmanr(*pairs)[0]:.2f}")
    for name in ("scenes/soy_rows", "ground/soil_and_weeds"):
        covers = [measure_canopy(barest(load_picture(path))) for path in list_pictures(args.root / name)]
        median, most = np.percentile([canopy.cover for canopy in covers if canopy], (50, 90))
        print(f"cover of the barest part of {name}: median {median:.3f}, nine in ten under {most:.3f}")
    flags = defaultdict(list)
    for seed in range(3):
        survey(write_mosaic(folder / "a.tif", stressed_field(images, seed), HOME, TILE_M / TILE_PX), folder)
        for cell in features(folder, "canopy.geojson"):
            middle = shape(cell["geometry"]).centroid
            east, north = Plane(*HOME).east_north(middle.y, middle.x)
            flags[max(east, -north) < CORNER * TILE_M].append(cell["properties"]["flagged"])
    print(f"flagged: {np.mean(flags[True]):.0%} of the corner, {np.mean(flags[False]):.1%} of the rest")
    frames = [cv2.resize(image, FULL_HD_WH) for image in images] * 10
    started = time.process_time()
    for frame in frames:
        measure_canopy(frame)
    print(f"a 1080p frame: {1000 * (time.process_time() - started) / len(frames):.2f} ms")


def mosaic(folder: Path, args: argparse.Namespace) -> None:
    tile = crop_rows((64, 64), 40)[:2048, :2048].transpose(2, 0, 1)
    side = 2048 * round((args.gigapixels * 1e9) ** 0.5 / 2048)
    options = georeference(HOME, 0.025) | {"tiled": not args.strips, "bigtiff": "YES", "nodata": 0}
    options |= {"dtype": "uint8", "compress": "deflate", "zlevel": 1}
    band = np.tile(tile[:, :512], (1, 1, side // 2048))
    with (
        rasterio.Env(GDAL_CACHEMAX=100),
        rasterio.open(folder / "a.tif", "w", "GTiff", side, side, 3, **options) as raster,
    ):
        for top in range(0, side, 512):
            raster.write(band, window=((top, top + 512), (0, side)))
    del band
    seconds, peak_mb = survey(folder / "a.tif", folder / "out")
    print(f"{side**2 / 1e9:.2f} gigapixels: {seconds:.0f} s, {peak_mb:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("pictures", "mosaic"))
    parser.add_argument("root", type=Path, nargs="?")
    parser.add_argument("--gigapixels", type=float, default=2)
    parser.add_argument("--strips", action="store_true", help="write the file in strips, not tiles")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        {"pictures": pictures, "mosaic": mosaic}[arguments.job](Path(scratch), arguments)
