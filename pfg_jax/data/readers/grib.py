"""GRIB, through cfgrib."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pfg_jax.data.clips import Clip
from pfg_jax.data.readers.compressed import opening
from pfg_jax.data.readers.labelled import labelled_clips
from pfg_jax.data.readers.netcdf import LOCK, SETTINGS
from pfg_jax.data.readers.request import Request
from pfg_jax.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


def open_grib(path: Path, name: str, request: Request) -> list[Clip]:
    try:
        import cfgrib
    except ImportError:
        raise InputError(f"{path}: reading GRIB needs cfgrib: pip install 'pfg_jax[grib]'") from None

    @functools.lru_cache(maxsize=1)
    def scanned(plain: Path) -> dict[str, xr.Dataset]:
        """A data set for each kind of level. Scanning reads the whole file, so its result is kept."""
        found = cfgrib.open_datasets(plain, backend_kwargs={"indexpath": "", "errors": "raise"}, **SETTINGS)
        if len(found) == 1:
            return {"": found[0]}
        kinds = [next(iter(each.data_vars.values())).attrs["GRIB_typeOfLevel"] for each in found]
        return {
            k if kinds.count(k) == 1 else f"{k}_{n}": each
            for n, (k, each) in enumerate(zip(kinds, found, strict=True))
        }

    @contextlib.contextmanager
    def opened(group: str) -> Iterator[xr.Dataset]:
        with LOCK, opening(path, "GRIB") as plain:
            yield scanned(plain)[group]

    with LOCK, opening(path, "GRIB") as plain:
        return labelled_clips(scanned(plain), opened, path, name, request)
