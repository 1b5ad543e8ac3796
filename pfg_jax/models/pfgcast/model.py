"""PFGCast: advection or persistence, corrected by a small network with PFGNet's gating."""

import math
from functools import partial
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from pfg_jax.errors import InputError
from pfg_jax.models.ahead import Ahead, Traits
from pfg_jax.models.autoencoder import check_settings
from pfg_jax.models.drop_path import clip_keys, kept_paths, keys_for
from pfg_jax.models.layers import Video
from pfg_jax.models.pfgcast.correction import control_count, corrected, details_of
from pfg_jax.models.pfgcast.network import LocalBlock, dense
from pfg_jax.models.pfgcast.scene import WIDER_LEVELS, moving_scene, still_scene
from pfg_jax.models.pfgnet.gating import Gating
from pfg_jax.models.weights import Weight, constant, declare
from pfg_jax.ops.backend import compute_dtype
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import pointwise
from pfg_jax.ops.pyramid import halved, inpainted

MOST_NETWORK_PIXELS = 48 * 48
CONTROL_GAIN = 0.05  # The controls multiply large values, so they must move in small steps.
RAIN_DROP_PATH = 0.4  # A storm's few cells are soon learnt by heart.
PLACE_GAIN = 4.0  # Each place has few examples, and would learn too slowly at the rate of the rest.


class PFGCast(nn.Module):
    """Maps T frames of any size, in which NaN is missing, to the next `out_frames`."""

    pools_over_frame: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = True
    keeps_to_floor: ClassVar[bool] = True

    width: int = 32
    stages: int = 6  # Every second one halves the frame for the network, until it is small.
    depth: int = 2
    drop_path: float | None = None  # None is RAIN_DROP_PATH for patchy data that moves, and else 0.
    layer_scale: float = 0.3
    gating: Gating = Gating(scales=(5, 11))
    peaks: float = 0.75  # From 0 to 1: how far forecasts of moving rain get back what blurring took.
    residual: bool = False  # Start from the newest frame, even if the data moves.
    remat: bool = False
    dtype: DTypeLike | None = None
    implementation: Implementation = "auto"
    # From the data:
    out_frames: int = 4
    target_channels: tuple[int, ...] | None = None
    known_channels: tuple[int, ...] = ()
    traits: Traits = Traits()

    def __post_init__(self) -> None:
        check_settings(self)
        if self.depth < 0:
            raise InputError(f"depth must not be negative, not {self.depth}")
        if not 0 <= self.peaks <= 1:
            raise InputError(f"peaks must be from 0 to 1, not {self.peaks}")
        super().__post_init__()

    @property
    def halvings(self) -> int:
        needed = math.ceil(math.log(math.prod(self.traits.size) / MOST_NETWORK_PIXELS, 4))
        return min(max(needed, 0), self.stages // 2, 3)

    @nn.compact
    def __call__(
        self, past: Video, keys: Array | None = None, *, ahead: Ahead | None = None, train: bool = False
    ) -> Float[Array, "B horizon H W targets"]:
        """Random draws come from `keys`, one for each clip, or else in training from the dropout stream."""
        keys, ahead = (
            clip_keys(self, keys, len(past), train),
            self.traits.completed(ahead, past, self.out_frames),
        )
        count, channels = past.shape[1], past.shape[4]
        targets = self.target_channels or tuple(range(channels))
        own = [self.traits.channel(channel) for channel in range(channels)]
        moves = self.traits.moves and not self.residual and count > 1
        given = jnp.moveaxis(past.astype(jnp.float32), -1, 1)
        far = np.array([each.floor if each.is_patchy else 0 for each in own], np.float32).reshape(-1, 1, 1, 1)
        planes = inpainted(given, far, self.halvings + WIDER_LEVELS - 1)
        settings = self.traits, targets, self.out_frames, self.halvings
        if moves:
            scene = jax.vmap(lambda clip, seen: moving_scene(clip, seen, *settings, self.implementation))(
                planes, ~jnp.isnan(given)
            )
        else:
            scene = jax.vmap(lambda clip: still_scene(clip, *settings))(planes)
        details = details_of(planes, ahead, self.traits, targets, self.out_frames, moves)
        clues = jnp.concatenate([scene.clues, *self.known_ahead(ahead, planes, scene.clues.shape)], 2)
        is_like_rain = moves and all(each.is_patchy for each in own)
        # Rain has no favoured direction, but a wind's components would have to turn with the frame.
        may_turn = keys is not None and is_like_rain
        turns = jax.vmap(lambda key: jax.random.bernoulli(key, shape=(3,)))(keys) if may_turn else None
        outputs = control_count(scene, details)
        drop_path = RAIN_DROP_PATH * is_like_rain if self.drop_path is None else self.drop_path
        controls = self.network(_turned(clues, turns), outputs * len(targets), keys, drop_path)
        controls = _turned(controls, turns, back=True).reshape(
            *clues.shape[:2], outputs, len(targets), *clues.shape[3:]
        )
        is_driven = ahead.clock is not None or ahead.known is not None
        peaks = 0 if train else self.peaks  # The network would learn to undo it.
        future = corrected(
            scene, details, controls, [own[c] for c in targets], self.halvings, is_driven, peaks
        )
        return jnp.moveaxis(future, 2, -1)

    @nn.nowrap
    def known_ahead(self, ahead: Ahead, planes: Array, shape: tuple[int, ...]) -> list[Array]:
        """As clues of this shape, [B, L, clues, h, w]."""
        count, clues = planes.shape[2], list[Array]()
        change = np.array([self.traits.channel(c).change for c in range(planes.shape[1])]).reshape(-1, 1, 1)

        def small(x: Array) -> Array:
            return halved(jnp.moveaxis(x, -1, -3), self.halvings)

        if ahead.clock is not None:
            clues.append(ahead.clock[:, count:, :, None, None])
        if ahead.static is not None:
            clues.append(small(ahead.static)[:, None])
        if ahead.known is not None:
            known = small(ahead.known[:, count - 1 :])
            clues += [known[:, 1:], known[:, 1:] - known[:, :1], jnp.diff(known, axis=1)]
        if ahead.usual is not None:
            usual, newest = small(ahead.usual), halved(planes[:, :, -1], self.halvings)[:, None]
            now, before = usual[:, count - 1 : count], usual[:, max(count - 2, 0)][:, None]
            clues += [now, newest - now, (usual[:, count:] - now) / change, (now - before) / change]
        return [jnp.broadcast_to(x, (*shape[:2], x.shape[2], *shape[3:])) for x in clues]

    @nn.nowrap
    def network(self, clues: Array, outputs: int, keys: Array | None, drop_path: float) -> Array:
        """From [B, L, clues, h, w] to as many planes of controls, all zero at first."""
        batch, leads, inputs, height, width = clues.shape
        table = {
            "input": dense(self.width, inputs)
            | {"by_lead": Weight(nn.initializers.normal(0.3), (self.width, 2))},
            "output": dense(outputs, self.width, size=0) | {"by_lead": constant(0, outputs, leads)},
        }
        first, last = declare(self, table).values()

        def for_each_lead(values: Array) -> Array:
            return jnp.tile(values, batch)[:, None, :, None]

        x = jnp.arcsinh(lax.collapse(clues, 0, 2).transpose(1, 2, 0, 3))  # Their tails are heavy.
        share = jnp.arange(leads) / leads
        x = pointwise(x, first["kernel"], first["bias"])
        x += for_each_lead(first["by_lead"] @ jnp.stack([2 * share - 1, 2 * jnp.sqrt(share) - 1]))
        if self.traits.has_places:
            size = [-(-side // 2**self.halvings) for side in self.traits.size]
            places = self.param("places", nn.initializers.zeros, (self.width, size[0], 1, size[1]))
            x += PLACE_GAIN * (places if size == [height, width] else places.mean((1, 3), keepdims=True))
        block = nn.remat(LocalBlock) if self.remat else LocalBlock
        for index in range(self.depth):
            kept = kept_paths(keys_for(keys, index), drop_path)
            kept = jnp.repeat(jnp.broadcast_to(kept, (2, batch)), leads, 1)[..., None]
            options = self.gating, self.layer_scale, compute_dtype(self.dtype), self.implementation
            x = block(*options, name=f"block_{index}")(x, kept)
        x = pointwise(x, last["kernel"], last["bias"]) + for_each_lead(last["by_lead"])
        return CONTROL_GAIN * x.transpose(2, 0, 1, 3).reshape(batch, leads, outputs, height, width)


def _turned(x: Array, turns: Array | None, back: bool = False) -> Array:
    """Each clip of [B, L, C, h, w] mirrored and transposed as its three bits say."""
    if turns is None:
        return x
    moves = [partial(jnp.flip, axis=3), partial(jnp.flip, axis=4)]
    moves += [partial(jnp.swapaxes, axis1=3, axis2=4)] * (x.shape[3] == x.shape[4])
    for bit, move in list(enumerate(moves))[:: -1 if back else 1]:
        x = jnp.where(turns[:, bit].reshape(-1, 1, 1, 1, 1), move(x), x)
    return x
