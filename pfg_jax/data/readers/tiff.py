"""TIFF through tifffile: single frames, stacks, ImageJ and OME hyperstacks, and GeoTIFF."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.calibration import FLOATS, Calibration, clean
from pfg_jax.data.clips import Clip
from pfg_jax.data.meaning import Channel, Meaning
from pfg_jax.data.readers import geotiff, images
from pfg_jax.data.readers.arrays import Index, StoredArray, array_clips
from pfg_jax.data.readers.axes import ambiguous
from pfg_jax.data.readers.compressed import opening
from pfg_jax.data.readers.dates import dates_in
from pfg_jax.data.readers.request import Request
from pfg_jax.errors import InputError

GREY, RGB, YCBCR = 1, 2, 6  # photometric interpretations whose samples are values
ALPHA = (1, 2)  # kinds of extra sample
LETTERS = {"Y": "H", "X": "W", "C": "C", "S": "C"}  # Any other axis of a stack is time.


def open_tiff(path: Path, name: str, request: Request) -> list[Clip]:
    import tifffile

    @contextlib.contextmanager
    def opened() -> Iterator[Any]:
        with opening(path, "a TIFF") as plain, tifffile.TiffFile(plain) as file:
            yield file

    with opened() as file:
        page = file.pages.first
        is_picture = page.photometric not in (GREY, RGB, YCBCR) or page.bitspersample == 1
        if is_picture and not page.is_geotiff:
            return images.open_image(path, name, request)
        array = _array(file, opened, path, request)
    return array_clips(array, path, name, request)


def _layout(file: Any, path: Path) -> tuple[tuple[int, ...], str, list[int] | None]:
    """The shape and tifffile's axes; and the pages, if each frame was saved as a series of its own."""
    series = [each for each in file.series if not each.keyframe.subfiletype & 0b101]  # No overview or mask.
    first = (series or file.series)[0]
    alike = [each for each in series if (each.shape, each.dtype) == (first.shape, first.dtype)]
    ends = (
        np.max(np.add(p.dataoffsets, p.databytecounts)) for each in alike[-1:] for p in each.pages[-1:] if p
    )
    file.filehandle.seek(file.pages.next_page_offset)
    is_open_ended = any(file.filehandle.read(file.tiff.offsetsize))
    promised = (file.imagej_metadata or {}).get("images", 0) * first.keyframe.size
    if max(ends, default=0) > file.filehandle.size or is_open_ended or promised > first.size:
        raise InputError(f"{path}: is truncated: frames that it lists are not there")
    if len(alike) > 1 and len(first.pages) == 1:
        return (len(alike), *first.shape), "I" + first.axes, [each.keyframe.index for each in alike]
    return first.shape, first.axes, None


def _axes(shape: tuple[int, ...], stored: str, path: Path, request: Request) -> str | None:
    """None leaves it to the option, or to the shape."""
    axes, option = "".join(LETTERS.get(axis, "T") for axis in stored), request.options.axes
    others = axes.replace("HW", "")
    if option and len(others) == 1:
        # Nobody knows whether their bands are interleaved, so only the letter counts.
        size, (letter, *more) = shape[axes.index(others)], list(set(option) - set("HW")) or ["C"]
        if not more and request.channels in (None, size if letter == "C" else 1):
            return axes.replace(others, letter)
    if len(set(axes)) == len(axes) and not (option and len(option) == len(shape) > 3):
        return axes
    if option or set(stored) <= set("QYXS"):
        return None
    raise ambiguous(shape, path)


def _array(file: Any, reopen: Any, path: Path, request: Request) -> StoredArray:
    page = file.pages.first
    whole, stored_axes, pages = _layout(file, path)
    samples = page.samplesperpixel
    kinds = (0,) * (samples - len(page.extrasamples)) + tuple(page.extrasamples)
    kept = [sample for sample, kind in enumerate(kinds) if kind not in ALPHA]
    bands = [geotiff.bands_of(page)[sample] for sample in kept]
    calibrations = [band.calibration for band in bands]
    # On a map, what is transparent or masked has no data.
    mask = (
        next((p.index for p in file.pages[1:3] if p.subfiletype == 0b100), None) if page.is_geotiff else None
    )
    is_decoded = len(set(calibrations)) > 1 or mask is not None or (page.is_geotiff and len(kept) < samples)
    along = stored_axes.find("S")
    shape = tuple(len(kept) if axis == along else size for axis, size in enumerate(whole))
    outer = len(whole) - len(page.shape)
    run = file.series[0].dataoffset if pages is None and outer else None  # where uncompressed frames begin

    def stored_pages(index: Index) -> np.ndarray:
        with reopen() as again:
            if run is not None:
                layout = page.dtype.newbyteorder(again.byteorder)
                return np.memmap(again.filehandle.path, layout, "r", run, whole)[index[:outer]]
            numbers = np.arange(math.prod(whole[:outer])).reshape(whole[:outer])[index[:outer]]
            listed = [again.pages[pages[n]] if pages else again.series[0].pages[n] for n in numbers.flat]
            return np.stack([each.asarray() for each in listed]).reshape(*numbers.shape, *whole[outer:])

    def get(index: Index) -> np.ndarray:
        values, axis = stored_pages(index), along - len(whole)
        if is_decoded:
            planes = np.moveaxis(values, axis, 0) if along >= 0 else values[None]
            decoded = np.stack([clean(planes[n], each) for n, each in zip(kept, calibrations, strict=True)])
            for alpha in set(range(samples)) - set(kept):
                decoded[:, planes[alpha] == 0] = np.nan
            if mask is not None:
                with reopen() as again:
                    decoded[..., again.pages[mask].asarray() == 0] = np.nan
            values = np.moveaxis(decoded, 0, axis) if along >= 0 else decoded[0]
        elif len(kept) < samples:
            values = values.take(kept, axis)
        return values[(..., *index[outer:])]

    dates = dates_in([str(band.channel.label) for band in bands], {}) if along >= 0 and not outer else None
    axes = (
        stored_axes.translate(str.maketrans("SYX", "THW"))
        if dates
        else _axes(shape, stored_axes, path, request)
    )
    channels = tuple(band.channel for band in bands)
    if "C" in stored_axes or axes is None or along < 0 or axes[along] != "C" or len(kept) == 1:
        channels = (Channel(units=channels[0].units),)
    declared = None if is_decoded or calibrations[0] == Calibration() else calibrations[0]
    deepest = 8 if page.is_geotiff else 16  # A map of more bits is measurements, and no picture.
    is_bare = (
        page.dtype.kind == "u" and page.bitspersample <= deepest and not any(c.rescales for c in calibrations)
    )
    white = 2.0**page.bitspersample - 1 if is_bare else None
    return dataclasses.replace(
        StoredArray(
            shape, FLOATS if is_decoded else page.dtype, get, "GeoTIFF" if page.is_geotiff else "TIFF"
        ),
        axes=axes,
        times=dates and dates.seconds,
        chunks=(1,) * len(shape),
        meaning=Meaning(channels, *geotiff.place_of(page), white=white, declared=declared),
        is_scaled=is_decoded and any(each.rescales for each in calibrations),
    )
