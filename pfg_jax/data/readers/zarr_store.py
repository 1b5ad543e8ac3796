"""Zarr stores, with named axes (as xarray writes them) or without."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pfg_jax.data.clips import Clip, reading
from pfg_jax.data.readers.netcdf import open_netcdf
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.trees import tree_clips


def open_zarr(path: Path, name: str, request: Request) -> list[Clip]:
    import zarr

    with reading(path, "Zarr"):
        root = zarr.open(path, mode="r")
        members = [(path.stem, root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
        nodes = {key: node for key, node in sorted(members) if isinstance(node, zarr.Array)}
    if isinstance(root, zarr.Group) and all(map(_names_its_axes, nodes.values())):
        return open_netcdf(path, name, request)

    @contextlib.contextmanager
    def opened(key: str) -> Iterator[Any]:
        with reading(path, "Zarr"):
            yield nodes[key]

    with reading(path, "Zarr"):
        return tree_clips(nodes, opened, "Zarr", path, name, request)


def _names_its_axes(node: Any) -> bool:
    return (
        "_ARRAY_DIMENSIONS" in node.attrs
        or bool(getattr(node.metadata, "dimension_names", None))
        or not node.ndim
    )
