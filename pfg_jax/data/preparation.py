"""`pfg prepare`: downloads a benchmark, and decodes any source once into a tensorflow-datasets set."""

import collections
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pfg_jax.data.clips import Clip
from pfg_jax.data.dataset import open_splits
from pfg_jax.data.options import READING, DataOptions, flag
from pfg_jax.data.prefetching import prefetch
from pfg_jax.data.sources import prepared, source_of
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.windows import ClipWindows
from pfg_jax.errors import InputError
from pfg_jax.staging import staged

RECORDS_PER_SHARD = 2**14


def prepare(options: DataOptions, output: str | None = None) -> str:
    """Downloads what is absent and, given `output`, writes the prepared set. Returns lines for the user."""
    target = Path(output).expanduser().resolve() if output else None
    source = source_of(options)
    if target is None and not source.is_published:
        raise InputError("your own data has nothing to download; give --output to decode it into a folder")
    if target and source.is_generated:
        raise InputError(f"{options.name} clips are generated afresh every epoch; leave out --output")
    if target and target.exists() and (target.is_file() or os.listdir(target)):
        raise InputError(f"{target}: already exists; remove it, or choose another --output")
    if target and not source.is_published and target.is_relative_to(Path(options.path or target).resolve()):
        raise InputError(f"{target}: set {flag('path')} to your data, and --output to a folder outside it")
    lines = source.download(options)
    if target:
        splits = open_splits(source, options)
        with staged(target) as partial:
            _write(partial, splits, options)
        counts = ", ".join(f"{len(split):,} {name}" for name, split in splits.named().items())
        lines.append(f"prepared {counts} windows; train on them with {flag('path')}={target}")
    return "\n".join(lines)


def _write(folder: Path, splits: Splits, options: DataOptions) -> None:
    import tensorflow_datasets as tfds

    folder.mkdir()
    dtype, *others = dict.fromkeys(split.read(0).dtype for split in splits.named().values() if len(split))
    if others:
        raise InputError(
            f"{options.path}: some splits are 8-bit and some are not; prepare it without test_path"
        )
    frames = tfds.features.Tensor(
        shape=(None, None, None, splits.train.frame_shape(0)[2]), dtype=dtype, encoding="bytes"
    )
    identity = tfds.core.DatasetIdentity("clips", tfds.core.Version("1.0.0"), str(folder), __name__)
    info = tfds.core.DatasetInfo(
        builder=identity,
        description=f"Consecutive frames; {prepared.MANIFEST} says which clip each record belongs to.",
        features=tfds.features.FeaturesDict({"frames": frames}),
        disable_shuffling=True,
    )
    writer = tfds.core.SequentialWriter(info, RECORDS_PER_SHARD, file_format="array_record")
    writer.initialize_splits([name for name, split in splits.named().items() if len(split)])
    about = {}
    for name, split in splits.named().items():
        assert isinstance(split, ClipWindows), "only generated digits are not stored clips"
        about[name] = _write_split(writer, name, split, dtype)
    writer.close_all()
    manifest = {
        "version": prepared.FORMAT_VERSION,
        "options": {name: getattr(options, name) for name in prepared.BAKED_IN},
        "lengths": prepared.lengths(options),
        "understood": splits.understood,
        "bytes_to_unit": splits.bytes_to_unit,
        "meaning": splits.meaning and splits.meaning.to_json(),
        "cadence": splits.cadence,
        "frame_rates": splits.frame_rates,
        "reading": splits.reading or {name: getattr(options, name) for name in READING},
        "splits": about,
    }
    (folder / prepared.MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def _write_split(writer: Any, name: str, split: ClipWindows, dtype: np.dtype) -> dict[str, Any]:
    ranges = collections.defaultdict(list)
    for span in split.spans:
        ranges[span.clip].append(span.frames)
    records: list[tuple[Clip, np.ndarray]] = []
    clips = []
    for clip in ranges:
        clips.append(
            {
                "name": clip.name,
                "first_record": len(records),
                "frame_shape": clip.frame_shape,
                "times": None if clip.times is None else clip.times.tolist(),
                "white": clip.meaning.white,
                "exact": clip.exact,
            }
        )
        stored, size = prepared.stored_frames(ranges[clip]), prepared.frames_per_record(clip.frame_shape)
        records += [(clip, stored[start : start + size]) for start in range(0, len(stored), size)]

    def read(record: tuple[Clip, np.ndarray]) -> np.ndarray:
        clip, frames = record
        return np.concatenate([clip.read(range(frame, frame + 1)) for frame in frames])

    for frames in tqdm(prefetch(read, records), name, len(records), unit="record", delay=2, disable=None):
        writer.add_examples({name: [{"frames": frames}]})
    numbers = {clip: number for number, clip in enumerate(ranges)}
    spans = [
        [numbers[s.clip], s.frames.start, s.frames.stop, s.frames.step, s.starts.value] for s in split.spans
    ]
    return {
        "dtype": dtype.name,
        "notes": split.notes,
        "comparable": split.comparable,
        "clips": clips,
        "spans": spans,
    }
