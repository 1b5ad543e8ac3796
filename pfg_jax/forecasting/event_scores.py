"""Scores of events: values that reach a threshold."""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from pfg_jax import metrics, verification
from pfg_jax.data.info import QUANTILES, DataInfo
from pfg_jax.forecasting.scores import Limits, Parts, Score
from pfg_jax.verification import Contingency

RATIOS: dict[str, Callable[[Contingency], Parts]] = {
    "csi": lambda n: (n.hits, n.hits + n.misses + n.false_alarms),
    "pod": lambda n: (n.hits, n.hits + n.misses),
    "far": lambda n: (n.false_alarms, n.hits + n.false_alarms),
    "bias": lambda n: (n.hits + n.false_alarms, n.hits + n.misses),
}


def thresholds_of(stated: Sequence[float], info: DataInfo, channels: Sequence[int]) -> dict[str, list[float]]:
    """Each threshold's name, and its value for each channel."""
    if stated or not info.quantiles:
        return {f"{value:g}": [value] * len(channels) for value in stated}
    rows = np.array([info.quantiles[channel] for channel in channels]).T.tolist()
    return {
        f"{row[0]:g}" if len(row) == 1 else f"q{100 * share:g}": row
        for share, row in zip(QUANTILES, rows, strict=True)
    }


def _ratio(kind: str, index: int, prediction: Array, target: Array, limits: Limits) -> Parts:
    return RATIOS[kind](verification.contingency(prediction, target, limits.thresholds[index]))


def _fractions(scale: int, index: int, prediction: Array, target: Array, limits: Limits) -> Parts:
    return verification.fractions(prediction, target, limits.thresholds[index], scale)


def _observed(index: int, _: Array, target: Array, limits: Limits) -> Parts:
    return jnp.sum(target >= limits.thresholds[index], metrics.FRAME_AXES), metrics.present(target)


def event_scores(names: Sequence[str], scales: Sequence[int]) -> dict[str, Score]:
    """`names` are those of the limits' thresholds."""
    scores = {}
    for index, name in enumerate(names):
        scores[f"events_{name}"] = Score(partial(_observed, index))
        scores |= {
            f"{kind}_{name}": Score(partial(_ratio, kind, index), plotted=kind == "csi") for kind in RATIOS
        }
        for scale in scales:
            scores[f"fss_{name}_{scale}"] = Score(
                partial(_fractions, scale, index), plotted=scale == scales[len(scales) // 2]
            )
    return scores


def spectrum_score(of_target: bool) -> Score:
    """Its parts are [B, T, channels, wavelengths]. Where the target is missing, each holds its mean."""

    def parts(prediction: Array, target: Array, _: Limits) -> Parts:
        frames = jnp.where(jnp.isnan(target), jnp.nan, target if of_target else prediction)
        mean = jnp.nan_to_num(jnp.nanmean(frames, (2, 3), keepdims=True))
        power = verification.power_spectrum(jnp.where(jnp.isnan(target), mean, frames))
        return power, jnp.broadcast_to((metrics.present(target) > 0)[..., None, None], power.shape)

    return Score(parts)
