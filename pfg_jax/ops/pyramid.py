"""Halving, doubling and smoothing the last two axes. Edges repeat.

Small planes go through matrix products, which compile at once. Large ones go through shifted sums, whose cost
per pixel does not grow with the side.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from pfg_jax.ops.backend import materialise

Planes = Float[Array, "... H W"]
LONGEST_SIDE_BY_MATRIX = 256
SMOOTHING, HALVING = (1, 4, 6, 4, 1), (1, 3, 3, 1)


def _between(rows: np.ndarray, x: Array, columns: np.ndarray) -> Array:
    matrices = rows.astype(np.float32), columns.astype(np.float32)
    return jnp.einsum("ih,jw,...hw->...ij", *matrices, x, precision=lax.Precision.HIGHEST)


def _reads(side: int, taps: tuple[int, ...], stride: int) -> np.ndarray:
    """[outputs, taps]: the input under each tap, before edges are repeated."""
    return np.arange(0, side, stride)[:, None] + np.arange(len(taps)) - (len(taps) - stride) // 2


def _matrix(side: int, taps: tuple[int, ...], stride: int) -> np.ndarray:
    reads = _reads(side, taps, stride).clip(0, side - 1)
    return np.einsum("ots,t->os", reads[..., None] == np.arange(side), np.divide(taps, sum(taps)))


def _with_edges(x: Array, axis: int, before: int, after: int) -> Array:
    side = x.shape[axis]
    first, last = lax.slice_in_dim(x, 0, 1, axis=axis), lax.slice_in_dim(x, side - 1, side, axis=axis)
    return materialise(jnp.concatenate([first] * before + [x] + [last] * after, axis))


def _filtered(x: Array, taps: tuple[int, ...], stride: int) -> Array:
    if max(x.shape[-2:]) <= LONGEST_SIDE_BY_MATRIX:
        return _between(_matrix(x.shape[-2], taps, stride), x, _matrix(x.shape[-1], taps, stride))
    for axis in (x.ndim - 2, x.ndim - 1):
        reads = _reads(x.shape[axis], taps, stride)
        padded = _with_edges(x, axis, -reads.min(), reads.max() + 1 - x.shape[axis])
        reach = (len(reads) - 1) * stride + 1
        first, *rest = (
            lax.slice_in_dim(padded, i, i + reach, stride, axis) * (tap / sum(taps))
            for i, tap in enumerate(taps)
        )
        x = sum(rest, first)
    return materialise(x)


def smoothed(x: Planes) -> Planes:
    """By about one pixel."""
    return _filtered(x, SMOOTHING, 1)


def halved(x: Planes, times: int = 1) -> Float[Array, "... h w"]:
    """An odd side is rounded up."""
    if times and max(x.shape[-2:]) > LONGEST_SIDE_BY_MATRIX:
        return halved(_filtered(x, HALVING, 2), times - 1)

    def matrix(side: int) -> np.ndarray:
        product = np.eye(side)
        for _ in range(times):
            product = _matrix(len(product), HALVING, 2) @ product
        return product

    return _between(matrix(x.shape[-2]), x, matrix(x.shape[-1])) if times else x


def pyramid(x: Planes, halvings: int) -> list[Array]:
    levels = [x]
    for _ in range(halvings):
        levels.append(halved(levels[-1]))
    return levels


def enlarged(x: Float[Array, "... h w"], size: tuple[int, ...], halvings: int = 1) -> Planes:
    """Bilinear, to the `size` that was halved so often."""
    if halvings == 1 and max(x.shape[-2:]) > LONGEST_SIDE_BY_MATRIX:
        return _doubled(x, size)

    def weights(side: int, coarse: int) -> np.ndarray:
        places = np.clip((np.arange(side) + 0.5) / 2**halvings - 0.5, 0, coarse - 1)
        return np.maximum(1 - np.abs(places[:, None] - np.arange(coarse)), 0)

    return _between(weights(size[0], x.shape[-2]), x, weights(size[1], x.shape[-1])) if halvings else x


def _doubled(x: Array, size: tuple[int, ...]) -> Array:
    for axis, side in zip((x.ndim - 1, x.ndim - 2), size[::-1], strict=True):
        padded, count = _with_edges(x, axis, 1, 1), x.shape[axis]
        pair = [0.75 * x + 0.25 * lax.slice_in_dim(padded, i, i + count, axis=axis) for i in (0, 2)]
        x = lax.slice_in_dim(lax.collapse(jnp.stack(pair, axis + 1), axis, axis + 2), 0, side, axis=axis)
    return materialise(x)


def spread(x: Planes, sigma: float) -> Planes:
    """A weighted sum over each pixel's surroundings, for small planes. Far pixels still count a little."""

    def weights(side: int) -> np.ndarray:
        distances = np.abs(np.arange(side)[:, None] - np.arange(side)) / sigma
        return (1 + distances**2 / 4) ** -2.5 / sigma + 0.02 / side

    return _between(weights(x.shape[-2]), x, weights(x.shape[-1]))


def inpainted(x: Planes, far_value: ArrayLike, halvings: int) -> Planes:
    """NaN becomes a mean of what lies near, or `far_value` beyond about `2**halvings` pixels."""

    def fill(x: Array) -> Array:
        levels = [jnp.stack([jnp.nan_to_num(x), ~jnp.isnan(x)], dtype=x.dtype)]
        for _ in range(-(-halvings // 2)):
            levels.append(halved(levels[-1], 2))
        sums, shares = levels.pop()
        guess = (sums + 0.05 * (1 - shares) * far_value) / (shares + 0.05 * (1 - shares))
        for sums, shares in reversed(levels):
            guess = sums + (1 - shares) * enlarged(guess, sums.shape[-2:], 2)
        return guess

    return lax.cond(jnp.isnan(x).any(), fill, lambda x: x, x)
