"""Depthwise convolutions with long kernels, as products with one banded matrix per channel."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.ops.backend import apart, matmul, on_cpu
from pfg_jax.ops.planar import Images, Planar, from_planar, to_planar

# A banded product costs as much per pixel as the side is long, so longer sides go in tiles.
LONGEST_UNTILED_SIDE = 96
TILE = 64
HEIGHT_AXIS, WIDTH_AXIS = 1, 3


def _band(taps: Float[Array, "k C"], tap_at: np.ndarray) -> Float[Array, "C rows columns"]:
    """Lays the taps out as `tap_at` says, with zeros where it names none."""
    chosen = jnp.asarray(tap_at.ravel() == np.arange(len(taps))[:, None], taps.dtype)
    # A CPU multiplies a transposed operand slowly unless it is stored first.
    by_channel = lax.optimization_barrier(taps.T) if on_cpu() else taps.T
    return matmul(*apart(by_channel, chosen)).reshape(-1, *tap_at.shape)


def _overlapping_tiles(x: Array, axis: int, tile: int, size: int) -> Array:
    """Splits `axis` into [tiles, tile + size - 1]: each tile with the zero-padded margin that it reads."""
    count = -(-x.shape[axis] // tile)
    margins = [(0, 0)] * x.ndim
    margins[axis] = (size // 2, (count + 1) * tile - x.shape[axis] - size // 2)
    tiles = jnp.pad(x, margins).reshape(*x.shape[:axis], count + 1, tile, *x.shape[axis + 1 :])
    following = lax.slice_in_dim(lax.slice_in_dim(tiles, 1, None, axis=axis), 0, size - 1, axis=axis + 1)
    return jnp.concatenate([lax.slice_in_dim(tiles, 0, count, axis=axis), following], axis + 1)


def _tiled(x: Array, axis: int, size: int) -> tuple[Array, np.ndarray]:
    """`axis` split into [tiles, inputs], and for each [input, output] of a tile the tap that joins them."""
    if x.shape[axis] <= LONGEST_UNTILED_SIDE:
        tile, padding, tiles = x.shape[axis], size // 2, jnp.expand_dims(x, axis)
    else:
        tile, padding = max(TILE, size - 1), 0
        tiles = _overlapping_tiles(x, axis, tile, size)
    return tiles, np.arange(tiles.shape[axis + 1])[:, None] - np.arange(tile) + padding


def _filter_axis(x: Planar, taps: Float[Array, "k C"], axis: int) -> Planar:
    channels, side, taps = len(x), x.shape[axis], taps.astype(x.dtype)
    tiles, tap_at = _tiled(x, axis, len(taps))
    inputs, tile = tap_at.shape
    if axis == WIDTH_AXIS:
        y = matmul(*apart(tiles.reshape(channels, -1, inputs), _band(taps, tap_at)))
    else:
        y = matmul(_band(taps, tap_at.T), tiles.swapaxes(1, 2).reshape(channels, inputs, -1))
        y = y.reshape(channels, tile, tiles.shape[1], -1).swapaxes(1, 2)
    return lax.slice_in_dim(y.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :]), 0, side, axis=axis)


def _filter_strip(x: Planar, lines: Float[Array, "n k C"], axis: int) -> Planar:
    """An n x k kernel whose long side lies along `axis`: the sum of its n lines, each on a shifted input."""
    across, count = HEIGHT_AXIS + WIDTH_AXIS - axis, len(lines)
    padded = jnp.pad(x, [(count // 2,) * 2 if i == across else (0, 0) for i in range(x.ndim)])
    first, *rest = (
        _filter_axis(lax.slice_in_dim(padded, i, i + x.shape[across], axis=across), lines[i], axis)
        for i in range(count)
    )
    return sum(rest, first)


def separable_planar(
    x: Planar, horizontal: Float[Array, "n kw C"], vertical: Float[Array, "kh n C"]
) -> Planar:
    """An n x k depthwise convolution, then a k x n one."""
    return _filter_strip(_filter_strip(x, horizontal, WIDTH_AXIS), vertical.swapaxes(0, 1), HEIGHT_AXIS)


def wide_depthwise(x: Planar, kernel: Float[Array, "k k C"], dilation: int = 1) -> Planar:
    """A square depthwise convolution with too many taps for multiply-adds, in the type of `x`.

    One product runs down the height of k copies of `x`, each shifted to one of the kernel's columns.
    """
    (channels, height, batch, width), size = x.shape, len(kernel)
    reach = dilation * (size // 2)
    padded = jnp.pad(x, ((0, 0), (0, 0), (0, 0), (reach, reach)))
    copies = jnp.stack([padded[..., j * dilation : j * dilation + width] for j in range(size)], 1)
    tiles, distance = _tiled(copies, 2, 2 * reach + 1)
    row, between = np.divmod(distance.T[:, None], dilation)
    tap_at = np.where((between == 0) & (row >= 0) & (row < size), row * size + np.arange(size)[:, None], -1)
    tile, count = len(tap_at), tiles.shape[2]
    band = _band(kernel.reshape(-1, channels).astype(x.dtype), tap_at.reshape(tile, -1))
    y = matmul(band, tiles.swapaxes(2, 3).reshape(channels, band.shape[2], -1))
    return y.reshape(channels, tile, count, -1).swapaxes(1, 2).reshape(channels, -1, batch, width)[:, :height]


def separable_conv(x: Images, horizontal: Float[Array, "kw C"], vertical: Float[Array, "kh C"]) -> Images:
    """Cross-correlates each channel with two kernels of odd length in turn, padding with zeros.

    Args:
        x: The images.
        horizontal: Each channel's 1 x kw kernel.
        vertical: Each channel's kh x 1 kernel.
    """
    if x.ndim != 4 or not jnp.issubdtype(x.dtype, jnp.floating):
        raise ValueError(f"x must be floats of shape [N,H,W,C], not {x.dtype} {x.shape}")
    for name, taps in (("horizontal", horizontal), ("vertical", vertical)):
        if taps.shape[1:] != x.shape[3:] or len(taps) % 2 == 0:
            raise ValueError(f"{name} must have shape [k,{x.shape[3]}] with k odd, not {taps.shape}")
    return from_planar(separable_planar(to_planar(x), horizontal[None], vertical[:, None]))
