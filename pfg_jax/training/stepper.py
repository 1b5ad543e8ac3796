"""The compiled call that the loop makes: several sharded steps on stored clips."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from pfg_jax.config.options import TrainOptions
from pfg_jax.data.batch import PADDING, Batch
from pfg_jax.forecasting.pipeline import Pipeline
from pfg_jax.ops import chunks
from pfg_jax.ops.backend import select_tree
from pfg_jax.sharding import AXIS, Devices
from pfg_jax.training.steps import TrainState, train_step


class Stepper:
    def __init__(
        self, pipeline: Pipeline, options: TrainOptions, devices: Devices, schedule: optax.Schedule
    ) -> None:
        self._pipeline, self._options, self._devices, self._schedule = pipeline, options, devices, schedule
        frames = options.batch * (pipeline.in_frames + pipeline.out_frames)
        fitting = chunks.steps_per_call(frames * math.prod(pipeline.info.frame_shape))
        self.steps_per_call = options.steps_per_call or fitting
        sharded = devices.map(self._steps, axis=1)
        self.compiled = jax.jit(
            lambda state, count, batches: sharded((state, count), batches), donate_argnums=0
        )

    def __call__(self, state: TrainState, batches: list[Batch]) -> tuple[TrainState, dict[str, Array]]:
        """Takes one step per batch of this host's rows, and uses up `state`. Logged values are per step."""
        filled = batches + batches[-1:] * (self.steps_per_call - len(batches))
        stacked = jax.tree.map(lambda *fields: np.stack(fields), *filled)
        return self.compiled(state, np.int32(len(batches)), self._devices.split(stacked, axis=1))

    def _steps(self, shared: tuple[TrainState, Array], batches: Batch) -> tuple[TrainState, dict[str, Array]]:
        (state, count), pipeline, options = shared, self._pipeline, self._options

        def step(state: TrainState, numbered: tuple[Array, Batch]) -> tuple[TrainState, Any]:
            number, batch = numbered
            is_padding = (batch.indices == PADDING).reshape(-1, 1, 1, 1, 1)
            past, target = pipeline.past_and_target(batch.frames)
            past = jnp.where(is_padding, 0, pipeline.encode(past))
            future = jnp.where(is_padding, jnp.nan, pipeline.encode_target(target))
            ahead = pipeline.ahead(
                pipeline.info.in_units(batch.frames), future.shape[1], batch.clock, batch.maps
            )
            new, logged = train_step(
                state,
                past,
                future,
                loss=options.loss,
                micro_batch=options.micro_batch,
                axis_name=AXIS,
                ahead=ahead,
            )
            logged["learning_rate"] = jnp.float32(self._schedule(state.step))
            # A short call discards its spare steps, so that one compiled program serves every length. The
            # choice fuses into the optimiser's update, which reads the old state anyway.
            return select_tree(number < count, new, state), logged

        return lax.scan(step, state, (jnp.arange(len(batches.indices)), batches))
