"""Tells whether data is what a run saw before, wherever it lies now, at a bounded cost."""

import hashlib
from typing import Any

import numpy as np

from pfg_jax.data.clips import shape_text
from pfg_jax.data.readers.split_names import SPLIT_WORDS
from pfg_jax.data.windows import Split, spread
from pfg_jax.errors import InputError

SAMPLED_VALUES = 2**23


def _counts(split: Split) -> dict[str, Any]:
    return {
        "frame sizes": sorted(map(shape_text, split.frame_shapes)),
        "frames": split.frame_count,
        "windows": len(split),
    }


def fingerprint(split: Split, exact: bool | None = None) -> dict[str, Any]:
    """Counts, and a hash of sampled frames. Lossy sources get levels and pixels, as decoders differ."""
    digest, levels, pixels = hashlib.sha256(), [], list[list[float]]()
    for frames in split.sample(SAMPLED_VALUES):
        if split.exact if exact is None else exact:
            digest.update(np.nan_to_num(frames.astype("<f4"), nan=np.inf).tobytes())
        else:
            values = np.nan_to_num(frames[0]).astype(np.float64)
            halves = values[: len(values) // 2 + 1], values[:, : values.shape[1] // 2 + 1]
            levels.append([float(f"{level:.5g}") for level in (*map(np.mean, halves), values.std())])
            pixels.append(
                values.flat[np.random.default_rng(len(pixels)).integers(values.size, size=8)].tolist()
            )
    return {
        **_counts(split),
        "digest": digest.hexdigest(),
        "levels": [levels[index] for index in spread(len(levels), 16)],
        "pixels": [pixels[index] for index in spread(len(pixels), 16)],
    }


def _looks_alike(now: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Within a share of the frames' contrast, which their mean level may dwarf."""
    levels, before = np.array(now["levels"]), np.array(stored["levels"])
    if levels.shape != before.shape or not before.size:
        return levels.shape == before.shape
    level, contrast = np.abs(before).max(), before[:, -1].max()
    if not np.allclose(levels, before, 1e-4, min(0.005 * level, 0.02 * contrast)):
        return False
    pixels = np.array(stored.get("pixels", now["pixels"]))
    return bool(np.abs(pixels - now["pixels"]).mean() <= 0.1 * pixels.std() + 1e-6 * level)


def _difference(split: Split, stored: dict[str, Any]) -> str | None:
    for key, now in _counts(split).items():
        if now != stored[key]:
            return f"{key} {now}, not {stored[key]}"
    sampled = fingerprint(split, exact=not stored["levels"])
    if sampled["digest"] != stored["digest"] or not _looks_alike(sampled, stored):
        return "its size is the same but its values have changed"
    return None


def is_unchanged(split: Split, stored: dict[str, Any]) -> bool:
    return _difference(split, stored) is None


def check_unchanged(split: Split, name: str, stored: dict[str, Any], source: str, advice: str) -> None:
    if difference := _difference(split, stored):
        raise InputError(
            f"{source}: the {SPLIT_WORDS[name]} data differs from the run's: {difference}; {advice}"
        )
