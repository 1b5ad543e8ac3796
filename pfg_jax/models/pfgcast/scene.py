"""What PFGCast makes of one clip before its network looks: the frames carried ahead, and clues about them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.models.ahead import Channel, Traits
from pfg_jax.ops import advection
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.pyramid import enlarged, halved, pyramid, smoothed, spread

WIDER_LEVELS = 3  # It looks at, and can blur to, this many levels beyond the network's own.
# Shares of the estimated speed. A band of rain often moves more slowly than the cells in it.
OTHER_SPEEDS = (0.0, 0.6, 1.3)
TINY = 1e-12


class Scene(NamedTuple):
    """`L` counts lead times, and `h` and `w` are the network's size."""

    start: Float[Array, "L targets H W"]  # The forecast by advection, or the newest frame.
    clues: Float[Array, "L clues h w"]
    # How much of each level's detail will have changed by then, from the finest. Only for data that moves.
    doubt: Float[Array, "L levels targets h w"] | None = None
    # How the forecast would differ, broadly, if things moved at other speeds. Likewise.
    alternatives: Float[Array, "L speeds targets h w"] | None = None


def _relative_to_newest(frames: Array, channel: Channel) -> list[Array]:
    """Clues from [frames, h, w] values, of which the first is the newest frame."""
    clues = [frames[:1], (frames[1:] - frames[0]) / channel.change]
    if channel.is_patchy and channel.floor is not None:
        clues.append(jnp.log1p(jnp.maximum(frames[:1] - channel.floor, 0) / channel.change))
    return clues


def typical_rain(amounts: Array, squares: Array) -> Array:
    """The mean of the amounts around each pixel, weighted by themselves, so that dry pixels do not count."""
    return spread(squares, 12) / (spread(amounts, 12) + TINY)


def _free_of_units(frames: Array, channel: Channel) -> list[Array]:
    """The same for drizzle as for a storm ten times as strong."""
    above = jnp.maximum(frames - (channel.floor or 0), 0)
    tamed = jnp.log1p(above / (0.1 * typical_rain(above[0], above[0] ** 2) + TINY))
    return [tamed[:1] / 2, tamed[1:] - tamed[0]]


def _with_surroundings(frames: Array, ages: tuple[int, ...]) -> Array:
    """[C, T, h, w] frames, newest first, followed by ever wider means of some of them."""
    levels = pyramid(frames[:, np.array(ages)], WIDER_LEVELS)
    return jnp.concatenate(
        [frames, *(enlarged(x, frames.shape[2:], n) for n, x in enumerate(levels) if n)], 1
    )


def still_scene(
    planes: Array, traits: Traits, targets: tuple[int, ...], horizon: int, halvings: int
) -> Scene:
    """`planes` are [C, T, H, W], with nothing missing."""
    frames = _with_surroundings(halved(planes[:, ::-1], halvings), (0,))
    clues = [clue for c, own in enumerate(frames) for clue in _relative_to_newest(own, traits.channel(c))]
    start, stacked = planes[np.array(targets), -1], jnp.concatenate(clues)
    return Scene(*(jnp.broadcast_to(x, (horizon, *x.shape)) for x in (start, stacked)))


def _changes(pair: Array, seen: Array, halvings: int) -> Float[Array, "levels targets h w"]:
    """For each level's detail, the share that differs between two aligned frames, [2, targets, H, W]."""
    levels, masks = pyramid(pair, halvings + WIDER_LEVELS), pyramid(seen, halvings + WIDER_LEVELS)
    shares = []
    for index, (level, mask) in enumerate(zip(levels[:-1], masks, strict=False)):
        # Neighbours' differences stand for a level's detail.
        down, across = (
            jnp.diff(level, axis=axis, append=jnp.take(level, jnp.array([-1]), axis)) for axis in (2, 3)
        )
        changed = (down[0] - down[1]) ** 2 + (across[0] - across[1]) ** 2
        sums = jnp.stack([changed, (down**2 + across**2).sum(0)]) * mask**4
        pooled_at = max(index, halvings + 1)
        changed, total = spread(halved(sums, pooled_at - index), 4 / 2 ** (pooled_at - halvings - 1))
        shares.append(enlarged(changed / (total + TINY), levels[halvings].shape[2:], pooled_at - halvings))
    return jnp.stack(shares)


def moving_scene(
    planes: Array,
    seen: Array,
    traits: Traits,
    targets: tuple[int, ...],
    horizon: int,
    halvings: int,
    implementation: Implementation,
) -> Scene:
    """`planes` are [C, T, H, W], with what was not `seen` filled in."""
    chosen, (_, count, *size) = np.array(targets), planes.shape
    finest = advection.finest_level(traits.size)
    flow = advection.flow_of(jnp.where(seen, planes, jnp.nan)[chosen], finest, implementation)
    paths = advection.paths_of(flow, max(horizon, count - 1), implementation)

    def paths_at(level: int, shape: tuple[int, ...], steps: int) -> Array:
        finer = finest + advection.CELL_HALVINGS - level
        return enlarged(paths[:steps] * 2**finer, shape, finer)

    # Older frames are carried to the present, where their differences are growth and decay.
    full = paths_at(0, tuple(size), horizon)
    before = advection.carried(planes[chosen, -2], full[:1], implementation)[0]
    comparable = seen[chosen, -1] * advection.stays_inside(full[0])
    changes = _changes(jnp.stack([planes[chosen, -1], before]), comparable, halvings)
    small = halved(planes[:, ::-1], halvings)
    coarse = paths_at(halvings, small.shape[2:], len(paths))
    older = [
        advection.carried(small[:, age], coarse[age - 1 : age], implementation)[0] for age in range(1, count)
    ]
    frames = _with_surroundings(jnp.stack([small[:, 0], *older], 1), tuple({0, 1, count - 1}))
    clues = [
        clue
        for c, own in enumerate(frames)
        for clue in (_free_of_units if traits.channel(c).is_patchy else _relative_to_newest)(
            own, traits.channel(c)
        )
    ]
    was_seen = halved(seen[chosen, -1].mean(0, jnp.float32), halvings)
    had_past = advection.stays_inside(coarse[count - 2])
    now = jnp.concatenate([was_seen[None], changes.reshape(-1, *was_seen.shape), had_past[None], *clues])
    then = advection.carried(now, coarse[:horizon], implementation)
    unseen = 1 - then[:, 0] * advection.stays_inside(coarse[:horizon])
    rates = then[:, 1 : 1 + len(changes) * len(chosen)].reshape(horizon, *changes.shape)
    doubt = jnp.arange(1, horizon + 1).reshape(-1, 1, 1, 1, 1) * rates + 2 * unseen[:, None, None]
    rest = then[:, 1 + len(changes) * len(chosen) :]
    clues = [unseen[:, None], jnp.log(doubt + 0.05).reshape(horizon, -1, *was_seen.shape) / 2, rest]
    alternatives, contrasts = _at_other_speeds(small[chosen], coarse[:horizon], implementation)
    start = advection.carried(planes[chosen, -1], full, implementation)
    return Scene(start, jnp.concatenate([*clues, contrasts], 1), doubt, alternatives)


def _at_other_speeds(frames: Array, paths: Array, implementation: Implementation) -> tuple[Array, Array]:
    """The alternatives, and the same as clues. `frames` are [targets, T, h, w], newest first."""
    newest, speeds = smoothed(frames[:, 0]), jnp.array([1, *OTHER_SPEEDS]).reshape(-1, 1, 1, 1)
    moved = advection.carried(newest, lax.collapse(speeds * paths[:, None], 0, 2), implementation)
    moved = moved.reshape(len(paths), len(speeds), *newest.shape)
    # What has stood in one place through all past frames may go on doing so.
    lasting = jnp.broadcast_to(smoothed(frames.mean(1)), moved[:, :1].shape)
    alternatives = jnp.concatenate([moved[:, 1:], lasting], 1) - moved[:, :1]
    size = jnp.sqrt(spread(jnp.mean(alternatives**2, 1, keepdims=True), 4))
    return alternatives, lax.collapse(alternatives / (3 * size + TINY), 1, 3)
