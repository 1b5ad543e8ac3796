"""The pipeline: from frames in the data's own units, through a model, and back. It knows no path."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from pfg_jax.data.calibration import LARGEST_VALUE
from pfg_jax.data.info import DataInfo
from pfg_jax.errors import InputError
from pfg_jax.forecasting.contract import (
    compute_type,
    forecast_pass,
    initial_variables,
    needs_tiles,
    takes_ahead,
)
from pfg_jax.forecasting.rollout import rollout
from pfg_jax.limits import check_horizon
from pfg_jax.models.ahead import Ahead, Channel, Traits
from pfg_jax.models.layers import Video, select_channels
from pfg_jax.models.weights import Variables
from pfg_jax.ops.packing import Packed, pack

Targets = Float[Array, "B frames H W targets"]


def traits_of(info: DataInfo, known_channels: int = 0) -> Traits:
    """On the model's scale."""
    channels = tuple(
        Channel(
            # In float32, as `encode` has it, so that what lies on the floor does so exactly.
            None if floor is None else float((np.float32(floor) - np.float32(offset)) / np.float32(scale)),
            info.is_patchy(index),
            max(change / scale, 1e-3),
        )
        for index, (floor, offset, scale, change) in enumerate(
            zip(info.floors, info.offset, info.scale, info.change, strict=False)
        )
    )
    context = info.context
    ahead = (
        2 * len(context.waves),
        info.frame_shape[2] * context.has_usual,
        context.static_fields,
        known_channels,
    )
    return Traits(
        channels,
        info.moves is not False,
        info.frame_shape[:2],
        context.has_usual and not info.cropped,
        *ahead,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Pipeline:
    """Its methods on frames are pure functions of their arrays."""

    model: nn.Module
    info: DataInfo  # The scaling, and the frame that the model trained on.
    in_frames: int
    out_frames: int
    target_channels: tuple[int, ...] | None = None
    known_channels: tuple[int, ...] = ()
    knows_its_size: bool = True  # Imported weights were trained at a size that nobody recorded.

    @property
    def example(self) -> jax.ShapeDtypeStruct:
        """The shape of one clip of past frames, as the model met it in training."""
        return jax.ShapeDtypeStruct((1, self.in_frames, *self.info.frame_shape), jnp.float32)

    @property
    def tile(self) -> tuple[int, int] | None:
        """Frames larger than this are forecast in tiles."""
        return self.info.frame_shape[:2] if self.knows_its_size and needs_tiles(self.model) else None

    @functools.cached_property
    def abstract_variables(self) -> Variables:
        """The shapes and types of the model's variables."""
        return jax.eval_shape(
            lambda: initial_variables(self.model, jax.random.key(0), self.example.shape[1:])
        )

    def check(self) -> None:
        """Raises if the model cannot forecast the run's frames and channels. Compiles nothing."""
        future = jax.eval_shape(
            lambda variables, past: rollout(self.model, variables, past, self.out_frames),
            self.abstract_variables,
            self.example,
        )
        wanted = len(self.target_numbers)
        if self.target_channels is not None and not hasattr(self.model, "target_channels"):
            raise InputError("data.target_channels needs a model that has a field target_channels")
        if (self.known_channels or self.info.context.static_fields) and not takes_ahead(self.model):
            raise InputError(
                "data.known_channels and static_path need a model that takes `ahead`, as pfgcast does"
            )
        if future.shape[4] != wanted:
            raise InputError(f"the model gives {future.shape[4]} channel(s), but {wanted} are to be forecast")

    @property
    def target_numbers(self) -> list[int]:
        return list(self.target_channels or range(self.info.frame_shape[2]))

    @property
    def target_names(self) -> list[str]:
        names = self.info.channel_names
        return [names[channel] for channel in self.target_numbers]

    def checked_horizon(self, horizon: int | None) -> int:
        check_horizon(horizon := self.out_frames if horizon is None else horizon)
        return horizon

    @functools.cached_property
    def frames_per_pass(self) -> int:
        return jax.eval_shape(
            functools.partial(forecast_pass, self.model), self.abstract_variables, self.example
        ).shape[1]

    def packed(self, variables: Variables) -> Packed:
        return pack(variables, compute_type(self.model))

    def targets(self, frames: Array) -> Array:
        return select_channels(frames, self.target_channels)

    def filled(self, past: Video) -> Video:
        """Missing values become the channel's training mean: through the norms, one NaN would spoil all."""
        return jnp.where(jnp.abs(past) <= LARGEST_VALUE, past, jnp.array(self.info.mean))

    def past_and_target(self, windows: Array) -> tuple[Video, Targets]:
        """Stored windows in units, with NaN where a value is missing."""
        frames = self.info.in_units(windows)
        return frames[:, : self.in_frames], self.targets(frames[:, self.in_frames :])

    def encode(self, past: Video) -> Video:
        """What the model sees. Missing values are filled, unless it says that it takes them."""
        if getattr(self.model, "takes_missing", False):
            return self._scaled(jnp.where(jnp.abs(past) <= LARGEST_VALUE, past, jnp.nan))
        return self._scaled(self.filled(past))

    def _scaled(self, frames: Array) -> Array:
        return (frames - jnp.array(self.info.offset)) / jnp.array(self.info.scale)

    def ahead(
        self, frames: Array, horizon: int, clock: Array | None = None, maps: Array | None = None
    ) -> Ahead | None:
        """`frames` are the past in units, followed by the future if some channels are known."""
        context, (rows, _, *size, channels) = self.info.context, frames.shape
        if not takes_ahead(self.model):
            return None
        # The last pass may reach beyond the horizon.
        leads = jnp.arange(1 - self.in_frames, horizon + -horizon % self.out_frames + 1)
        clock = jnp.full((rows, len(context.waves), 2), jnp.nan) if clock is None else clock
        angles = 2 * jnp.pi * (clock[:, None, :, 0] + leads[:, None] * clock[:, None, :, 1])
        waves = jnp.nan_to_num(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1))
        if maps is None and (own := context.maps_for(tuple(size))) is not None:
            maps = jnp.broadcast_to(own, (rows, *own.shape))
        usual = static = known = None
        if maps is not None and context.has_usual:
            weights = maps[..., context.static_fields :].reshape(rows, *size, channels, -1)
            swings = jnp.einsum("bhwck,btk->bthwc", weights[..., 1:], waves, precision="highest")
            usual = self._scaled(weights[:, None, ..., 0] + swings)
        if maps is not None and context.static_fields:
            static = maps[..., : context.static_fields]
        if self.known_channels:
            known = self._scaled(self.filled(frames))[..., list(self.known_channels)]
        return Ahead(waves if context.waves else None, usual, static, known)

    def encode_target(self, target: Targets) -> Targets:
        """What the model should give. Missing values stay NaN."""
        offset, scale = self._target_scaling()
        return (target - offset) / scale

    def decode(self, future: Targets) -> Targets:
        offset, scale = self._target_scaling()
        values = future * scale + offset
        if not getattr(self.model, "keeps_to_floor", False):
            return values
        # What the model left on a floor must not be rounded to either side of it.
        floors = self.targets(
            jnp.array(
                [jnp.nan if each is None else each for each in self.info.floors]
                or jnp.nan * jnp.array(self.info.mean)
            )
        )
        return jnp.where(jnp.abs(values - floors) < 1e-6 * (scale + jnp.abs(offset)), floors, values)

    def forecast(
        self, variables: Variables, past: Video, horizon: int, ahead: Ahead | None = None
    ) -> Targets:
        """From past frames to the target channels' future, both in units."""
        ahead = self.ahead(past, horizon) if ahead is None else ahead
        return self.decode(
            rollout(self.model, variables, self.encode(past), horizon, tile=self.tile, ahead=ahead)
        )

    def where_seen(self, future: Targets, past: Video) -> Targets:
        """Missing at the pixels that no past frame has, such as land or what lies beyond a radar."""
        return jnp.where(
            self.targets((jnp.abs(past) <= LARGEST_VALUE).any(1, keepdims=True)), future, jnp.nan
        )

    def _target_scaling(self) -> tuple[Array, Array]:
        return self.targets(jnp.array(self.info.offset)), self.targets(jnp.array(self.info.scale))
