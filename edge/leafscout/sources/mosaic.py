"""An orthomosaic GeoTIFF, window by window. It needs the extra `maps`."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from leafscout.core.arrays import Floats, Image
from leafscout.core.boxes import Size
from leafscout.core.errors import PictureError
from leafscout.geo.earth import Plane
from leafscout.geo.pose import LatLon
from leafscout.sources.pictures import unreadable

_GEO_KEYS, _TIE_POINT, _TRANSFORM = 34735, 33922, 34264
_MOST_TAGS = 4096
_SIDE_PX = 2048
_CACHE_BYTES = 320_000_000
"""GDAL would take a twentieth of the machine's memory. This holds a row of windows of a file in strips."""
_FULL_SCALES = (255, 1023, 4095, 16383, 65535)
_PROBES, _PROBE_PX = 12, 64
_COLOURS = ("red", "green", "blue")
_BACKDROP = 200


@dataclass(frozen=True)
class Window:
    """A part of a mosaic."""

    left: int
    top: int
    image_rgb: Image = field(repr=False)
    valid: Image = field(repr=False)
    """Rows x columns: 0 where the mosaic has no data."""


def is_geotiff(path: Path) -> bool:
    """Say by its tags whether a file is a TIFF or a BigTIFF with a georeference. This needs no extra."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(16)
            order = {b"II": "<", b"MM": ">"}[start[:2]]
            (version,) = struct.unpack_from(f"{order}H", start, 2)
            first, count, entry = {42: ("4xI", "H", "H10x"), 43: ("8xQ", "Q", "H18x")}[version]
            file.seek(*struct.unpack_from(order + first, start))
            (entries,) = struct.unpack(order + count, file.read(struct.calcsize(count)))
            table = file.read(min(entries, _MOST_TAGS) * struct.calcsize(entry))
            tags = {tag for (tag,) in struct.iter_unpack(order + entry, table)}
    except (OSError, KeyError, ValueError, struct.error):
        return False
    return _GEO_KEYS in tags and bool(tags & {_TIE_POINT, _TRANSFORM})


@contextmanager
def open_mosaic(path: Path) -> Iterator["Mosaic | None"]:
    """Yield a mosaic, or None if its coordinates are not the earth's. Damage is a `PictureError`."""
    try:
        import rasterio
    except ImportError as error:
        raise unreadable(
            path, "an orthomosaic needs the extra `maps`: pip install 'leafscout[maps]'"
        ) from error
    from rasterio._err import CPLE_BaseError

    try:
        with (
            rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
            rasterio.open(path.resolve(), driver="GTiff") as raster,
        ):
            on_earth = raster.crs and (raster.crs.is_projected or raster.crs.is_geographic)
            yield Mosaic(raster) if on_earth else None
    except PictureError as error:
        raise unreadable(path, str(error)) from error
    except (rasterio.errors.RasterioError, CPLE_BaseError) as error:
        raise unreadable(path, "it is damaged or cut short: copy or export it again") from error


class Mosaic:
    """Pixels are counted from the top left corner, as in any picture."""

    def __init__(self, raster: Any) -> None:
        self._raster = raster
        self.size_wh: Size = raster.width, raster.height
        self._bands = self._colour_bands()
        self._gain = 255 / self._full_scale()
        self.middle: LatLon = self._lat_lon([(raster.width / 2, raster.height / 2)])[0]
        steps = self.to_metres(Plane(*self.middle), (0, 0), self.size_wh)[:, :2]
        self.pixel_m = float(np.linalg.norm(steps, axis=0).max())
        """The longer side of a pixel on the ground."""

    def to_metres(self, plane: Plane, corner: tuple[int, int], size_wh: Size) -> Floats:
        """Return the matrix that turns x, y, 1 within a window into east and north on a plane."""
        (x, y), (width, height) = corner, size_wh
        places = self._lat_lon([(x, y), (x + width, y), (x, y + height)])
        origin, right, down = np.array([plane.east_north(*place) for place in places])
        return np.column_stack([(right - origin) / width, (down - origin) / height, origin])

    def windows(self, overlap_px: int = 0) -> Iterator[Window]:
        """Yield the parts that hold data, in 8-bit RGB. With an overlap, all are of one size."""
        width, height = self.size_wh
        in_strips = self._raster.block_shapes[0][1] == width and not overlap_px
        wide = width if in_strips else min(width, _SIDE_PX)
        high = min(height, max(_SIDE_PX**2 // wide, 1) if in_strips else _SIDE_PX)
        for top, left in product(_starts(height, high, overlap_px), _starts(width, wide, overlap_px)):
            window = (top, min(top + high, height)), (left, min(left + wide, width))
            if (valid := self._raster.dataset_mask(window=window)).any():
                bands = self._raster.read(self._bands, window=window)
                if bands.dtype != np.uint8:
                    bands = [cv2.convertScaleAbs(band.astype(np.float32), alpha=self._gain) for band in bands]
                image_rgb = cv2.merge(list(bands))
                if not valid.all():
                    cv2.copyTo(np.full_like(image_rgb, _BACKDROP), (valid == 0).view(np.uint8), image_rgb)
                yield Window(left, top, image_rgb, valid)

    def _lat_lon(self, pixels: list[tuple[float, float]]) -> list[LatLon]:
        from rasterio.warp import transform

        xs, ys, _ = np.reshape(self._raster.transform, (3, 3)) @ np.array([(*at, 1) for at in pixels]).T
        lons, lats = transform(self._raster.crs, "EPSG:4326", xs, ys)
        if not all(abs(lat) <= 90 and math.isfinite(lon) for lat, lon in zip(lats, lons, strict=True)):
            raise PictureError("its coordinates are not on the earth: check its coordinate system")
        return [(lat, math.remainder(lon, 360)) for lat, lon in zip(lats, lons, strict=True)]

    def _colour_bands(self) -> list[int]:
        """A band's own name comes first, since a multispectral file may call its first three RGB."""
        kinds = [kind.name for kind in self._raster.colorinterp]
        for names in ([(name or "").lower() for name in self._raster.descriptions], kinds):
            if set(_COLOURS) <= set(names):
                return [names.index(colour) + 1 for colour in _COLOURS]
        if len(kinds) in (3, 4) and not any(self._raster.descriptions):
            return [1, 2, 3]
        raise PictureError("it has no red, green and blue bands: export the orthomosaic in colour")

    def _full_scale(self) -> float:
        """Sixteen bits often hold the ten or twelve of a sensor, so the levels in use are probed."""
        kind, (width, height) = np.dtype(self._raster.dtypes[0]), self.size_wh
        if kind == np.uint8:
            return 255
        levels = []
        for y, x in product(*(np.linspace(0, side, _PROBES, endpoint=False) for side in (height, width))):
            window = tuple((int(at), min(int(at) + _PROBE_PX, end)) for at, end in ((y, height), (x, width)))
            levels.append(self._raster.read(self._bands, window=window, masked=True).compressed())
        if not len(probed := np.concatenate(levels)):
            return 1 if kind.kind == "f" else _FULL_SCALES[-1]
        brightest = np.nanpercentile(probed, 99.9)
        if kind.kind == "f" and brightest < 2:
            return 1
        return next((scale for scale in _FULL_SCALES if brightest <= scale), float(brightest))


def _starts(length: int, side: int, overlap: int) -> list[int]:
    return (
        [*range(0, length - side, max(side - overlap, 1)), length - side]
        if overlap
        else [*range(0, length, side)]
    )
