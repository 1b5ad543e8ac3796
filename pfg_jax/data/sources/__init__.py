"""Finds the source that options, a path or an object in memory stand for."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from pfg_jax.data.clips import Clip
from pfg_jax.data.discovery.listing import list_files
from pfg_jax.data.discovery.opening import open_clips
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import OWN_DATA, DataOptions, flag
from pfg_jax.data.readers.request import Request
from pfg_jax.data.sources import prepared
from pfg_jax.data.sources.arrays import Arrays, open_in_memory
from pfg_jax.data.sources.benchmarks import BENCHMARKS
from pfg_jax.data.sources.files import Files
from pfg_jax.data.sources.source import Source
from pfg_jax.errors import InputError


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def source_of(options: DataOptions, in_memory: Any = None) -> Source:
    """The source that a run trains on."""
    if in_memory is not None:
        return Arrays(in_memory)
    if options.name != OWN_DATA and options.name not in BENCHMARKS:
        names = ", ".join([OWN_DATA, *sorted(BENCHMARKS)])
        raise InputError(f"{flag('name')} must be one of {names}, not {options.name!r}")
    named = BENCHMARKS.get(options.name)
    return prepared.Prepared(named) if prepared.holds(options.path) else named or Files()


def given_source(data: Any, options: DataOptions) -> tuple[Source, DataOptions]:
    """Test data for a run with these options, and the options that lead to it."""
    if not is_path(data):
        return Arrays(data), options
    options = dataclasses.replace(options, path=data, val_path=None, test_path=None)
    benchmark = BENCHMARKS.get(options.name)
    in_layout = prepared.holds(options.path) or (benchmark and benchmark.holds(Path(str(options.path))))
    return source_of(options) if in_layout else Files(), options


def clips_of(
    data: Any, label: Path, request: Request, like: Meaning | None = None
) -> tuple[list[Clip], list[str]]:
    """All clips at a path or in an object, which messages call `label`; and notes for the user."""
    if not is_path(data):
        return open_in_memory(data, str(label), request, like), []
    listing = list_files(Path(data).expanduser())
    return open_clips(listing, request, like), listing.notes() + request.notes()
