"""Bilinear sampling as four gathers."""

import jax
import jax.numpy as jnp
from jax import Array, lax

MARGIN = 2  # Zeros this deep hold all four neighbours of any clipped position, so no read needs a mask.


@jax.vmap
def _read(pixels: Array, index: Array) -> Array:
    return pixels.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def sample_by_gather(source: Array, y: Array, x: Array, weight: Array) -> Array:
    maps, taps, height, width, channels = source.shape
    # In float32, since the gradient is a scatter that adds up many small terms.
    source, y, x, weight = (lax.collapse(v, 0, 2) for v in (source.astype(jnp.float32), y, x, weight))
    padded = jnp.pad(source, ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)))
    pixels, row_length = lax.collapse(padded, 1, 3), padded.shape[2]
    top, left = jnp.floor(y), jnp.floor(x)
    # Clipped as integers, since what NaN converts to depends on the device.
    row = jnp.clip(top.astype(jnp.int32), -MARGIN, height) + MARGIN
    column = jnp.clip(left.astype(jnp.int32), -MARGIN, width) + MARGIN
    first, *rest = (
        _read(pixels, (row + dy) * row_length + column + dx) * (weight * row_share * column_share)[..., None]
        for dy, row_share in enumerate((1 - (y - top), y - top))
        for dx, column_share in enumerate((1 - (x - left), x - left))
    )
    return sum(rest, first).reshape(maps, taps, -1, channels).sum(1)
