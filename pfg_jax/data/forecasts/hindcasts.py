"""Many forecasts in one NetCDF file or Zarr store, written one start at a time."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pfg_jax.data.forecasts.labelling import START
from pfg_jax.data.readers.netcdf import LOCK
from pfg_jax.data.times import EPOCH

if TYPE_CHECKING:
    import xarray as xr

STEP = "step"


def _by_start(forecast: xr.Dataset) -> xr.Dataset:
    """With axes for the start and the lead, and each frame's own time as a coordinate of both."""
    dated = [
        name for name, value in forecast.coords.items() if value.attrs.get("units") == EPOCH and name != START
    ]
    valid, start = forecast[dated[0]], forecast[START]
    fields = [name for name, value in forecast.data_vars.items() if valid.dims[0] in value.dims]
    result = forecast.drop_vars([*dated, START]).rename_dims({dim: STEP for dim in valid.dims if dim != STEP})
    for name in fields:
        encoding = result[name].encoding
        result[name] = (
            result[name]
            .transpose(STEP, ...)
            .variable.set_dims({START: 1, **result[name].transpose(STEP, ...).sizes})
        )
        result[name].encoding = encoding
    return result.assign_coords(
        {
            START: (START, [float(start)], start.attrs),
            STEP: (
                STEP,
                valid.values - float(start),
                {"standard_name": "forecast_period", "units": "seconds"},
            ),
            "valid_time": ((START, STEP), valid.values[None], valid.attrs),
        }
    )


def write_dataset(path: Path, forecast: xr.Dataset, is_zarr: bool, growing: bool = False) -> None:
    for variable in forecast.variables.values():
        variable.encoding.pop("preferred_chunks", None)
        if variable.ndim > 2:
            chunks = (1,) * (variable.ndim - 3) + variable.shape[-3:]
            variable.encoding |= {"chunks": chunks} if is_zarr else {"zlib": True, "complevel": 1}
    with LOCK:
        if is_zarr:
            forecast.to_zarr(path, zarr_format=2)  # Every reader knows it, and it has a type for text.
        else:
            forecast.to_netcdf(path, engine="netcdf4", unlimited_dims=[START] * growing)


def write_hindcasts(path: Path, forecasts: Iterable[xr.Dataset], is_zarr: bool) -> int:
    """Returns their number."""
    import netCDF4

    count = 0
    for count, forecast in enumerate(map(_by_start, forecasts), 1):
        growing = forecast.drop_vars(
            [name for name, value in forecast.variables.items() if START not in value.dims]
        )
        if count == 1:
            write_dataset(path, forecast, is_zarr, growing=True)
        elif is_zarr:
            growing.drop_encoding().to_zarr(path, append_dim=START, zarr_format=2)
        else:
            with LOCK, netCDF4.Dataset(path, "a") as file:
                for name, value in growing.variables.items():
                    file[str(name)][count - 1] = value.values[0]
    return count
