"""How the network's controls change the forecast that PFGCast starts from.

For patchy data every change is in proportion to what is there, so nothing comes from a dry sky.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from pfg_jax.models.ahead import Ahead, Channel, Traits
from pfg_jax.models.pfgcast.peaks import with_peaks
from pfg_jax.models.pfgcast.scene import Scene
from pfg_jax.ops.pyramid import enlarged, halved, pyramid, smoothed

Fields = Float[Array, "B L targets H W"]
FIRST_BLUR = 0.5  # How much of the doubt in a level blurs it, before any training.


def details_of(
    planes: Array, ahead: Ahead, traits: Traits, targets: tuple[int, ...], horizon: int, moves: bool
) -> list[Array]:
    """Fields at the full size that a forecast may add any share of, each [B, 1 or L, targets, H, W]."""
    frames, count = jnp.moveaxis(planes[:, np.array(targets)], 2, 1), planes.shape[2]
    newest, details = frames[:, -1:], list[Array]()
    if not moves:
        details += [newest - frames[:, age : age + 1] for age in range(count - 1)] + [
            smoothed(newest) - newest
        ]
    if ahead.usual is not None:
        usual = jnp.moveaxis(ahead.usual[..., np.array(targets)], -1, 2)
        now = usual[:, count - 1 : count]
        details += [usual[:, count:] - now, now - newest, now - usual[:, max(count - 2, 0)][:, None]]
    return details


def control_count(scene: Scene, details: list[Array]) -> int:
    """For each target: a gain, an addition, a share of each detail, and one of each level and alternative."""
    return (
        2
        + len(details)
        + sum(each.shape[2] for each in (scene.doubt, scene.alternatives) if each is not None)
    )


def _blurred(levels: list[Array], blurs: Array, halvings: int) -> Fields:
    """From the coarsest level up, each keeps 1 / (1 + blur) of its own detail. The result is a mean."""
    kept, result = 1 / (1 + blurs), levels[-1]
    for index in reversed(range(len(levels) - 1)):
        level, share = levels[index], kept[:, :, index]
        share = (
            enlarged(share, level.shape[-2:], halvings - index)
            if index < halvings
            else halved(share, index - halvings)
        )
        coarser = enlarged(result, level.shape[-2:])
        result = coarser + share * (level - coarser)
    return result


def corrected(
    scene: Scene,
    details: list[Array],
    controls: Float[Array, "B L controls targets h w"],
    channels: Sequence[Channel],
    halvings: int,
    is_driven: bool,
    peaks: float,
) -> Fields:
    """`is_driven` if something known ahead, such as the sun, may raise a still field from its floor."""

    def each(values: list[float] | list[bool]) -> np.ndarray:
        return np.reshape(values, (-1, 1, 1))

    def full_size(x: Array) -> Array:
        return enlarged(x, scene.start.shape[-2:], halvings)

    is_patchy, change = (
        each([c.is_patchy for c in channels]),
        each([c.change for c in channels]).astype(np.float32),
    )
    floor = each([-np.inf if c.floor is None else c.floor for c in channels]).astype(np.float32)
    # A scene that is below the floor shows that there is none, as frost does to a summer's Celsius.
    is_broken = (scene.start < floor - 1e-4).mean((1, 3, 4), keepdims=True) > 0.01
    origin = np.where(is_patchy, floor, 0).astype(np.float32)
    start = jnp.where(is_broken, scene.start, jnp.maximum(scene.start, floor)) - origin
    gain, added = controls[:, :, 0], controls[:, :, 1]
    if scene.doubt is None or scene.alternatives is None:
        amount = jnp.tanh(jnp.abs(start).mean((3, 4), keepdims=True) / (0.02 * change))
        presence = jnp.where(is_patchy & (not is_driven), amount, 1)
        shares = [presence * full_size(controls[:, :, 2 + i]) for i in range(len(details))]
        future = start * (1 + full_size(gain)) + presence * change * full_size(added)
    else:
        levels = pyramid(start, scene.doubt.shape[2])
        blurring, mixing = jnp.split(controls[:, :, 2 + len(details) :], [scene.doubt.shape[2]], 2)
        blurs = FIRST_BLUR * scene.doubt * jnp.exp(4 * jnp.tanh(blurring / 2))
        # What kept its shape in the past frames is trusted to keep it.
        freedom = jnp.tanh(jnp.sqrt(scene.doubt[:, :, halvings:].mean(2) + 1e-6))
        around = enlarged(levels[-1], gain.shape[-2:], len(levels) - 1 - halvings)
        gain = jnp.where(is_patchy, 2 * freedom * jnp.tanh(gain), 0)
        added = jnp.where(is_patchy, freedom * around * 4 * jnp.tanh(added / 4), change * added)
        added += freedom * (jnp.tanh(mixing) * scene.alternatives).sum(2)
        shares = [full_size(controls[:, :, 2 + i]) * ~is_patchy for i in range(len(details))]
        future = _blurred(levels, blurs, halvings) * full_size(jnp.exp(gain)) + full_size(added)
        if peaks and is_patchy.any():
            future = jnp.where(is_patchy & ~is_broken, with_peaks(future, start, peaks, halvings), future)
    future = sum((share * detail for share, detail in zip(shares, details, strict=True)), future) + origin
    return _at_least(future, jnp.broadcast_to(jnp.where(is_broken, -jnp.inf, floor), future.shape))


@jax.custom_vjp
def _at_least(x: Array, floor: Array) -> Array:
    """A gradient that would lift a value back over the floor passes it."""
    return jnp.maximum(x, floor)


_at_least.defvjp(
    lambda x, floor: (jnp.maximum(x, floor), x > floor),
    lambda is_above, cotangent: (jnp.where(is_above | (cotangent < 0), cotangent, 0), None),
)
