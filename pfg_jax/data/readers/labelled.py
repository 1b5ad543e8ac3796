"""xarray's data as clips, wherever it came from: NetCDF, Zarr, GRIB or memory."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pfg_jax.data.calibration import FLOATS
from pfg_jax.data.clips import Clip, Template
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.readers import cf
from pfg_jax.data.readers.arrays import Index, StoredArray, axes_of, check_declared, share_of, variable_clips
from pfg_jax.data.readers.dates import LEAD_TIMES, STARTS, Dates, dates_in, durations_in, may_hold_dates
from pfg_jax.data.readers.named_axes import SIDES, channels_of, grid_of, named_axes
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.variables import choose_variables
from pfg_jax.data.times import EPOCH, GREGORIAN
from pfg_jax.limits import CHANNELS, at_most

if TYPE_CHECKING:
    import xarray as xr

# Opens one of a file's groups; the top one is "".
Opener = Callable[[str], contextlib.AbstractContextManager["xr.Dataset"]]
WRITTEN_BY_US = "pfg_jax_run"  # a forecast file's attribute
RELEASES = "expver"  # ERA5's final and early values, of which each time has one


@dataclasses.dataclass(frozen=True)
class Group:
    """One data set of a file, looked through once for all of its variables."""

    dataset: xr.Dataset
    reopen: Callable[[], contextlib.AbstractContextManager[xr.Dataset]]
    default_fills: Mapping[str, int]  # by type, for integers that declare none

    @functools.cached_property
    def small(self) -> dict[Any, xr.Variable]:
        """Whatever may be a coordinate."""
        variables, coords = self.dataset.variables, self.dataset.coords
        found = {key: value for key, value in variables.items() if key in coords or value.ndim <= 1}
        return _valid_times(found) | found

    @functools.cached_property
    def dates(self) -> dict[str, Dates]:
        hopeful = {k: v for k, v in self.small.items() if may_hold_dates(str(k), v.dtype, v.attrs)}
        return {str(k): dates for k, v in hopeful.items() if (dates := dates_in(v.values, v.attrs))}

    def dated_by(self, field: xr.Variable) -> str | None:
        """The variable that dates `field`'s frames: along one or two of its axes, or a single value."""

        def preference(key: str) -> tuple[int, ...]:
            # A forecast's start is the same in every file; the time at which a frame is valid is not.
            value = self.small[key]
            is_time = value.attrs.get("standard_name") == "time"
            return value.size, key == "valid_time", is_time, key.lower() in ("time", "times")

        own = (key for key in self.dates if set(self.small[key].dims) <= set(field.dims))
        at_most_two = (key for key in own if self.small[key].squeeze().ndim <= min(2, field.ndim - 2))
        return max(at_most_two, key=preference, default=None)


def _valid_times(variables: dict[Any, xr.Variable]) -> dict[str, xr.Variable]:
    """For forecasts that give only their start and their lead times."""
    import xarray as xr

    lead = next((variables[name] for name in LEAD_TIMES if name in variables and variables[name].ndim), None)
    seconds = None if lead is None else durations_in(lead.values, lead.attrs)
    if lead is None or seconds is None:
        return {}
    for start in (variables[name] for name in STARTS if name in variables):
        if not set(lead.dims) & set(start.dims) and (dates := dates_in(start.values, start.attrs)):
            valid = xr.Variable(start.dims, dates.seconds) + xr.Variable(lead.dims, seconds)
            valid.attrs = {"units": EPOCH, "calendar": dates.calendar}
            return {"valid_time": valid}
    return {}


def labelled_clips(
    datasets: Mapping[str, xr.Dataset],
    reopen: Opener,
    path: Path,
    name: str,
    request: Request,
    default_fills: Mapping[str, int] | None = None,
) -> list[Clip]:
    """`datasets` are the open groups by name; `reopen` gives one again for reading later."""
    for dataset in datasets.values():
        check_declared(tuple(dataset.sizes.values()), path)
    groups = {
        key: Group(each, functools.partial(reopen, key), default_fills or {})
        for key, each in datasets.items()
    }
    places = {
        f"{key}/{variable}".lstrip("/"): (group, str(variable))
        for key, group in groups.items()
        for variable in group.dataset.data_vars
        if str(variable).lower() not in SIDES["y"] | SIDES["x"]
    }
    shapes = {key: group.dataset.variables[variable].shape for key, (group, variable) in places.items()}
    chosen = choose_variables(shapes, request, path, in_part=True)
    is_quantity = len(chosen) == 1 and "*" not in (request.options.variable or "")
    each = share_of(request, len(chosen[0]))
    fields = [{key: _field(*places[key], path, each, is_quantity) for key in keys} for keys in chosen]
    clips = variable_clips([{k: array for k, (array, _) in f.items()} for f in fields], path, name, request)
    templates = [template for _, template in fields[0].values()]
    template = templates[0]._replace(variables=sum((each.variables for each in templates), ()))
    is_forecast = WRITTEN_BY_US in next(iter(datasets.values())).attrs
    return [dataclasses.replace(clip, template=template, is_forecast=is_forecast) for clip in clips]


def _field(
    group: Group, key: str, path: Path, request: Request, is_quantity: bool
) -> tuple[StoredArray, Template]:
    field, option = group.dataset.variables[key], request.options.axes
    dated_by = group.dated_by(field)
    dates = None if dated_by is None else group.small[dated_by].copy(data=group.dates[dated_by].seconds)
    dims = tuple(dim for dim in field.dims if field.sizes[dim] > 1 and dim != RELEASES)
    along = None if dates is None else tuple(dim for dim in dims if dim in dates.dims)
    axes = named_axes(dims, group.small, along)
    # The option overrules the names of the files that it was given for, and not those of a run's input.
    channels = field.sizes[dims[axes.index("C")]] if axes and "C" in axes else 1
    if option and (axes is None or request.channels != channels):
        dims = field.dims if len(option) == field.ndim else dims
        axes = axes if request.channels and len(option) != len(dims) else None
    array = _array(group, key, dims)
    axes = axes or axes_of(array, path, request)
    named = dict(zip(axes, map(str, dims), strict=True))
    at_most(field.sizes.get(named.get("C"), 1), CHANNELS, f"{path}: its number of channels")
    times = None
    if dates is not None:
        wanted = [named[letter] for letter in "NT" if named.get(letter) in dates.dims]
        if all(dim in wanted or size == 1 for dim, size in dates.sizes.items()):
            lengths = [field.sizes[named[letter]] if letter in named else 1 for letter in "NT"]
            times = dates.transpose(*wanted, ...).values.reshape(
                -1, lengths[1] if named.get("T") in wanted else 1
            )
            times = times[0] if len(times) == 1 else times
    meaning = Meaning(
        channels_of(key if is_quantity else None, field, named.get("C"), group.small),
        grid_of(named["H"], named["W"], group.small),
        calendar=group.dates[dated_by].calendar if dated_by else GREGORIAN,
    )
    kind = f"variable {key!r} ({', '.join(map(str, dims))})" + (f" dated by {dated_by!r}" if dated_by else "")
    mapping = {name: field.encoding[name] for name in ("grid_mapping",) if name in field.encoding}
    return (
        dataclasses.replace(array, kind=kind, axes=axes, times=times, meaning=meaning),
        Template(group.reopen, named, dated_by, ((key, field.attrs | mapping),)),
    )


def _array(group: Group, key: str, dims: tuple[Any, ...]) -> StoredArray:
    """The variable along `dims`; its other axes have one entry, or are ERA5's releases."""
    field, reopen = group.dataset.variables[key], group.reopen
    chunks = {dim: sizes[0] for dim, sizes in field.chunksizes.items()} or field.encoding.get(
        "preferred_chunks", {}
    )
    # Arithmetic drops the encoding but may keep attributes, whose valid range then no longer holds.
    is_as_stored, stored = "dtype" in field.encoding, np.dtype(field.encoding.get("dtype", field.dtype))
    declares_fill = any(name in field.encoding for name in cf.FILLS)
    fill = None if declares_fill else group.default_fills.get(stored.str[1:])
    masked = cf.masker(field.attrs, field.encoding, stored, fill) if is_as_stored else None
    releases = range(1 if RELEASES in dims else field.sizes.get(RELEASES, 1))
    every_dim = field.dims

    def get(index: Index) -> np.ndarray:
        places = dict(zip(dims, index, strict=True))
        with reopen() as again:
            first, *others = (
                again.variables[key][
                    tuple(places.get(d, n if d == RELEASES else 0) for d in every_dim)
                ].values
                for n in releases
            )
        values = functools.reduce(lambda a, b: np.where(np.isnan(a), b, a), others, first)
        return masked(values) if masked else values

    return StoredArray(
        shape=tuple(field.sizes[dim] for dim in dims),
        dtype=FLOATS if masked else field.dtype,
        get=get,
        kind="",
        chunks=tuple(chunks.get(dim, 1) for dim in dims) if is_as_stored or field.chunks else None,
        is_scaled=cf.is_scaled(field.encoding),
    )
