"""Forecasting with a saved run."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from pfg_jax.data.batch import Batch
from pfg_jax.data.calibration import Calibration, clean
from pfg_jax.data.forecasts.labelling import Origin, labelled_like
from pfg_jax.data.forecasts.past import Past, read_past
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.memory import as_array, is_labelled, unmasked
from pfg_jax.data.suitability import check_known, check_past, known_frames_message
from pfg_jax.errors import InputError
from pfg_jax.forecasting.rollout import as_input
from pfg_jax.limits import VALUES_AT_ONCE, at_most
from pfg_jax.models.weights import Variables
from pfg_jax.ops.packing import Packed
from pfg_jax.runs.folder import Run
from pfg_jax.sharding import Devices

LEG_PIXELS, FEW_FRAMES = 2**22, 12


def _check_shape(shape: tuple[int, ...], options: DataOptions) -> None:
    if len(shape) not in (4, 5):
        raise InputError(f"past must be [batch, time, height, width, channels], not of shape {shape}")
    frames, size, needed = shape[-4], shape[-3:-1], options.in_frames
    if frames < needed:
        raise InputError(f"past has {frames} frame(s), but the run needs {needed}")
    # An array does not say whether it was prepared as the training data was, so nothing is guessed.
    if frames > needed and options.frame_step > 1:
        raise InputError(f"past has {frames} frames; give just {needed}, each {options.frame_step} apart")
    if options.resize not in (None, size):
        raise InputError(f"past has frames of {size}, but the run's data was resized to {options.resize}")


def _observed(frames: np.ndarray, options: DataOptions) -> int | None:
    """The number of frames before those in which only the known channels have values."""
    if (
        not options.known_channels
        or frames.ndim not in (4, 5)
        or frames.shape[-1] <= max(options.known_channels)
    ):
        return None
    targets = frames[..., list(options.targets(frames.shape[-1]) or ())]
    is_blank = np.isnan(np.moveaxis(targets, -4, 0).reshape(frames.shape[-4], -1)).all(1)
    return int(np.flatnonzero(~is_blank).max(initial=len(is_blank) - 1 if is_blank.all() else 0)) + 1


def _in_units(clips: np.ndarray, options: DataOptions) -> np.ndarray:
    """Whole numbers are taken as the run's files held them. Others are in units, where markers may stand."""
    calibration = Calibration(options.gain, options.offset, options.fill_values)
    is_stored = clips.dtype.kind in "iu" or (clips.dtype.kind == "f" and not calibration.rescales)
    return clean(clips, calibration) if is_stored and calibration != Calibration() else clips


class Forecaster:
    """Call it with past frames to get the future, both in the data's own units."""

    def __init__(self, run: Run, step: int | None = None) -> None:
        self.run, self.pipeline, self.model = run, run.pipeline, run.pipeline.model
        self.step, self._stored = run.chosen(step)
        self.origin = Origin(run.options.model["name"], run.name, self.step)
        self._packed_on = functools.cache(
            lambda devices: devices.replicate(self.pipeline.packed(self._stored))
        )
        self._compiled = functools.cache(self._compile)

    @functools.cached_property
    def variables(self) -> Variables:
        """For `model.apply`, which takes and gives frames on the model's own scale."""
        return jax.tree.map(jnp.asarray, self._stored)

    def __call__(self, past: Any, horizon: int | None = None) -> Any:
        """The future in float32, unclipped, and laid out as `past` is.

        Args:
            past: [time, height, width, channels], with a batch axis before it or, for one channel, without
                the last. It may be a masked array or a list of frames. xarray's data goes by the names of its
                axes, and is answered in kind. The newest frames count. A pixel that all of them
                lack is missing in the forecast too. If the run has known channels, frames that hold only
                those follow, one for each to forecast.
            horizon: The number of frames to forecast, instead of the run's own.
        """
        options, info, horizon = self.run.options.data, self.run.info, self.pipeline.checked_horizon(horizon)
        if is_labelled(past):
            read = read_past(past, options, info, horizon)
            return labelled_like(past, self.from_past(read, horizon), read, self.origin)
        given = unmasked(as_array(past, "past"))
        frames = given[..., None] if given.ndim == 3 else given
        end = _observed(frames, options)
        _check_shape(frames[..., :end, :, :, :].shape if end else frames.shape, options)
        clips = frames.reshape(-1, *frames.shape[-4:])
        end = clips.shape[1] if end is None else end
        clips = _in_units(clips[:, end - options.in_frames : end + horizon], info.reading_as_trained(options))
        check_past(clips[:, : options.in_frames], info, "past")
        if options.known_channels:
            if clips.shape[1] < options.in_frames + horizon:
                raise InputError(known_frames_message("past", horizon))
            check_known(clips[:, options.in_frames :], info, options, "past")
        future = self.forecast_checked(clips, horizon)
        return {3: future[0, ..., 0], 4: future[0], 5: future}[given.ndim]

    def from_past(self, past: Past, horizon: int) -> np.ndarray:
        frames = past.frames if past.known is None else np.concatenate([past.frames, past.known], 1)
        return self.forecast_checked(frames, horizon, past.clock(), past.clip.meaning)

    def forecast_checked(
        self, clips: np.ndarray, horizon: int, clock: np.ndarray | None = None, meaning: Meaning | None = None
    ) -> np.ndarray:
        """For [B, in_frames, H, W, C] clips that suit the run. Any known frames ahead follow."""
        devices, info, count = (
            Devices.for_batch(len(clips), local=True),
            self.run.info,
            self.pipeline.in_frames,
        )
        at_most(horizon * clips[:, 0].size, VALUES_AT_ONCE, "the number of values in this forecast")
        size = devices.forecast_batch_size(len(clips), clips[0, :count, ..., 0].size)
        clips = clips if clips.dtype == np.uint8 else clips.astype(np.float32, copy=False)
        maps = info.context.maps_for(clips.shape[2:4], meaning, info.meaning)
        maps = None if maps is None else np.broadcast_to(maps, (len(clips), *maps.shape))
        batch, futures = Batch(clips, np.arange(len(clips)), clock, maps), []
        total = horizon * size * -(-len(clips) // size)
        with tqdm(
            total=total, unit="frame", delay=2, leave=False, mininterval=1, disable=total <= FEW_FRAMES
        ) as bar:
            for first in range(0, len(clips), size):
                legs = []
                for leg in self._legs(devices, batch.rows(slice(first, first + size)).padded(size), horizon):
                    legs.append(leg)
                    bar.update(size * leg.shape[1])
                futures.append(np.concatenate(legs, 1)[:, :horizon])
        future = futures[0][: len(clips)] if len(futures) == 1 else np.concatenate(futures)[: len(clips)]
        # A benchmark's units are 0..1, but whoever gives bytes expects 0..255 back.
        return future * 255 if info.bytes_to_unit and clips.dtype == np.uint8 else future

    def _legs(self, devices: Devices, batch: Batch, horizon: int) -> Iterator[np.ndarray]:
        """A long forecast goes in parts, so that it shows progress and the device holds little of it."""
        pipeline, count, frames = self.pipeline, self.pipeline.in_frames, batch.frames
        fitting = max(LEG_PIXELS // frames[:, 0, ..., 0].size, FEW_FRAMES)
        length = horizon if horizon <= fitting else fitting + -fitting % pipeline.frames_per_pass
        forecast, packed = self._compiled(devices, length), self._packed_on(devices)
        batch, blank = batch._replace(indices=None), None
        for done in range(0, horizon, length):
            if pipeline.known_channels:
                ahead = frames.take(range(count + done, count + done + length), 1, mode="clip")
                batch = batch._replace(frames=np.concatenate([batch.frames[:, :count], ahead], 1))
            future, newest = forecast(packed, batch)
            shown = np.asarray(future)
            blank = np.isnan(shown[:, :1]) if blank is None and length < horizon else blank
            yield np.where(blank, np.nan, shown) if done and blank is not None else shown
            clock = None if batch.clock is None else batch.clock @ np.array([[1, 0], [length, 1]], np.float32)
            batch = batch._replace(frames=newest, clock=clock)

    def _compile(self, devices: Devices, horizon: int) -> Callable[..., tuple[jax.Array, jax.Array]]:
        pipeline, count = self.pipeline, self.pipeline.in_frames

        def forecast(packed: Packed, batch: Batch) -> tuple[jax.Array, jax.Array]:
            """The forecast, and the frames to go on from."""
            frames = pipeline.info.in_units(batch.frames)
            past, ahead = frames[:, :count], pipeline.ahead(frames, horizon, batch.clock, batch.maps)
            future = pipeline.forecast(packed.unpacked(), past, horizon, ahead)
            known = frames[:, count:][:, -count:][..., list(pipeline.known_channels)]
            later = as_input(pipeline.model, future[:, -count:], past, known)
            return pipeline.where_seen(future, past), jnp.concatenate([past, later], 1)[:, -count:]

        return jax.jit(devices.map(forecast, by_row=True))


def load(workdir: str | Path, step: int | None = None) -> Forecaster:
    """A run's forecaster.

    Args:
        workdir: The run folder. Its model must be registered.
        step: The checkpoint to use, instead of the best.
    """
    return Forecaster(Run.open(workdir), step)
