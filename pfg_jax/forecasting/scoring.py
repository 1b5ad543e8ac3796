"""Scores of a pipeline on windows, streamed batch by batch, for validation and evaluation alike."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pfg_jax.data.batch import PADDING, Batch
from pfg_jax.data.batching import evaluation_batches, evaluation_row
from pfg_jax.data.windows import Windows
from pfg_jax.forecasting.baselines import Baseline, inflow
from pfg_jax.forecasting.pipeline import Pipeline
from pfg_jax.forecasting.scores import Score, limits_of
from pfg_jax.models.weights import Variables
from pfg_jax.sharding import AXIS, Devices

MODEL, OTHER = "model", "forecast"
FrameParts = dict[str, Any]  # For each score, [B, T, 2]: the parts of its numerator and its denominator.


@dataclasses.dataclass
class Totals:
    """Running sums per lead time, in float64. The ratios that it gives are not yet finished."""

    sums: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def add(self, parts: FrameParts, rows: Any) -> None:
        for name, values in parts.items():
            self.sums[name] = self.sums.get(name, 0) + values[rows].sum(0, np.float64)

    def per_lead(self) -> dict[str, np.ndarray]:
        return {name: _ratio(sums) for name, sums in self.sums.items()}

    def overall(self) -> dict[str, np.ndarray]:
        return {name: _ratio(sums.sum(0)) for name, sums in self.sums.items()}


def _ratio(sums: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):  # Nothing to score gives NaN.
        return sums[..., 0] / sums[..., 1]


def finished(scores: Mapping[str, Score], ratios: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """As floats, or lists of them."""
    return {name: score.finish(ratios[name]).tolist() for name, score in scores.items()}


class ScoredBatch(NamedTuple):
    indices: np.ndarray  # Of the whole batch's windows, with PADDING for the rows that only fill it.
    parts: dict[str, FrameParts]  # For each forecaster.
    first_forecasts: dict[
        str, Array
    ]  # Of this host's first row, left on the device unless someone draws them.


class Scorer:
    """Without variables, it scores only the baselines."""

    def __init__(
        self,
        pipeline: Pipeline,
        devices: Devices,
        scores: dict[str, Score],
        baselines: Mapping[str, Baseline],
        thresholds: Sequence[Sequence[float]] = (),
        other: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        """`other` gives someone else's forecast for a window."""
        self._pipeline, self._devices, self._scores, self._baselines = pipeline, devices, scores, baselines
        self._thresholds, self._other = thresholds, other
        self._compiled = jax.jit(devices.map(self._score))
        self._compiling: futures.Future[None] | None = None

    def _score(self, variables: Variables | None, batch: Batch) -> tuple[Array, dict[str, FrameParts], Any]:
        pipeline = self._pipeline
        past, target = pipeline.past_and_target(batch.frames)
        # No forecast is made from a past with a blank frame, so none is scored.
        has_blank = jnp.isnan(past).all((2, 3, 4), keepdims=True).any(1, keepdims=True)
        horizon, target = target.shape[1], jnp.where(has_blank, jnp.nan, target)
        forecasts = {name: each.forecast(pipeline, past, horizon) for name, each in self._baselines.items()}
        if batch.other is not None:  # Advection leaves NaN where it flows in from beyond the edge.
            fill = inflow(pipeline.info, pipeline.target_numbers)
            newest = pipeline.targets(pipeline.filled(past)[:, -1:])
            forecasts[OTHER] = jnp.where(
                jnp.isnan(batch.other), newest if fill is None else fill, batch.other
            )
        if variables is not None:
            ahead = pipeline.ahead(pipeline.info.in_units(batch.frames), horizon, batch.clock, batch.maps)
            forecasts[MODEL] = pipeline.forecast(variables, past, horizon, ahead)
        limits = limits_of(pipeline, self._thresholds)

        def frame_parts(forecast: Array) -> FrameParts:
            return {
                name: jnp.stack(score.parts(forecast, target, limits), -1, dtype=jnp.float32)
                for name, score in self._scores.items()
            }

        # A loop, so that the scores are compiled once for all the forecasts.
        parts = lax.all_gather(
            lax.map(frame_parts, jnp.stack(list(forecasts.values()))), AXIS, axis=1, tiled=True
        )
        by_name = {who: {name: each[i] for name, each in parts.items()} for i, who in enumerate(forecasts)}
        first = {who: forecast[0] for who, forecast in forecasts.items()}
        return lax.all_gather(batch.indices, AXIS, tiled=True), by_name, first

    def _row(self, windows: Windows, index: int) -> Batch:
        row = evaluation_row(windows, index, self._pipeline.info, self._pipeline.in_frames)
        return row._replace(other=self._other(index)) if self._other else row

    def _batch_size(self, windows: Windows, size: tuple[int, ...]) -> int:
        return self._devices.forecast_batch_size(len(windows), self._pipeline.in_frames * size[0] * size[1])

    def compile_ahead(self, variables: Variables, windows: Windows) -> None:
        """Starts compiling for the first of these windows in the background, unless it already has."""
        if self._compiling is not None:
            return
        like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), variables)

        def compile_for_first() -> None:
            first = self._row(windows, 0)
            rows = self._batch_size(windows, first.frames.shape[1:3])
            split = functools.partial(jax.ShapeDtypeStruct, sharding=self._devices.by_rows())
            batch = jax.tree.map(lambda x: split((rows, *x.shape), x.dtype), first)
            self._compiled.lower(like, batch).compile()

        thread = futures.ThreadPoolExecutor(1)
        self._compiling = thread.submit(compile_for_first)
        thread.shutdown(wait=False)

    def batches(self, variables: Variables | None, windows: Windows) -> Iterator[ScoredBatch]:
        devices, batch_size = self._devices, functools.partial(self._batch_size, windows)
        if self._compiling is not None:
            self._compiling.result()

        def fetched(indices: Array, parts: Any, first_forecasts: dict[str, Array]) -> ScoredBatch:
            return ScoredBatch(np.asarray(indices), jax.device_get(parts), first_forecasts)

        running: list[Any] = []
        for batch in evaluation_batches(
            windows, functools.partial(self._row, windows), batch_size, devices.host_rows
        ):
            running.append(self._compiled(variables, devices.split(batch)))
            if len(running) > 1:  # The device works on one batch while the host adds up the one before.
                yield fetched(*running.pop(0))
        yield from itertools.starmap(fetched, running)

    def overall(self, variables: Variables | None, windows: Windows) -> dict[str, dict[str, float]]:
        """For each forecaster."""
        totals: dict[str, Totals] = collections.defaultdict(Totals)
        for batch in self.batches(variables, windows):
            for who, parts in batch.parts.items():
                totals[who].add(parts, batch.indices != PADDING)
        return {who: finished(self._scores, each.overall()) for who, each in totals.items()}
