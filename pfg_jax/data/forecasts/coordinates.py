"""The coordinates that a forecast's frames have: the input's own, on the forecast's grid."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pfg_jax.data.clips import Template
from pfg_jax.data.meaning import Axis, Meaning, resized_centres
from pfg_jax.data.readers.dates import LEAD_TIMES, may_hold_dates
from pfg_jax.data.readers.labelled import RELEASES
from pfg_jax.data.times import GREGORIAN, to_dates

if TYPE_CHECKING:
    import xarray as xr

PROJECTION = "crs"


def as_dates(seconds: Any, calendar: str) -> np.ndarray:
    if calendar == GREGORIAN:
        return np.datetime64(0, "ms") + np.rint(np.asarray(seconds) * 1000).astype("timedelta64[ms]")
    return np.asarray(to_dates(seconds, calendar))


def _described(axis: Axis) -> dict[str, str]:
    if axis.is_angle:
        name, side = ("latitude", "north") if axis.direction == "y" else ("longitude", "east")
        return {"axis": axis.direction.upper(), "standard_name": name, "units": f"degrees_{side}"}
    return {"axis": axis.direction.upper()} | ({"units": axis.units} if axis.units else {})


def plain_coordinates(meaning: Meaning) -> xr.Dataset:
    """As y and x, with the projection as the CF conventions write it."""
    import xarray as xr

    sides = (axis for axis in meaning.grid or () if axis.centres)
    found = xr.Dataset(coords={a.direction: (a.direction, a.values.copy(), _described(a)) for a in sides})
    if meaning.projection:
        import pyproj

        try:
            attributes = pyproj.CRS(meaning.projection).to_cf()
        except pyproj.exceptions.CRSError:
            attributes = {"description": meaning.projection}
        found.coords[PROJECTION] = (), 0, attributes
    return found


def kept_coordinates(template: Template, size: tuple[int, ...]) -> xr.Dataset:
    """All of the input that is neither frames nor tied to their times, for frames of this size."""
    dims = template.dims
    with template.opened() as dataset:
        field_dims = dataset[template.variables[0][0]].dims if template.variables[0][0] in dataset else ()
        single = [dim for dim in field_dims if dim not in dims.values() and dataset.sizes[dim] == 1]
        timed = {
            dims.get("T"),
            RELEASES,
            *(dataset[template.dated_by].dims if template.dated_by in dataset.variables else ()),
        }
        stale = [
            key
            for key, value in dataset.variables.items()
            if key in (template.dated_by, RELEASES, *LEAD_TIMES)
            or (timed - {dims.get("N")}) & set(value.dims)
            or (value.dtype.kind != "O" and may_hold_dates(str(key), value.dtype, value.attrs))
            or (key in dataset.data_vars and {dims["H"], dims["W"]} <= set(value.dims))
        ]
        kept = dataset.drop_vars(stale).isel(dict.fromkeys(single, 0), missing_dims="ignore").compute()
    for letter, length in zip("HW", size, strict=True):
        if kept.sizes.get(dims[letter], length) != length:
            kept = _regridded(kept, dims[letter], length)
    kept.encoding = {}
    return kept


def _regridded(dataset: xr.Dataset, dim: str, size: int) -> xr.Dataset:
    """Coordinates at the centres of resized pixels. Cell bounds no longer hold, and are dropped."""
    along = {key: value for key, value in dataset.variables.items() if dim in value.dims}
    bounds = {(value.encoding | value.attrs).get("bounds") for value in along.values()}
    result = dataset.drop_vars(along)
    for key, value in along.items():
        if key not in bounds and value.dtype.kind in "iuf":
            is_angle = "lon" in str(key).lower() or "degree" in str(value.attrs.get("units", ""))
            centres = resized_centres(value.values, size, value.get_axis_num(dim), is_angle)
            result.coords[key] = value.dims, centres, {k: v for k, v in value.attrs.items() if k != "bounds"}
    return result
