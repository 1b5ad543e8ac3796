"""Forecasts as xarray data: the input's coordinates and units, on a continued time axis."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pfg_jax.data.clips import Template
from pfg_jax.data.forecasts.coordinates import PROJECTION, as_dates, kept_coordinates, plain_coordinates
from pfg_jax.data.forecasts.past import Past
from pfg_jax.data.matching import same_place
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.readers.axes import from_clips
from pfg_jax.data.readers.labelled import WRITTEN_BY_US
from pfg_jax.data.times import EPOCH

if TYPE_CHECKING:
    import xarray as xr

# They describe the input's stored values, or refer to variables that a forecast lacks.
STALE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max", "actual_range", "ancillary_variables", "clip")
START = "forecast_reference_time"


class Origin(NamedTuple):
    """What made a forecast."""

    model: str
    run: str
    step: int

    def attributes(self, of_input: dict[Any, Any]) -> dict[str, Any]:
        """The input's own, such as its licence, stay under other names."""
        version = importlib.metadata.version("pfg_jax")
        return {
            "Conventions": "CF-1.8",
            "title": f"Forecast by {self.model}",
            "source": f"pfg_jax {version}, {self.model}, run {self.run}, step {self.step}",
            "pfg_jax_model": self.model,
            WRITTEN_BY_US: self.run,
            "pfg_jax_step": self.step,
            "pfg_jax_format": 2,  # Keeps a user's copy from passing for a forecast without digests.
        } | {
            f"input_{key}": value
            for key, value in of_input.items()
            if key not in ("Conventions", "coordinates")
        }


def labelled_like(given: Any, future: np.ndarray, past: Past, origin: Origin) -> Any:
    """The forecast as a Dataset or a DataArray, whichever was given."""
    import xarray as xr

    forecast = as_dataset(future, past, origin)
    for name, value in forecast.coords.items():
        if value.attrs.get("units") == EPOCH:
            dates = as_dates(value.values, value.attrs["calendar"])
            forecast.coords[name] = value.dims, dates, {"standard_name": value.attrs["standard_name"]}
    names = [name for name, _ in _template(past).variables if name in forecast]
    fields = given if isinstance(given, xr.Dataset) else dict.fromkeys(names, given)

    def restored(name: str) -> xr.DataArray:
        """Axes of length one were dropped for reading."""
        single = [
            dim for dim, size in fields[name].sizes.items() if size == 1 and dim not in forecast[name].dims
        ]
        return forecast[name].expand_dims(single).transpose(*fields[name].dims, ..., missing_dims="ignore")

    if isinstance(given, xr.DataArray):
        return restored(names[0]).rename(given.name)
    return forecast.drop_vars(names).merge(
        xr.Dataset({name: restored(name) for name in names}), compat="override"
    )


def as_dataset(future: np.ndarray, past: Past, origin: Origin) -> xr.Dataset:
    """`future` is [B, horizon, H, W, targets], lying as the run's data did. Times stay numbers."""
    import xarray as xr

    template, future, times = (
        _template(past),
        past.turn.undo_on_grid(future),
        past.future_times(future.shape[1]),
    )
    forecast = kept_coordinates(template, future.shape[2:4])
    dims = {"T": template.dated_by or "time", "N": "clip"} | dict(template.dims)
    axes = "".join(template.dims) if "T" in template.dims else "T" + "".join(template.dims)
    if "N" in past.axes and ("N" not in axes or len({span.clip.path for span in past.spans}) > 1):
        axes, forecast = "N" + axes.replace("N", ""), _for_several_clips(forecast, past, dims)
    if times is not None:
        forecast = _with_times(forecast, times, past, dims, template.dated_by or "time")
    # Each variable gave the same number of channels, one variable after the other.
    stored = [past.turn.channels[c] if past.turn.channels else c for c in past.targets]
    total = len((past.clip.as_stored or past.clip.meaning).channels) if past.turn.channels else 0
    each = (total or past.frames.shape[-1]) // len(template.variables)
    kept = sorted({channel % each for channel in stored})
    if "C" in dims:
        forecast = forecast.isel({dims["C"]: kept}, missing_dims="ignore")
    for number in sorted({channel // each for channel in stored}):
        (name, attributes), blank = template.variables[number], np.full_like(future[..., 0], np.nan)
        wanted = [number * each + place for place in kept]
        values = np.stack([future[..., stored.index(c)] if c in stored else blank for c in wanted], -1)
        attributes = {key: value for key, value in attributes.items() if key not in STALE_ATTRIBUTES}
        encoding = {"dtype": "float32"}
        if attributes.get("grid_mapping") in forecast.coords:  # or xarray would list it as a coordinate
            encoding["grid_mapping"] = attributes.pop("grid_mapping")
        forecast[name] = xr.Variable([dims[a] for a in axes], from_clips(values, axes), attributes, encoding)
    for coordinate in forecast.coords.values():
        coordinate.encoding.setdefault("_FillValue", None)
    forecast.attrs = origin.attributes(forecast.attrs)
    return forecast


def _template(past: Past) -> Template:
    """The input's own, or one made from what its clip or else the run knows."""
    if past.clip.template:
        return past.clip.template
    meaning, count = past.clip.as_stored or past.clip.meaning, past.frames.shape[-1]
    if not any(channel.name or channel.units for channel in meaning.channels):
        meaning = dataclasses.replace(meaning, channels=(past.info.meaning or Meaning()).channels)
    count = len(meaning.channels) if past.turn.channels else count
    channels, coordinates = [meaning.channel(index) for index in range(count)], plain_coordinates(meaning)
    dims = dict(zip("HW", [axis.direction for axis in meaning.grid or ()] or "yx", strict=True))
    names = meaning.channel_names(count)
    if len({each.units for each in channels}) == 1 and len({each.variable for each in channels}) == 1:
        if count > 1:
            dims["C"] = "channel"
            coordinates = coordinates.assign_coords(
                {"channel": [each.label for each in channels]} if all(each.label for each in channels) else {}
            )
        names = [channels[0].variable or "forecast"]
    mapping = {"grid_mapping": PROJECTION} if meaning.projection else {}
    attributes = [{"units": each.units, "standard_name": each.standard_name} | mapping for each in channels]
    variables = tuple(
        (name.replace("/", "_"), {k: v for k, v in own.items() if v})
        for name, own in zip(names, attributes, strict=False)
    )
    return Template(lambda: contextlib.nullcontext(coordinates), dims, None, variables)


def _for_several_clips(forecast: xr.Dataset, past: Past, dims: dict[str, str]) -> xr.Dataset:
    """Clips from different files: each has its name, and its own coordinates if they lie apart."""
    clips = [span.clip for span in past.spans]
    forecast = forecast.drop_dims(dims["N"], errors="ignore").assign_coords(
        {dims["N"]: [c.name for c in clips]}
    )
    if all(same_place(clip.meaning, past.clip.meaning) for clip in clips):
        return forecast
    forecast = forecast.drop_vars(list(forecast.variables.keys() - {dims["N"], dims.get("C")}))
    for side, flipped in enumerate(past.turn.flipped):
        axes = [
            clip.meaning.grid[side] for clip in clips if clip.meaning.grid and clip.meaning.grid[side].centres
        ]
        if len(axes) == len(clips):
            dim, values = dims["HW"[side ^ past.turn.transposed]], np.array([axis.values for axis in axes])
            units = {"units": axes[0].units} if axes[0].units else {}
            forecast.coords[f"{dim}_of_clip"] = (
                (dims["N"], dim),
                values[:, ::-1] if flipped else values,
                units,
            )
    return forecast


def _with_times(
    forecast: xr.Dataset, times: np.ndarray, past: Past, dims: dict[str, str], name: str
) -> xr.Dataset:
    """Where clips end at different times, each has its own, and `dims` gets an axis of steps."""
    starts = np.array([span.times[-1] for span in past.spans])
    dated = {"units": EPOCH, "calendar": past.clip.meaning.calendar}
    valid = {"standard_name": "time", **dated}
    if (times == times[0]).all():
        names = {name, dims["T"]} - {"step", "lead_time"}
        coordinates: dict[str, Any] = dict.fromkeys(sorted(names), (dims["T"], times[0], valid))
        return forecast.assign_coords(
            coordinates | {START: ((), starts[0], {"standard_name": START, **dated})}
        )
    dims["T"] = "step"
    own = {
        name: ((dims["N"], "step"), times, valid),
        START: (dims["N"], starts, {"standard_name": START, **dated}),
    }
    return forecast.assign_coords(own)
