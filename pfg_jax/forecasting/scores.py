"""The scores of an evaluation. Each is a ratio of two totals, to which every frame adds a part."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pfg_jax import losses, metrics
from pfg_jax.errors import InputError
from pfg_jax.forecasting.pipeline import Pipeline
from pfg_jax.registry import Registry

Parts = tuple[Array, Array]  # Each frame's part of the numerator and of the denominator, [B, T].
# The other keys of metrics.json.
RESERVED = (
    "step",
    "windows",
    "horizon",
    "notes",
    "paper",
    "comparable",
    "baselines",
    "sequences",
    "per_lead",
    "channels",
    "thresholds",
    "spectrum",
)


class Limits(NamedTuple):
    """The last axis of each counts the target channels."""

    low: Array
    high: Array
    thresholds: Array


def limits_of(pipeline: Pipeline, thresholds: Sequence[Sequence[float]] = ()) -> Limits:
    low, high = pipeline.targets(jnp.array(pipeline.info.ranges, jnp.float32).T)
    return Limits(low, high, jnp.array(thresholds, jnp.float32).reshape(len(thresholds), len(low)))


@dataclasses.dataclass(frozen=True)
class Score:
    parts: Callable[[Array, Array, Limits], Parts]  # Of the prediction, the target and the limits.
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray  # Applied last, to the final ratio.
    plotted: bool = False  # By lead time, in the report.


def _mean_over_frames(
    metric: Callable[..., Array], *, ranged: bool = False, present: Callable[[Array], Array] = metrics.present
) -> Callable[[Array, Array, Limits], Parts]:
    def parts(prediction: Array, target: Array, limits: Limits) -> Parts:
        # Whether a frame counts depends on the target alone, so that a forecast of NaN scores NaN.
        counts = present(target) > 0
        return jnp.where(counts, metric(prediction, target, *[(limits.low, limits.high)] * ranged), 0), counts

    return parts


_over_windows = partial(_mean_over_frames, present=metrics.whole_windows)
STANDARD = {
    "mse": Score(_mean_over_frames(metrics.mse), plotted=True),
    "rmse": Score(_mean_over_frames(metrics.mse), finish=np.sqrt),
    "mae": Score(_mean_over_frames(metrics.mae)),
    "mse_frame": Score(_mean_over_frames(metrics.mse_frame)),
    "mae_frame": Score(_mean_over_frames(metrics.mae_frame)),
    "psnr": Score(_mean_over_frames(metrics.psnr, ranged=True), plotted=True),
    "ssim": Score(_over_windows(metrics.ssim, ranged=True), plotted=True),
}
PUBLISHED = {
    "psnr_published": Score(_mean_over_frames(metrics.psnr_published)),
    "ssim_published": Score(_over_windows(metrics.ssim_published)),
}
SCORES = Registry[Score]("score", STANDARD | PUBLISHED)


def register_score(name: str) -> Callable[[losses.Loss], losses.Loss]:
    """A decorator that adds a function of (prediction, target) to every evaluation.

    Both are [batch, time, height, width, channels] in the data's units, and hold zero where the target is
    missing. It gives a value for each element, of which those present are averaged, or one for each frame.

    Args:
        name: Its key in `metrics.json`.
    """

    def register(function: losses.Loss) -> losses.Loss:
        def per_frame(prediction: Array, target: Array) -> Array:
            values = jnp.asarray(function(*losses.without_missing(prediction, target)), jnp.float32)
            if values.shape == target.shape:
                return jnp.mean(values, metrics.FRAME_AXES, where=~jnp.isnan(target))
            if values.shape != target.shape[:2]:
                wanted = f"for each element, {target.shape}, or for each frame, {target.shape[:2]}"
                raise InputError(f"the score {name!r} must give a value {wanted}, not {values.shape}")
            return values

        if name in RESERVED:
            raise InputError(f"metrics.json uses {name!r} for something else; choose another name")
        SCORES.add(name, Score(_mean_over_frames(per_frame), plotted=True))
        return function

    return register


def by_channel(score: Score) -> Score:
    """The same score of each channel alone. Its parts are [B, T, channels]."""

    def parts(prediction: Array, target: Array, limits: Limits) -> Parts:
        def of_one(prediction: Array, target: Array, limits: Limits) -> Parts:
            return score.parts(prediction[..., None], target[..., None], limits)

        return jax.vmap(of_one, -1, -1)(prediction, target, limits)

    return dataclasses.replace(score, parts=parts)


def loss_score(pipeline: Pipeline, loss: str) -> Score:
    """The training loss, which is on the model's scale."""

    def parts(prediction: Array, target: Array, _: Limits) -> Parts:
        values = losses.where_present(
            loss, pipeline.encode_target(prediction), pipeline.encode_target(target)
        )
        return values.sum(metrics.FRAME_AXES), metrics.present(target)

    return Score(parts)


def on_8_bits(scores: dict[str, Score]) -> dict[str, Score]:
    """The same scores of a forecast that is first clipped to the range and rounded to 256 levels."""

    def parts(score: Score, prediction: Array, target: Array, limits: Limits) -> Any:
        low, high, _ = limits
        level = (high - low) / 255
        rounded = low + level * jnp.round((jnp.clip(prediction, low, high) - low) / level)
        return score.parts(rounded, target, limits)

    return {name: dataclasses.replace(score, parts=partial(parts, score)) for name, score in scores.items()}
