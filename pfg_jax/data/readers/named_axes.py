"""What the names and coordinates of an xarray variable say about its axes and channels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pfg_jax.data.meaning import Axis, Channel
from pfg_jax.data.readers import cf

if TYPE_CHECKING:
    import xarray as xr

    Variables = Mapping[Any, xr.Variable]

TIME_DIMS = {"time", "t", "valid_time", "times", "frame", "frames", "step", "lead_time", "date"}
CLIP_DIMS = {"member", "number", "realization", "ensemble", "ens", "sample", "clip", "batch", "event", "run"}
ANGLES = {"y": {"lat", "lats", "latitude", "rlat"}, "x": {"lon", "lons", "long", "longitude", "rlon"}}
SIDES = {
    "y": ANGLES["y"] | {"y", "yc", "ny", "nj", "north", "northing", "row", "rows"},
    "x": ANGLES["x"] | {"x", "xc", "nx", "ni", "east", "easting", "col", "cols", "column", "columns"},
}
LEVELS = {"level", "lev", "plev", "pressure_level", "isobaricinhpa", "depth"}


def _words(dim: Any, variables: Variables) -> set[str]:
    """Those of its name and of the attributes that say what a coordinate is."""
    attributes = variables[dim].attrs if dim in variables else {}
    said = [cf.text(attributes.get(name, "")) for name in ("axis", "standard_name", "units")]
    return set(re.findall("[a-z]+", " ".join([str(dim), *said]).lower()))


def direction_of(dim: Any, variables: Variables) -> str | None:
    found = [direction for direction, words in SIDES.items() if words & _words(dim, variables)]
    return found[0] if len(found) == 1 else None


def named_axes(dims: tuple[Any, ...], variables: Variables, dated: tuple[Any, ...] | None) -> str | None:
    """The axes as letters, or None where the names do not settle it. `dated` are the dates' axes."""
    # Frames keep the stored order of their sides, whichever is x.
    sides, by_dates = iter("HW"), dict(zip(reversed(dated or ()), "TN", strict=False))

    def letter(dim: Any) -> str:
        if dim in by_dates or str(dim).lower() in TIME_DIMS:
            return by_dates.get(dim, "T")
        if direction_of(dim, variables):
            return next(sides, "W")
        return "N" if str(dim).lower() in CLIP_DIMS else "C"

    axes = "".join(map(letter, dims))
    if axes.replace("T", "") == "CC":
        return axes.replace("C", "H", 1).replace("C", "W")
    known = len(set(axes)) == len(axes) and "W" in axes
    return axes if known and ("T" in axes or "C" not in axes or dated is not None) else None


def grid_of(rows: Any, columns: Any, variables: Variables) -> tuple[Axis, Axis] | None:
    def side(dim: Any, direction: str) -> Axis:
        coordinate = variables.get(dim)
        if coordinate is None or coordinate.ndim != 1 or coordinate.dtype.kind not in "iuf":
            return Axis.of(direction)
        is_angle = ANGLES[direction] & _words(dim, variables)
        units = cf.text(coordinate.attrs.get("units", "degrees" if is_angle else ""))
        return Axis.of(direction, coordinate.values, units or None)

    first, second = direction_of(rows, variables), direction_of(columns, variables)
    return (side(rows, first), side(columns, second)) if first and second and first != second else None


def _label(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else cf.text(value)


def channels_of(key: str | None, field: xr.Variable, along: Any, variables: Variables) -> tuple[Channel, ...]:
    """`along` is the channel axis, if there is one."""
    if along is None:
        levels = (v for name, v in variables.items() if str(name).lower() in LEVELS and v.size == 1)
        level = next((each for each in levels if set(each.dims) <= set(field.dims)), None)
        return (cf.channel_of(key, field.attrs, None if level is None else _label(level.values.item())),)
    labels = variables[along].values.tolist() if along in variables else range(field.sizes[along])
    units = variables.get("units")  # as `read` gives them
    own = [{"units": each} for each in units.values] if units is not None and units.dims == (along,) else None
    is_named = along in variables and not all(re.fullmatch(r"channel \d+", str(label)) for label in labels)
    return tuple(
        cf.channel_of(key, own[index] if own else field.attrs, _label(label) if is_named else None)
        for index, label in enumerate(labels)
    )
