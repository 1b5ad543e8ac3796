"""tensorflow-datasets folders in the ArrayRecord format, which need no TensorFlow."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.clips import Clip, reading
from pfg_jax.data.options import flag
from pfg_jax.data.readers.arrays import StoredArray, array_clips
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.split_names import split_named
from pfg_jax.data.readers.variables import choose_variables
from pfg_jax.errors import InputError

KIND = "a tensorflow-datasets folder"


def open_builder(folder: Path) -> Any:
    import tensorflow_datasets as tfds

    with reading(folder, KIND):
        builder = tfds.builder_from_directory(folder)
    if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise InputError(
            f"{folder}: is not in the ArrayRecord format; build it with --file_format=array_record"
        )
    return builder


def record_reader(builder: Any, split: str, folder: Path) -> Callable[[int], Mapping[str, np.ndarray]]:
    with reading(folder, KIND):
        source = builder.as_data_source(split)

    def read(index: int) -> Mapping[str, np.ndarray]:
        with reading(folder, KIND):
            return source[index]

    return read


def open_records(path: Path, name: str, request: Request) -> list[Clip]:
    """A set that someone else built: each example holds one clip, as a tensor of a fixed shape."""
    builder = open_builder(path)
    features = {key: f for key, f in builder.info.features.items() if isinstance(f.shape, tuple)}
    shapes = {key: feature.shape for key, feature in features.items() if None not in feature.shape}
    (key, *others), *_ = choose_variables(shapes, request, path)
    if others:
        raise InputError(f"{path}: {flag('variable')} can name only one feature of {KIND}")
    clips = []
    for split, about in builder.info.splits.items():
        read = record_reader(builder, split, path)
        named = split_named(split) if len(builder.info.splits) > 1 else None
        for index in range(about.num_examples):
            get = functools.partial(lambda read, index, part: read(index)[key][part], read, index)
            array = StoredArray(shapes[key], np.dtype(features[key].np_dtype), get, f"feature {key!r}")
            opened = array_clips(array, path, f"{name}:{split}/{index}", request)
            clips += [dataclasses.replace(clip, split=named) for clip in opened]
    return clips
