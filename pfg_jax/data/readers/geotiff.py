"""What a GeoTIFF's tags declare: where it lies, and GDAL's scaling, no-data value and band names."""

import collections
import html
import re
from typing import Any, NamedTuple

import numpy as np

from pfg_jax.data.calibration import Calibration
from pfg_jax.data.meaning import Axis, Channel

ITEM = re.compile(r"<Item\s([^>]*)>([^<]*)</Item>")
ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
# GDAL's own roles, and the names that weather services and converted NetCDF files use.
NAMES = {
    "gain": ("scale", "scale_factor", "gain"),
    "offset": ("offset", "add_offset"),
    "units": ("unittype", "units", "unit"),
    "nodata": ("nodata", "_fillvalue"),
}
GEOGRAPHIC, PIXEL_IS_POINT, USER_DEFINED, METRE = 2, 2, 32767, 9001


class Band(NamedTuple):
    channel: Channel
    calibration: Calibration


def bands_of(page: Any) -> list[Band]:
    """One for each sample of a pixel. Items that name no band hold for all."""
    metadata = str(page.tags.valueof("GDAL_METADATA", ""))
    items: dict[str | None, dict[str, str]] = collections.defaultdict(dict)
    # GDAL escapes values twice, and some services nest a whole block of items in one.
    for attributes, value in ITEM.findall(html.unescape(html.unescape(metadata))):
        about = dict(ATTRIBUTE.findall(attributes))
        items[about.get("sample")][about.get("role", about.get("name", "")).lower()] = value.strip()
        if "unit" in about:
            items[about.get("sample")]["unit"] = about["unit"]
    if (nodata := page.tags.valueof("GDAL_NODATA")) is not None:
        items[None]["nodata"] = nodata
    return [_band(items[None] | items[str(sample)]) for sample in range(page.samplesperpixel)]


def _band(items: dict[str, str]) -> Band:
    def first(kind: str, default: Any = None) -> Any:
        return next((items[name] for name in NAMES[kind] if items.get(name)), default)

    nodata = float(first("nodata", "nan"))
    calibration = Calibration(
        float(first("gain", 1)), float(first("offset", 0)), () if np.isnan(nodata) else (nodata,)
    )
    return Band(Channel(label=items.get("description") or None, units=first("units")), calibration)


def place_of(page: Any) -> tuple[tuple[Axis, Axis] | None, str | None]:
    """The grid, unless it is rotated, and the projection, if it has an EPSG code."""
    keys = page.geotiff_tags or {}
    is_geographic = keys.get("GTModelTypeGeoKey") == GEOGRAPHIC
    code = int(keys.get("GeographicTypeGeoKey" if is_geographic else "ProjectedCSTypeGeoKey", USER_DEFINED))
    projection = None if code == USER_DEFINED else f"EPSG:{code}"
    scale, tie, matrix = (
        page.tags.valueof(f"Model{n}Tag") for n in ("PixelScale", "Tiepoint", "Transformation")
    )
    if scale and tie:
        width, height = scale[0], -scale[1]
        left, top = tie[3] - tie[0] * width, tie[4] - tie[1] * height
    elif matrix and not (matrix[1] or matrix[4]):
        width, left, height, top = matrix[0], matrix[3], matrix[5], matrix[7]
    else:
        return None, projection
    centre = 0 if keys.get("GTRasterTypeGeoKey") == PIXEL_IS_POINT else 0.5
    units = "degrees" if is_geographic else "m" if keys.get("ProjLinearUnitsGeoKey") == METRE else None
    rows = Axis.of("y", top + height * (np.arange(page.imagelength) + centre), units)
    return (rows, Axis.of("x", left + width * (np.arange(page.imagewidth) + centre), units)), projection
