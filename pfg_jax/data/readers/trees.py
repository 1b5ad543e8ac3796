"""Trees of arrays with attributes but no named axes: what plain HDF5 files and Zarr stores are."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.calibration import FLOATS
from pfg_jax.data.clips import Clip
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.readers import cf
from pfg_jax.data.readers.arrays import Index, StoredArray, check_declared, variable_clips
from pfg_jax.data.readers.dates import TIME_NAMES, Dates, dates_in
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.variables import choose_variables
from pfg_jax.data.times import GREGORIAN

Opener = Callable[[str], contextlib.AbstractContextManager[Any]]


def tree_clips(
    nodes: Mapping[str, Any], reopen: Opener, kind: str, path: Path, name: str, request: Request
) -> list[Clip]:
    """`nodes` are the open arrays by name; `reopen` gives one again for reading later."""
    groups = choose_variables({key: node.shape for key, node in nodes.items()}, request, path)
    by_lower_case = {key.lower(): node for key, node in nodes.items()}

    @functools.cache
    def dates(group: str) -> Dates | None:
        """From an array in this group, or else in one above it."""
        beside = [by_lower_case[group + name] for name in TIME_NAMES if group + name in by_lower_case]
        check_declared(tuple(node.size for node in beside), path)
        found = (dates_in(np.ravel(node[()]), node.attrs) for node in beside)
        return next(filter(None, found), None) or (dates(_group_of(group[:-1])) if group else None)

    def array(key: str) -> StoredArray:
        when = dates(_group_of(key.lower()))
        return _array(key, nodes[key], reopen, kind, when, is_quantity=len(groups) == 1)

    return variable_clips([{key: array(key) for key in group} for group in groups], path, name, request)


def _group_of(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _array(
    key: str, node: Any, reopen: Opener, kind: str, dates: Dates | None, *, is_quantity: bool
) -> StoredArray:
    attributes, dtype = dict(node.attrs), np.dtype(node.dtype)
    # Zarr's own fill value is 0 unless someone chose it.
    if getattr(node, "fill_value", 0) and not set(cf.FILLS) & attributes.keys():
        attributes["_FillValue"] = node.fill_value
    is_packed = bool(attributes.keys() & {*cf.PACKING, *cf.FILLS})
    masked = cf.masker(attributes, attributes, dtype) if dtype.kind in "iuf" else None

    def get(index: Index) -> np.ndarray:
        with reopen(key) as opened:
            values = np.asarray(opened[index])
            values = cf.unpacked(values, attributes) if is_packed else values
        return masked(values) if masked else values

    # Without units or dates, a name like "frames" or "x" says nothing of what an array holds.
    channel = cf.channel_of(key if is_quantity and (dates or "units" in attributes) else None, attributes)
    return StoredArray(
        node.shape,
        FLOATS if is_packed or masked else dtype,
        get,
        f"{kind} array {key!r}",
        times=dates.seconds if dates else None,
        chunks=node.chunks or (1,) * len(node.shape),
        meaning=Meaning((channel,), calendar=dates.calendar if dates else GREGORIAN),
        is_scaled=cf.is_scaled(attributes),
    )
