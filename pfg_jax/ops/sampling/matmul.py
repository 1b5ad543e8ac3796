"""Bilinear sampling as matrix products, for TPUs, whose gathers and scatters of narrow rows are slow.

Every intermediate has the sample axis last, because a TPU pads the last two axes to tiles of 8x128.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.ops.backend import on_tpu

# The cost of one sample grows with the frame's area, so this suits training crops only.
MAX_FRAME_PIXELS = 128 * 128
MAX_CHUNK_VALUES = 2**26
TILE_COLUMNS = 128


def prefers_matmul(height: int, width: int) -> bool:
    return on_tpu() and height * width <= MAX_FRAME_PIXELS


def _make_interpolation_matrix(position: Float[Array, "M P"], size: int) -> tuple[Array, Array]:
    """Returns [M, size, P] twice: the weights of each position's two neighbors, and a mask of them."""
    first_index = jnp.floor(position)[:, None]
    fraction = position[:, None] - first_index
    index = jnp.arange(size, dtype=jnp.float32)[:, None]
    is_first = index == first_index
    is_second = index == first_index + 1
    return is_first * (1 - fraction) + is_second * fraction, (is_first | is_second).astype(jnp.bfloat16)


def _interpolate(
    planes: Array, row_weights: Array, column_weights: Array, precision: lax.Precision | None
) -> Array:
    """Maps [M, H, C * W] planes, with [M, H, P] and [M, W, P] weights, to [M, C, P]."""
    rows = jnp.einsum("mhv,mhp->mvp", planes, row_weights, precision=precision)
    return (rows.reshape(len(rows), -1, *column_weights.shape[1:]) * column_weights[:, None]).sum(2)


def _sample_planes(planes: Array, y: Array, x: Array, width: int) -> Array:
    row_weights, row_mask = _make_interpolation_matrix(y, planes.shape[1])
    column_weights, column_mask = _make_interpolation_matrix(x, width)
    # In a product, a NaN pixel would reach every sample. It must only reach those that it neighbors.
    is_finite = jnp.isfinite(planes)
    values = _interpolate(jnp.where(is_finite, planes, 0), row_weights, column_weights, lax.Precision.HIGHEST)
    is_missing = _interpolate((~is_finite).astype(jnp.bfloat16), row_mask, column_mask, None) > 0
    return jnp.where(is_missing | jnp.isnan(y + x)[:, None], jnp.nan, values)


def sample_by_matmul(source: Array, y: Array, x: Array, weight: Array) -> Float[Array, "M P C"]:
    map_count, taps, height, width, channels = source.shape
    sample_count = y.shape[2]
    if not y.size:
        return jnp.zeros((map_count, sample_count, channels))
    planes = source.swapaxes(3, 4).reshape(map_count * taps, height, channels * width).astype(jnp.float32)
    values_per_sample = len(planes) * max(channels * width, height)
    tile_count = -(-sample_count // TILE_COLUMNS)
    chunk_count = -(-tile_count // max(MAX_CHUNK_VALUES // (values_per_sample * TILE_COLUMNS), 1))
    chunk_size = -(-tile_count // chunk_count) * TILE_COLUMNS

    def split_chunks(array: Array) -> Array:
        padded = jnp.pad(lax.collapse(array, 0, 2), ((0, 0), (0, chunk_count * chunk_size - sample_count)))
        return padded.reshape(len(planes), chunk_count, chunk_size).swapaxes(0, 1)

    # Otherwise the backward pass would store every chunk's products.
    @partial(jax.checkpoint, prevent_cse=False)
    def sample_chunk(chunk: tuple[Array, ...]) -> Array:
        y, x, weight = chunk
        weighted = _sample_planes(planes, y, x, width) * weight[:, None]
        return weighted.reshape(map_count, taps, channels, chunk_size).sum(1)

    chunks = lax.map(sample_chunk, tuple(map(split_chunks, (y, x, weight))))
    samples = jnp.moveaxis(chunks, 0, 2).reshape(map_count, channels, -1)
    return samples[..., :sample_count].swapaxes(1, 2)
