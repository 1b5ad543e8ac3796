"""Resizing as the published pipelines do it with OpenCV: half-pixel centres and no antialiasing."""

import functools

import numpy as np

CUBIC = -0.75  # OpenCV's and PyTorch's coefficient; Pillow and JAX use -0.5


def resample(frames: np.ndarray, size: tuple[int, int], *, cubic: bool = False) -> np.ndarray:
    """[T,H,W,C] frames as float32 of another height and width, bilinear or bicubic."""
    for axis, length in zip((1, 2), size, strict=True):
        sources, weights = _taps(frames.shape[axis], length, cubic)
        weights = weights.reshape(*weights.shape, *(1,) * (3 - axis))
        total = frames.take(sources[0], axis) * weights[0]
        for source, weight in zip(sources[1:], weights[1:], strict=True):
            total += frames.take(source, axis) * weight
        frames = total
    return frames


@functools.cache
def _taps(before: int, after: int, cubic: bool) -> tuple[np.ndarray, np.ndarray]:
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    sources = np.floor(centres).astype(int) + (np.arange(-1, 3) if cubic else np.arange(2))[:, None]
    distance = np.abs(sources - centres)
    weights = 1 - distance
    if cubic:
        near = np.polyval([CUBIC + 2, -CUBIC - 3, 0, 1], distance)
        weights = np.where(distance <= 1, near, CUBIC * np.polyval([1, -5, 8, -4], distance))
    return sources.clip(0, before - 1), weights.astype(np.float32)
