"""The CF conventions' attributes, in whichever format they stand. xarray does the unpacking."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pfg_jax.data.meaning import Channel
from pfg_jax.data.readers.split_names import split_named

PACKING = ("scale_factor", "add_offset", "_Unsigned")
FILLS = ("_FillValue", "missing_value")
UNNAMED = "values"
# Names that writers choose when they are given none.
ANONYMOUS = {UNNAMED, "__xarray_dataarray_variable__", "data", "forecast", "band1", "band_data", "unknown"}
Attributes = Mapping[str, Any]


def text(value: Any) -> str:
    """An attribute that may be bytes, or an array of one item."""
    value = np.ravel(value)[0] if isinstance(value, np.ndarray) and value.size else value
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def _stated(attributes: Attributes, name: str) -> str | None:
    value = text(attributes.get(name, ""))
    return None if value.lower() in ("", "unknown", "none", "-", "n/a") else value


def channel_of(key: str | None, attributes: Attributes, label: str | None = None) -> Channel:
    """`key` is None where an array's name tells clips apart, and not quantities."""
    name = key and key.rpartition("/")[2]
    variable = None if not name or name.lower() in ANONYMOUS or split_named(name) else name
    return Channel(variable, label, _stated(attributes, "units"), _stated(attributes, "standard_name"))


def is_scaled(attributes: Attributes) -> bool:
    return bool(
        np.any(attributes.get("scale_factor", 1) != 1) or np.any(attributes.get("add_offset", 0) != 0)
    )


def unpacked(stored: np.ndarray, attributes: Attributes, names: tuple[str, ...] = PACKING + FILLS) -> Any:
    import xarray as xr

    kept = {name: attributes[name] for name in names if attributes.get(name) is not None}
    if "_Unsigned" in kept:
        kept["_Unsigned"] = text(kept["_Unsigned"])
    variable = xr.Variable([f"axis{n}" for n in range(stored.ndim)], stored, kept)
    return xr.conventions.decode_cf_variable(UNNAMED, variable).values


def masker(
    attributes: Attributes, packing: Attributes, stored: np.dtype, fill: int | None = None
) -> Callable[[np.ndarray], np.ndarray] | None:
    """Blanks the unpacked values that xarray lets through: `fill`, and those outside the valid range."""

    def in_units(value: Any) -> Any:
        # The conventions give limits as stored; some writers of packed integers give them in units.
        if np.asarray(value).dtype.kind == "f" and stored.kind != "f":
            return value
        if stored.kind in "iu" and "_Unsigned" not in packing:
            value = np.clip(int(value), np.iinfo(stored).min, np.iinfo(stored).max)
        return unpacked(np.array([value]).astype(stored), packing, PACKING)[0]

    ends = attributes.get("valid_range", (attributes.get("valid_min"), attributes.get("valid_max")))
    if isinstance(ends, str | bytes) or len(ends) != 2:
        ends = None, None
    if np.all(np.asarray(packing.get("scale_factor", 1)) < 0):
        ends = ends[::-1]
    low, high = (None if end is None else in_units(np.ravel(end)[0]) for end in ends)
    marker = None if fill is None else in_units(fill)
    limits = (np.less, low), (np.greater, high), (np.equal, marker)
    tests = [(test, limit) for test, limit in limits if limit is not None]

    def masked(values: np.ndarray) -> np.ndarray:
        return np.where(np.any([test(values, limit) for test, limit in tests], 0), np.nan, values)

    return masked if tests else None
