"""`read`: data as the product sees it, as xarray's arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from pfg_jax.data.calibration import FLOATS
from pfg_jax.data.forecasts.coordinates import as_dates, plain_coordinates
from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.request import Request
from pfg_jax.data.sources import clips_of
from pfg_jax.data.sources.recordings import check_alike, spans_of
from pfg_jax.data.spans import Span
from pfg_jax.data.times import usual_step
from pfg_jax.errors import InputError


def read(data: Any, **options: Any) -> list[xr.DataArray]:
    """One array for each unbroken clip: (time, y, x, channel), float32 in its units, NaN where missing.

    Frames are read when their values are first used.

    Args:
        data: A file or a folder, or anything that `train` takes as `data`.
        **options: Those of a config's `data` section, such as `variable`, `axes` or `resize`.
    """
    for name in options.keys() - DataOptions.__dataclass_fields__.keys():
        raise InputError(f"there is no data option {name!r}")
    clips, _ = clips_of(data, Path("data"), Request(DataOptions(**options)))
    check_alike(clips)
    return [_labelled(span) for clip in clips for span in spans_of([clip], usual_step([clip.times]))]


class _Frames(xr.backends.BackendArray):
    def __init__(self, span: Span) -> None:
        self.span, self.shape, self.dtype = span, (len(span.frames), *span.clip.frame_shape), FLOATS

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        chosen = self.span.frames[key[0]]
        frames = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
        values = self.span.clip.read(frames) if frames else np.empty((0, *self.shape[1:]))
        return values[(slice(None) if isinstance(chosen, range) else 0, *key[1:])].astype(FLOATS, copy=False)


def _labelled(span: Span) -> xr.DataArray:
    meaning, count = span.clip.meaning, span.clip.frame_shape[2]
    sides = [axis.direction for axis in meaning.grid] if meaning.grid else ["y", "x"]
    lazy: Any = indexing.LazilyIndexedArray(_Frames(span))
    kept = indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))
    frames = xr.Variable(("time", *sides, "channel"), kept).transpose("time", "y", "x", "channel")
    coordinates: dict[Any, Any] = dict(plain_coordinates(meaning).coords) | {
        "channel": meaning.channel_names(count)
    }
    if len(span.times):
        coordinates["time"] = as_dates(span.times, meaning.calendar)
    units = [meaning.channel(index).units or "" for index in range(count)]
    if len(set(units)) > 1:
        coordinates["units"] = "channel", units
    elif units[0]:
        frames.attrs["units"] = units[0]
    if count == 1 and meaning.channel(0).standard_name:
        frames.attrs["standard_name"] = meaning.channel(0).standard_name
    frames.attrs["clip"] = span.clip.name
    return xr.DataArray(frames, coordinates, name=meaning.channel(0).name if count == 1 else None)
