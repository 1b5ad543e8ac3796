"""Reads what `pfg prepare` wrote: decoded frames in ArrayRecord files, and a manifest of clips and splits."""

import collections
import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pfg_jax.data.clips import Clip, reading
from pfg_jax.data.info import DataInfo
from pfg_jax.data.matching import turned
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.records import open_builder, record_reader
from pfg_jax.data.readers.split_names import SPLITS
from pfg_jax.data.sources.periods import periods_of
from pfg_jax.data.sources.source import Source, Splits
from pfg_jax.data.spans import Span, Starts
from pfg_jax.data.suitability import check_clip
from pfg_jax.data.windows import ClipWindows, windows_of
from pfg_jax.errors import InputError

MANIFEST = "clips.json"
FORMAT_VERSION = 1
RECORD_VALUES = 2**15  # small frames share a record, as each record costs time to parse
BAKED_IN = ("name", "grey", "resize")


def holds(path: str | None) -> bool:
    return path is not None and (Path(path).expanduser() / MANIFEST).is_file()


def frames_per_record(frame_shape: Iterable[int]) -> int:
    return max(1, RECORD_VALUES // math.prod(frame_shape))


def stored_frames(ranges: Iterable[range]) -> np.ndarray:
    """The frames of a clip that its spans use, in the order in which they are stored."""
    return np.unique(np.concatenate([np.arange(r.start, r.stop, r.step) for r in ranges]))


def lengths(options: DataOptions) -> list[int]:
    return [options.in_frames, options.out_frames, options.frame_step]


class Prepared(Source):
    def __init__(self, benchmark: Source | None) -> None:
        """`benchmark` is the one that the set was prepared from, if any."""
        self.is_published = benchmark is not None
        self.frame_shape = benchmark.frame_shape if benchmark else None

    def open_splits(self, options: DataOptions, info: DataInfo | None = None) -> Splits:
        folder = Path(str(options.path))
        manifest = _manifest(folder, options)
        train, val = (_windows(folder, manifest, [name], options) for name in ("train", "val"))
        test = ClipWindows([], options, manifest["splits"]["test"]["notes"])
        if manifest["splits"]["test"]["spans"]:
            test = _windows(folder, manifest, ["test"], options)
        understood = ["prepared from:", *(f"  {line}" for line in manifest["understood"])]
        rates = manifest.get("frame_rates")
        return Splits(
            train,
            val,
            test,
            understood,
            manifest["bytes_to_unit"],
            meaning=Meaning() if self.is_published else _meaning(manifest),
            cadence=manifest["cadence"],
            frame_rates=rates and tuple(rates),
            periods={"train": periods} if (periods := periods_of(train.spans)) else {},
            reading=manifest.get("reading", {}),
        )

    def open_test(self, options: DataOptions, info: DataInfo) -> ClipWindows:
        return self._open(["test"], options)

    def open_given(self, options: DataOptions, info: DataInfo | None) -> ClipWindows:
        windows = self._open(["test"] if self.is_published else list(SPLITS), options)
        if info is None or self.is_published:
            return windows
        clips = {clip: turned(clip, info.meaning or Meaning()) for clip in windows.clips}
        for clip in clips.values():
            check_clip(clip, info, options)
        spans = [dataclasses.replace(span, clip=clips[span.clip]) for span in windows.spans]
        return ClipWindows(spans, options, windows.notes)

    def _open(self, names: list[str], options: DataOptions) -> ClipWindows:
        folder = Path(str(options.path))
        return _windows(folder, _manifest(folder, options), names, options)


def _manifest(folder: Path, options: DataOptions) -> dict[str, Any]:
    with reading(folder / MANIFEST, "a prepared set's manifest"):
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["version"] != FORMAT_VERSION:
            raise InputError(f"{folder}: was prepared in format {manifest['version']}; prepare it again")
    for name in BAKED_IN:
        asked, baked = getattr(options, name), manifest["options"][name]
        if asked != (tuple(baked) if isinstance(baked, list) else baked):
            raise InputError(f"{folder}: was prepared with {flag(name)}={baked}, not {asked}; set it alike")
    return manifest


def _meaning(manifest: dict[str, Any]) -> Meaning | None:
    """The first release kept none."""
    return Meaning.from_json(manifest["meaning"]) if manifest.get("meaning") else None


def _windows(folder: Path, manifest: dict[str, Any], names: list[str], options: DataOptions) -> ClipWindows:
    builder, spans, notes = open_builder(folder), [], []
    for name in names:
        split = manifest["splits"][name]
        notes += split["notes"]
        if split["spans"]:
            spans += _spans(
                folder, split, _meaning(manifest) or Meaning(), record_reader(builder, name, folder)
            )
    comparable = len(names) == 1 and split["comparable"] and manifest["lengths"] == lengths(options)
    return windows_of(spans, options, folder, names[-1], notes, comparable)


def _spans(
    folder: Path, split: dict[str, Any], meaning: Meaning, read: Callable[[int], Mapping[str, np.ndarray]]
) -> list[Span]:
    ranges = collections.defaultdict(list)
    for clip, *frames, _ in split["spans"]:
        ranges[clip].append(range(*frames))
    clips = [
        _clip(folder, about, stored_frames(ranges[n]), np.dtype(split["dtype"]), meaning, read)
        for n, about in enumerate(split["clips"])
    ]
    return [Span(clips[clip], range(*frames), Starts(starts)) for clip, *frames, starts in split["spans"]]


def _clip(
    folder: Path,
    about: dict[str, Any],
    stored: np.ndarray,
    dtype: np.dtype,
    meaning: Meaning,
    read: Callable[[int], Mapping[str, np.ndarray]],
) -> Clip:
    first_record, per_record = about["first_record"], frames_per_record(about["frame_shape"])

    def load(frames: range) -> list[np.ndarray]:
        numbers, places = np.divmod(stored.searchsorted(frames), per_record)
        records = {number: read(first_record + number)["frames"] for number in set(numbers.tolist())}
        return [records[int(number)][place] for number, place in zip(numbers, places, strict=True)]

    return Clip(
        name=about["name"],
        path=folder,
        frame_shape=tuple(about["frame_shape"]),
        stored_dtype=dtype,
        count=lambda: int(stored[-1]) + 1,
        load=load,
        layout="prepared frames",
        times=about["times"] and np.array(about["times"]),
        meaning=dataclasses.replace(meaning, white=about["white"]),
        exact=about["exact"],
    )
