"""ODIM HDF5, in which European weather services exchange radar products."""

import collections
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.calibration import Calibration
from pfg_jax.data.clips import Clip
from pfg_jax.data.meaning import Axis, Channel, Meaning
from pfg_jax.data.readers.cf import text
from pfg_jax.data.readers.dates import dates_in
from pfg_jax.data.readers.radar import Product, product_clips
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.trees import Opener
from pfg_jax.errors import InputError

REFLECTIVITIES = ("DBZH", "DBZV", "DBZ", "TH", "TV")
UNITS = {"RATE": "mm/h", "URATE": "mm/h", "ACRR": "mm", "HGHT": "km", "VIL": "kg m-2"}
QUIETEST = -32.0  # dBZ: the floor of 8-bit products, for those that store floats
DATA = re.compile(r"dataset\d+/data\d+/data")


def holds(root: Any) -> bool:
    return text(root.attrs.get("Conventions", "")).startswith("ODIM") or {"what", "dataset1"} <= root.keys()


def read(root: Any, reopen: Opener, path: Path, name: str, request: Request) -> list[Clip]:
    products = {}
    for dataset in root:
        for data in root[dataset] if dataset.startswith("dataset") else ():
            if DATA.fullmatch(key := f"{dataset}/{data}/data") and key in root:
                products[key] = _product(root, key, path)
    return product_clips(products, reopen, "ODIM", path, name, request)


def _inherited(root: Any, key: str, kind: str) -> dict[str, str]:
    """A group's attributes hold for everything below it, unless a nearer group has its own."""
    parts = key.split("/")
    groups = ("/".join([*parts[:depth], kind]) for depth in (2, 1, 0))
    nearest_first = collections.ChainMap(*(root[group].attrs for group in groups if group in root))
    return {name: text(value) for name, value in nearest_first.items()}


def _product(root: Any, key: str, path: Path) -> Product:
    node, what = root[key], _inherited(root, key, "what")
    quantity = what.get("quantity", key)
    dates = dates_in([what.get("date", "") + what.get("time", "")], {})
    if dates is None:
        raise InputError(f"{path}: has no valid what/date and what/time, which ODIM requires")
    units = "dBZ" if quantity in REFLECTIVITIES else UNITS.get(quantity)
    where = _inherited(root, key, "where")
    meaning = Meaning(
        (Channel(quantity, units=units),),
        _grid(node.shape, *(where.get(name) for name in ("projdef", "UL_lon", "UL_lat", "yscale", "xscale"))),
        where.get("projdef"),
        declared=_calibration(what, quantity),
    )
    return Product(node, meaning, dates.seconds[0], is_auxiliary=quantity == "QIND")


def _calibration(what: dict[str, str], quantity: str) -> Calibration:
    gain, offset = float(what.get("gain", 1)), float(what.get("offset", 0))
    nodata, undetect = (float(what.get(name, "nan")) for name in ("nodata", "undetect"))
    missing = () if np.isnan(nodata) else (nodata,)
    if np.isnan(undetect) or undetect == nodata:
        return Calibration(gain, offset, missing)
    if quantity in UNITS:
        return Calibration(gain, offset, missing, (undetect, 0.0))
    if quantity in REFLECTIVITIES:
        floor = undetect * gain + offset
        return Calibration(gain, offset, missing, (undetect, floor if -64 <= floor <= 10 else QUIETEST))
    return Calibration(gain, offset, (*missing, undetect))  # Without an echo, no velocity was measured.


@functools.lru_cache(maxsize=16)
def _grid(
    shape: tuple[int, ...], projection: Any, longitude: Any, latitude: Any, height: Any, width: Any
) -> tuple[Axis, Axis] | None:
    """Rows run from the north, and the corner given is that of the first pixel. Polar scans have none."""
    import pyproj

    if None in (projection, longitude, latitude, height, width):
        return None
    project = pyproj.Proj(projection)
    west, north = project(float(longitude), float(latitude))
    units = "degrees" if project.crs.is_geographic else "m"
    return (
        Axis.of("y", north - float(height) * (np.arange(shape[0]) + 0.5), units),
        Axis.of("x", west + float(width) * (np.arange(shape[1]) + 0.5), units),
    )
