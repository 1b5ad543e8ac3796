"""The HDF5 format of KNMI, the Dutch weather service."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.calibration import Calibration
from pfg_jax.data.clips import Clip
from pfg_jax.data.meaning import Axis, Channel, Meaning
from pfg_jax.data.readers.cf import text
from pfg_jax.data.readers.radar import Product, product_clips
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.trees import Opener
from pfg_jax.data.times import MONTH_NAMES, parse_date
from pfg_jax.errors import InputError

NUMBER = r"[-+]?[\d.]+(?:E[-+]?\d+)?"
FORMULA = re.compile(rf"GEO=({NUMBER})\*PV\+?({NUMBER})?")
PARAMETER = re.compile(r"(.*?)_?(?:\[(.*)\])?")  # as in ACCUMULATED_PRECIPITATION_[MM]
UNITS = {"DBZ": "dBZ"}


def holds(root: Any) -> bool:
    return "image1/image_data" in root and "overview" in root


def read(root: Any, reopen: Opener, path: Path, name: str, request: Request) -> list[Clip]:
    day, month, rest = text(root["overview"].attrs["product_datetime_end"]).split("-")
    year, clock = rest.split(";")
    time = parse_date(f"{year}-{MONTH_NAMES.index(month.lower()) + 1}-{day} {clock}")
    projection = root.get("geographic/map_projection")
    proj4 = projection.attrs.get("projection_proj4_params") if projection is not None else None
    products = {}
    for image in (group for group in root if f"{group}/image_data" in root):
        node = root[f"{image}/image_data"]
        parameter = text(root[image].attrs.get("image_geo_parameter", image))
        variable, units = PARAMETER.fullmatch(parameter).groups()  # type: ignore[union-attr]
        meaning = Meaning(
            (Channel(variable, units=units and UNITS.get(units.upper(), units.lower())),),
            _grid(root, node.shape),
            None if proj4 is None else text(proj4),
            declared=_calibration(root[image], path),
        )
        products[f"{image}/image_data"] = Product(node, meaning, time)
    return product_clips(products, reopen, "KNMI", path, name, request)


def _calibration(image: Any, path: Path) -> Calibration | None:
    if "calibration" not in image:
        return None
    about = image["calibration"].attrs
    written = text(about.get("calibration_formulas", "GEO=1*PV"))
    formula = FORMULA.fullmatch(written.upper().replace(" ", ""))
    if formula is None:
        raise InputError(f"{path}: its calibration {written!r} is not of the form GEO=a*PV+b")
    names = ("calibration_missing_data", "calibration_out_of_image")
    missing = {float(text(about[name])) for name in names if name in about}
    return Calibration(float(formula[1]), float(formula[2] or 0), tuple(sorted(missing)))


def _grid(root: Any, shape: tuple[int, ...]) -> tuple[Axis, Axis] | None:
    about = root["geographic"].attrs if "geographic" in root else {}

    def side(direction: str, line: str, count: int) -> Axis:
        first, size = (
            float(text(about.get(n, 0))) for n in (f"geo_{line}_offset", f"geo_pixel_size_{direction}")
        )
        units = text(about.get("geo_dim_pixel", "km")).split(",")[0].lower()
        return Axis.of(direction, (first + np.arange(count) + 0.5) * size, units)

    return (
        (side("y", "row", shape[0]), side("x", "column", shape[1])) if "geo_pixel_size_x" in about else None
    )
