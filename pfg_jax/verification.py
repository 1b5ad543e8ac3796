"""Forecasters' scores of [..., H, W, C] frames: events above a threshold, and variance by wavelength.

Each gives parts that can be added up over frames. Where the target is NaN, neither side has an event.
"""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from pfg_jax.metrics import FRAME_AXES, Counts, Frames, PerFrame
from pfg_jax.ops.backend import materialise

RUN_FACTOR = 8


class Contingency(NamedTuple):
    hits: Counts
    misses: Counts
    false_alarms: Counts


def _events(prediction: ArrayLike, target: ArrayLike, threshold: ArrayLike) -> tuple[Array, Array]:
    prediction, target = jnp.asarray(prediction, jnp.float32), jnp.asarray(target, jnp.float32)
    if prediction.shape != target.shape or target.ndim < 3:
        raise ValueError(f"need two [..., H, W, C] arrays of one shape: {prediction.shape}, {target.shape}")
    return (prediction >= threshold) & ~jnp.isnan(target), target >= threshold


def contingency(prediction: ArrayLike, target: ArrayLike, threshold: ArrayLike) -> Contingency:
    """Each frame's counts of values that reach the threshold.

    Args:
        prediction: [..., height, width, channels].
        target: The same.
        threshold: One number, or one for each channel.
    """
    forecast, observed = _events(prediction, target, threshold)
    kinds = forecast & observed, observed & ~forecast, forecast & ~observed
    return Contingency(*(jnp.sum(each, FRAME_AXES) for each in kinds))


def _box_sums(x: Array, side: int, axis: int) -> Array:
    """From sums over runs of 1, 8, 64... values, so that a wide box costs little more than a narrow one."""
    length, padding = x.shape[axis], [(0, 0)] * x.ndim
    padding[axis] = side // 2, (side - 1) // 2  # An even side reaches one pixel further back than forward.
    runs, run, covered, parts = materialise(jnp.pad(x, padding)), 1, 0, []
    while True:
        for _ in range(side // run % RUN_FACTOR):
            parts.append(lax.slice_in_dim(runs, covered, covered + length, axis=axis))
            covered += run
        if covered == side:
            return materialise(reduce(jnp.add, parts))
        count = runs.shape[axis] - (RUN_FACTOR - 1) * run
        shifted = (lax.slice_in_dim(runs, i * run, i * run + count, axis=axis) for i in range(RUN_FACTOR))
        runs, run = materialise(reduce(jnp.add, shifted)), run * RUN_FACTOR


def fractions(
    prediction: ArrayLike, target: ArrayLike, threshold: ArrayLike, scale: int
) -> tuple[PerFrame, PerFrame]:
    """The fractions skill score is the total of the first over the total of the second.

    Args:
        prediction: [..., height, width, channels].
        target: The same.
        threshold: One number, or one for each channel.
        scale: The side of the neighbourhood, in pixels. Beyond the frame's edge there are no events.
    """
    events = jnp.stack(_events(prediction, target, threshold), dtype=np.min_scalar_type(scale**2))
    counts = _box_sums(_box_sums(jnp.moveaxis(events, -1, -3), scale, -2), scale, -1)
    forecast, observed = counts.astype(jnp.float32) / scale**2
    return jnp.sum(2 * forecast * observed, FRAME_AXES), jnp.sum(forecast**2 + observed**2, FRAME_AXES)


def wavelengths(size: tuple[int, ...]) -> np.ndarray:
    """In pixels, for each value of `power_spectrum`. The first, of the frame's mean, is infinite.

    Args:
        size: The frame's height and width.
    """
    return np.r_[np.inf, max(size) / np.arange(1, (max(size) + 1) // 2)]


def power_spectrum(frames: Frames) -> Float[Array, "... channels wavelengths"]:
    """The mean power in each ring of equal wavelength.

    Args:
        frames: [..., height, width, channels], with nothing missing.
    """
    height, width = size = frames.shape[-3:-1]
    count = len(wavelengths(size))
    rings = np.rint(max(size) * np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))).astype(
        np.int32
    )
    # Each column but the first and the last stands for its mirror image too.
    copies = np.broadcast_to(2 - (2 * np.arange(width // 2 + 1) % width == 0), rings.shape)
    weights = copies / np.bincount(rings.ravel(), copies.ravel())[rings] / (height * width)
    power = jnp.abs(jnp.fft.rfft2(jnp.moveaxis(frames, -1, -3))) ** 2 * weights.astype(np.float32)
    return jnp.zeros((*power.shape[:-2], count)).at[..., rings].add(power, mode="drop")
