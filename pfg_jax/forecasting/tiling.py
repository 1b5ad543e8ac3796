"""Forecasting a large frame in overlapping tiles, for models whose norms pool over the frame."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.models.layers import Video
from pfg_jax.ops import chunks

# Tiles over each pixel, along each axis. With two, what a model has learnt about tile edges shows as a grid.
COVER = 3


def _along_one_axis(side: int, tile: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts of the tiles, and each one's weights, which sum to one."""
    starts = np.linspace(0, side - tile, math.ceil(COVER * (side - tile) / tile) + 1).round().astype(int)
    # A tile fades out towards its edges, where it saw least, so no seam shows.
    fade, total = np.sin(np.pi * (np.arange(tile) + 0.5) / tile) ** 2, np.zeros(side)
    for start in starts:
        total[start : start + tile] += fade
    return starts, np.stack([fade / total[start : start + tile] for start in starts]).astype(np.float32)


def in_tiles(
    predict: Callable[[Array], Array], past: Video, tile: tuple[int, int]
) -> Float[Array, "B frames H W targets"]:
    batch, frames, height, width, channels = past.shape
    size = min(tile[0], height), min(tile[1], width)
    if size == (height, width):
        return predict(past)
    (tops, row_weights), (lefts, column_weights) = map(_along_one_axis, (height, width), size)
    count = len(tops) * len(lefts)
    calls = chunks.calls_for_tiles(count, batch * math.prod(size))
    # Numbers past the last tile only fill the last call, and get no weight.
    numbers = jnp.arange(count + -count % calls).reshape(calls, -1)

    def corner(number: Array) -> tuple[Array | int, ...]:
        row, column = jnp.divmod(number % count, len(lefts))
        return 0, 0, jnp.asarray(tops)[row], jnp.asarray(lefts)[column], 0

    @jax.jit
    def forecast_tiles(numbers: Array) -> Array:
        cut = jax.vmap(
            lambda number: lax.dynamic_slice(past, corner(number), (batch, frames, *size, channels))
        )
        futures = predict(lax.collapse(cut(numbers), 0, 2))
        return futures.reshape(len(numbers), batch, *futures.shape[1:])

    def add_tile(total: Array, numbered: tuple[Array, Array]) -> tuple[Array, None]:
        number, future = numbered
        row, column = jnp.divmod(number % count, len(lefts))
        weight = jnp.outer(jnp.asarray(row_weights)[row], jnp.asarray(column_weights)[column]) * (
            number < count
        )
        covered = lax.dynamic_slice(total, corner(number), future.shape)
        return lax.dynamic_update_slice(total, covered + future * weight[..., None], corner(number)), None

    def add_tiles(total: Array, numbers: Array) -> tuple[Array, None]:
        return lax.scan(add_tile, total, (numbers, forecast_tiles(numbers)))

    _, _, out_frames, _, _, out_channels = jax.eval_shape(forecast_tiles, numbers[0]).shape
    return lax.scan(add_tiles, jnp.zeros((batch, out_frames, height, width, out_channels)), numbers)[0]
