"""Orthomosaics, written by GDAL."""

import math

import numpy as np

from testkit.flight import lat_lon
from testkit.needs import need_module

LEAF, YELLOWED, SOIL, STRAW = (60, 130, 50), (190, 180, 60), (125, 95, 70), (205, 175, 120)


def crop_rows(size_m=(48, 36), px_per_m=20, seed=0):
    """Return a field of rows 1.5 m apart on brown soil, in which one leaf in twenty is yellow."""
    width, height = (side * px_per_m for side in size_m)
    leaves = np.random.default_rng(seed).random((height // 5, width // 5)).repeat(5, 0).repeat(5, 1)
    field = np.where((leaves < 0.05)[..., None], YELLOWED, LEAF).astype(np.uint8)
    field[:, np.arange(width) / px_per_m % 1.5 > 1] = SOIL
    return field


def yellowed(part):
    """Turn half of the leaves in a part of a field yellow."""
    part[(part == LEAF).all(axis=2) & (np.arange(len(part)) // 10 % 2 == 0)[:, None]] = YELLOWED


def georeference(top_left, pixel_m, crs="EPSG:32632", turn_deg=0):
    """Return rasterio's `crs` and `transform` for pixels of a size on the ground."""
    rasterio, warp = need_module("rasterio"), need_module("rasterio.warp")
    cos, sin = 100 * math.cos(math.radians(turn_deg)), 100 * math.sin(math.radians(turn_deg))
    lats, lons = zip(top_left, lat_lon(top_left, cos, sin), lat_lon(top_left, sin, -cos), strict=True)
    (x, *xs), (y, *ys) = warp.transform("EPSG:4326", crs, lons, lats)
    (a, b), (d, e) = (np.subtract(xs, x) * pixel_m / 100, np.subtract(ys, y) * pixel_m / 100)
    return {"crs": crs, "transform": rasterio.Affine(a, b, x, d, e, y)}


def write_mosaic(path, pixels, top_left, pixel_m, crs="EPSG:32632", turn_deg=0, **options):
    """Write rows x columns x bands. A fourth band is alpha."""
    height, width, count = pixels.shape
    options |= georeference(top_left, pixel_m, crs, turn_deg) | {"dtype": pixels.dtype}
    options |= ({"photometric": "RGB"} if count > 2 else {}) | ({"alpha": "YES"} if count == 4 else {})
    with need_module("rasterio").open(path, "w", "GTiff", width, height, count, **options) as raster:
        raster.write(pixels.transpose(2, 0, 1))
    return path
