"""What a model has to beat: forecasters that need no training."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from pfg_jax.data.info import DataInfo
from pfg_jax.forecasting.pipeline import Pipeline, Targets
from pfg_jax.models.layers import Video
from pfg_jax.ops.advection import advect


class Baseline(NamedTuple):
    label: str
    forecast: Callable[[Pipeline, Video, int], Targets]  # From the past and the horizon, in units.
    needs_training_data: bool = False


def inflow(info: DataInfo, channels: Sequence[int]) -> np.ndarray | None:
    """Beyond the edge of a patchy field there is most likely nothing; any other goes on as it ends."""
    if all(info.is_patchy(channel) for channel in channels):
        return np.array([info.floors[channel] for channel in channels], np.float32)
    return None


def _held(pipeline: Pipeline, frame: Array, past: Video, horizon: int) -> Targets:
    return pipeline.targets(jnp.broadcast_to(frame, (len(past), horizon, *past.shape[2:])))


def _repeat_last(pipeline: Pipeline, past: Video, horizon: int) -> Targets:
    return _held(pipeline, pipeline.filled(past)[:, -1:], past, horizon)


def _advection(pipeline: Pipeline, past: Video, horizon: int) -> Targets:
    return advect(pipeline.targets(past), horizon, inflow(pipeline.info, pipeline.target_numbers))


def _training_mean(pipeline: Pipeline, past: Video, horizon: int) -> Targets:
    frame = pipeline.info.mean_frame
    fits = frame is not None and frame.shape == past.shape[2:]
    return _held(pipeline, jnp.asarray(frame if fits else pipeline.info.mean, jnp.float32), past, horizon)


BASELINES = {
    "repeat_last": Baseline("repeat last frame", _repeat_last),
    "advection": Baseline("advection", _advection),
    "training_mean": Baseline("training mean", _training_mean, needs_training_data=True),
}
