"""Gathering a whole test set's scores into what `metrics.json` holds."""

import collections
from typing import Any

import numpy as np

from pfg_jax.data.batch import PADDING
from pfg_jax.data.windows import Windows
from pfg_jax.forecasting.scores import Score, by_channel
from pfg_jax.forecasting.scoring import FrameParts, Totals, finished

EACH = " of each channel"
SPECTRA = ("spectrum", "observed spectrum")


def for_each_channel(scores: dict[str, Score]) -> dict[str, Score]:
    """To be given to `Results` beside the scores themselves."""
    return {name + EACH: by_channel(score) for name, score in scores.items()}


class Results:
    """Sums for each forecaster: over all windows, or for each sequence, which then counts once."""

    def __init__(
        self, windows: Windows, scores: dict[str, Score], per_sequence: bool, channels: list[str]
    ) -> None:
        self._channels = channels
        self._windows, self._scores, self._per_sequence = windows, scores, per_sequence
        self._totals: dict[str, dict[str, Totals]] = collections.defaultdict(
            lambda: collections.defaultdict(Totals)
        )
        self._frames: dict[str, dict[str, list[float]]] = collections.defaultdict(
            lambda: collections.defaultdict(list)
        )

    def add(self, indices: np.ndarray, parts: dict[str, FrameParts]) -> None:
        if not self._per_sequence:
            for who, each in parts.items():
                self._totals[who][""].add(each, indices != PADDING)
            return
        for row in np.flatnonzero(indices != PADDING):
            sequence, frame = self._windows.label(int(indices[row]))
            self._frames[sequence]["frame"].append(frame)
            for who, each in parts.items():
                self._totals[who][sequence].add(each, [row])
                value, counts = each["psnr"][row, 0]
                self._frames[sequence][who].append(float(value) if counts else np.nan)

    def _mean(self, ratios: list[dict[str, np.ndarray]]) -> dict[str, Any]:
        return finished(
            self._scores, {name: np.mean([each[name] for each in ratios], 0) for name in self._scores}
        )

    def _of(self, who: str) -> dict[str, Any]:
        groups = self._totals[who].values()
        overall, per_lead = [each.overall() for each in groups], [each.per_lead() for each in groups]
        values, by_lead = self._mean(overall), self._mean(per_lead)
        names = [name for name in values if name.endswith(EACH)]
        spectra = {name: by_lead.pop(name) for name in SPECTRA if values.pop(name, None)}
        channels = {
            channel: {name.removesuffix(EACH): values[name][index] for name in names}
            | {
                "per_lead": {
                    name.removesuffix(EACH): [lead[index] for lead in by_lead[name]] for name in names
                }
            }
            for index, channel in enumerate(self._channels if names else ())
        }
        for name in names:
            del values[name], by_lead[name]
        return values | {"per_lead": by_lead} | ({"channels": channels} if channels else {}) | spectra

    def to_json(self) -> dict[str, Any]:
        result = self._of("model")
        result["baselines"] = {who: self._of(who) for who in self._totals if who != "model"}
        if self._per_sequence:
            result["sequences"] = {
                sequence: {
                    who: self._mean([totals[sequence].overall()]) for who, totals in self._totals.items()
                }
                | {"psnr_per_frame": dict(frames)}
                for sequence, frames in self._frames.items()
            }
        return result
