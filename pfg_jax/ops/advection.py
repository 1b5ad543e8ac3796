"""Forecasting by advection: estimate how a field moves, and carry its newest frame along."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.pyramid import enlarged, halved, pyramid, smoothed, spread
from pfg_jax.ops.warp import warp

CELL_HALVINGS = 2  # Motion has one vector for each cell of 4x4 pixels of the finest level that it looks at.
WINDOW = 2.0  # cells
RECENCY = 0.4  # Each older pair of frames counts for this much of the next.
DAMPING, ITERATIONS = 0.02, 3
SHORTEST_SIDE = 8  # On a coarser level than that, any change of brightness passes for fast motion.
Frames = Float[Array, "B T H W C"]
Flow = Float[Array, "2 h w"]  # For each cell, where its content was a frame ago: (y, x), in cells.


def finest_level(size: tuple[int, ...]) -> int:
    """How often frames of this size are halved before their motion is looked for."""
    return min(max(math.ceil(math.log(size[0] * size[1] / 96**2, 4)), 0), 2)


def carried(
    planes: Float[Array, "C H W"], paths: Float[Array, "L 2 H W"], implementation: Implementation = "auto"
) -> Float[Array, "L C H W"]:
    """The planes at the far end of each path."""
    images = jnp.broadcast_to(jnp.moveaxis(planes, 0, -1), (len(paths), *planes.shape[1:], len(planes)))
    return jnp.moveaxis(warp(images, jnp.moveaxis(paths, 1, -1), implementation=implementation), -1, 1)


def stays_inside(paths: Float[Array, "... 2 H W"]) -> Float[Array, "... H W"]:
    """1 where a path ends in the frame, falling to 0 a pixel beyond its edge."""
    height, width = paths.shape[-2:]
    y, x = paths[..., 0, :, :] + jnp.arange(height)[:, None], paths[..., 1, :, :] + jnp.arange(width)
    return jnp.clip(1 + jnp.minimum(jnp.minimum(y, height - 1 - y), jnp.minimum(x, width - 1 - x)), 0, 1)


def paths_of(flow: Flow, steps: int, implementation: Implementation = "auto") -> Float[Array, "steps 2 h w"]:
    """Where each place's content was 1 to `steps` frames ago, by the midpoint rule."""

    def back(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        path, last_step = carry
        step = carried(flow, (path + last_step / 2)[None], implementation)[0]
        return (path + step, step), path + step

    return lax.scan(back, (jnp.zeros_like(flow), flow), length=steps)[1]


def _tamed(levels: Array, seen: Array) -> Array:
    """Free of units, and with heavy tails compressed, so that drizzle counts beside a storm."""
    whole = (1, 2, 3)
    above = jnp.where(
        seen > 0, levels - jnp.min(levels, whole, keepdims=True, where=seen > 0, initial=jnp.inf), 0
    )
    usual = (above**2).sum(whole, keepdims=True) / (above.sum(whole, keepdims=True) + 1e-30)
    return jnp.log1p(above / (0.3 * usual + 1e-30))


def _slope(x: Array, axis: int) -> Array:
    return jnp.asarray(jnp.gradient(x, axis=axis)) if x.shape[axis] > 1 else jnp.zeros_like(x)


def _refined(flow: Flow, frames: Array, seen: Array, halvings: int, implementation: Implementation) -> Flow:
    """Lucas and Kanade's least squares over [C, T, H, W] frames, `halvings` finer than the cells."""
    (channels, count, *size), factor = frames.shape, 2**halvings
    weights = seen[:, 1:] * RECENCY ** jnp.arange(count - 2, -1, -1)[:, None, None]
    older = jnp.concatenate([frames[:, :-1], seen[:, :-1]]).reshape(-1, *size)

    def refine(flow: Flow, _: None) -> tuple[Flow, None]:
        path = enlarged(flow, tuple(size), halvings) * factor
        moved, was_seen = carried(older, path[None], implementation).reshape(2, channels, count - 1, *size)
        middle = (moved + frames[:, 1:]) / 2
        dy, dx = _slope(middle, 2), _slope(middle, 3)
        # Solving for the whole flow, and not for its change, lets a window agree on one vector.
        change = (frames[:, 1:] - moved + dy * path[0] + dx * path[1]) / factor
        terms = jnp.stack([dy * dy, dy * dx, dx * dx, dy * change, dx * change])
        sums = (terms * weights * was_seen * stays_inside(path)).sum((1, 2))
        sums = spread(halved(sums, halvings), WINDOW)
        yy, yx, xx, y, x = sums / (sums[0] + sums[2] + 1e-12)
        yy, xx, y, x = yy + DAMPING, xx + DAMPING, y + DAMPING * flow[0], x + DAMPING * flow[1]
        return jnp.stack([xx * y - yx * x, yy * x - yx * y]) / (yy * xx - yx * yx), None

    return lax.scan(refine, flow, length=ITERATIONS)[0]


def flow_of(planes: Float[Array, "C T H W"], finest: int, implementation: Implementation = "auto") -> Flow:
    """On cells of `finest + CELL_HALVINGS` halvings. NaN is left out."""
    is_seen = ~jnp.isnan(planes)
    sums, shares = halved(jnp.stack([jnp.where(is_seen, planes, 0), is_seen], dtype=jnp.float32), finest)
    seen = (shares > 0.999).astype(jnp.float32)
    levels = pyramid(jnp.stack([_tamed(sums, seen), seen]), CELL_HALVINGS)
    levels = [smoothed(level) for level in levels]
    flow = jnp.zeros((2, *levels[-1].shape[-2:]))
    # A blurred copy of the coarsest level goes first, and catches the fastest motion.
    for index, (frames, seen) in reversed(
        [*enumerate(levels), (CELL_HALVINGS, smoothed(smoothed(levels[-1])))]
    ):
        if planes.shape[1] > 1 and (index == 0 or max(frames.shape[2:]) >= SHORTEST_SIDE):
            flow = _refined(flow, frames / (seen + 1e-6), seen**4, CELL_HALVINGS - index, implementation)
    return lax.stop_gradient(flow)


def _planes(past: ArrayLike) -> Array:
    past = jnp.asarray(past, jnp.float32)
    if past.ndim != 5 or not past.size:
        raise ValueError(f"past must be [batch, time, height, width, channels], not of shape {past.shape}")
    return jnp.moveaxis(past, -1, 1)


@jax.jit
def motion(past: Frames) -> Float[Array, "B H W 2"]:
    """How fast each pixel moves: (y, x) in pixels a frame, by Lucas and Kanade's method on a pyramid.

    Args:
        past: [batch, time, height, width, channels], in any units. NaN is left out.
    """
    size, finest = past.shape[2:4], finest_level(past.shape[2:4])
    flow = jax.vmap(partial(flow_of, finest=finest))(_planes(past))
    return -jnp.moveaxis(enlarged(flow, size, finest + CELL_HALVINGS), 1, -1) * 2 ** (finest + CELL_HALVINGS)


def _along(planes: Array, paths: Array, fill: ArrayLike | None) -> Array:
    missing = jnp.nan_to_num(jnp.nanmean(planes, (1, 2))) if fill is None else jnp.asarray(fill, jnp.float32)
    missing = jnp.broadcast_to(missing, len(planes))[:, None, None]
    future = carried(jnp.where(jnp.isnan(planes), missing, planes), paths)
    future = future if fill is None else jnp.where(stays_inside(paths)[:, None] < 0.5, missing, future)
    return jnp.moveaxis(future, 1, -1)


@partial(jax.jit, static_argnames="horizon")
def extrapolate(
    frame: Float[Array, "B H W C"],
    velocity: Float[Array, "B H W 2"],
    horizon: int,
    fill: ArrayLike | None = None,
) -> Float[Array, "B horizon H W C"]:
    """Carries a frame along a steady velocity, by the semi-Lagrangian scheme.

    Args:
        frame: [batch, height, width, channels].
        velocity: As from `motion`.
        horizon: The number of frames to give.
        fill: What flows in from beyond the edge and from missing pixels, for all channels or for each. By
            default the edge is repeated, and missing pixels take the frame's mean.
    """
    if frame.ndim != 4 or velocity.shape != (*frame.shape[:3], 2):
        raise ValueError(
            f"need a frame [B,H,W,C] and a velocity [B,H,W,2], not {frame.shape}, {velocity.shape}"
        )

    def one(planes: Array, velocity: Array) -> Array:
        return _along(planes, paths_of(-jnp.moveaxis(velocity, -1, 0), horizon), fill)

    return jax.vmap(one)(_planes(frame[:, None])[:, :, 0], jnp.asarray(velocity, jnp.float32))


@partial(jax.jit, static_argnames="horizon")
def advect(past: Frames, horizon: int, fill: ArrayLike | None = None) -> Float[Array, "B horizon H W C"]:
    """`motion` and `extrapolate` in one, and faster, since the paths are followed on a coarse grid.

    Args:
        past: [batch, time, height, width, channels], in any units. NaN is left out.
        horizon: The number of frames to give.
        fill: As for `extrapolate`.
    """
    size, finest = past.shape[2:4], finest_level(past.shape[2:4])

    def one(planes: Array) -> Array:
        paths, halvings = paths_of(flow_of(planes, finest), horizon), finest + CELL_HALVINGS
        return _along(planes[:, -1], enlarged(paths * 2**halvings, size, halvings), fill)

    return jax.vmap(one)(_planes(past))
