"""`pfg predict`: one forecast from the newest frames, or hindcasts over a period."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pfg_jax.data.forecasts.hindcasts import write_hindcasts
from pfg_jax.data.forecasts.labelling import as_dataset
from pfg_jax.data.forecasts.past import Past, Pasts, read_past
from pfg_jax.data.forecasts.writing import check_output, output_format, stage_forecast, write_forecast
from pfg_jax.errors import InputError
from pfg_jax.runs.folder import Run
from pfg_jax.serving.forecaster import Forecaster


def predict(
    workdir: str | Path,
    source: str | Path,
    output: str | Path,
    horizon: int | None = None,
    step: int | None = None,
    *,
    start: str | None = None,
    end: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Forecasts from a file or folder into another. Returns lines for the user.

    Args:
        workdir: The run folder.
        source: The frames. Of an archive, only the files that are needed are opened.
        output: A name that ends in .nc, .zarr, .npy, .png, .gif or .mp4, or a folder for frames.
        horizon: The number of frames to forecast, instead of the run's own.
        step: The checkpoint to use, instead of the best.
        start: With either of `start` and `end`, a forecast is made from every time between them.
        end: Both are dates like 2020-10-31T08:00, in UTC, and are included.
        overwrite: Replace an earlier, unmodified forecast once the new one is complete.
    """
    run, kind, target = Run.open(workdir), output_format(output), Path(output).expanduser().resolve()
    check_output(output, source, overwrite)
    horizon = run.pipeline.checked_horizon(horizon)
    if start is None and end is None:
        past = read_past(source, run.options.data, run.info, horizon)
        forecaster = Forecaster(run, step)
        future = forecaster.from_past(past, horizon)
        if kind == ".png":
            with stage_forecast(target, overwrite) as partial:
                partial.write_bytes(_picture(forecaster, past, future))
        else:
            write_forecast(target, kind, future, past, forecaster.origin, overwrite)
        return [*past.notes, f"wrote {horizon} frame(s) from step {forecaster.step} to {output}"]
    if kind not in (".nc", ".zarr"):
        raise InputError(f"{output}: hindcasts are written as .nc or .zarr")
    pasts, forecaster = Pasts(source, run.options.data, run.info, horizon, start, end), Forecaster(run, step)

    def forecasts() -> Iterator[Any]:
        for past in tqdm(pasts, unit="forecast", delay=2, leave=False, disable=None):
            yield as_dataset(forecaster.from_past(past, horizon), past, forecaster.origin)

    with stage_forecast(target, overwrite) as partial:
        count = write_hindcasts(partial, forecasts(), kind == ".zarr")
    return [
        *pasts.notes,
        f"wrote {count:,} forecast(s) of {horizon} frame(s) from step {forecaster.step} to {output}",
    ]


def _picture(forecaster: Forecaster, past: Past, future: np.ndarray) -> bytes:
    """Of the first clip and channel, above the baseline that suits the data."""
    from pfg_jax.forecasting.baselines import BASELINES
    from pfg_jax.reporting.forecast_picture import FORECAST, PAST, Scene, panels_of

    pipeline, horizon = forecaster.pipeline, future.shape[1]
    frames = pipeline.info.in_units(past.frames[:1])
    baseline = BASELINES["repeat_last" if pipeline.info.moves is False else "advection"]
    other = pipeline.where_seen(baseline.forecast(pipeline, frames, horizon), frames)
    shown = future[0] / 255 if pipeline.info.bytes_to_unit and past.frames.dtype == np.uint8 else future[0]
    rows = {PAST: frames[0][..., past.targets], FORECAST: shown, baseline.label: np.asarray(other[0])}
    ahead = past.future_times(horizon)
    times = np.empty(0) if ahead is None else np.r_[past.spans[0].times, ahead[0]]
    return panels_of(Scene(rows, pipeline.info, past.targets, past.clip.meaning, times))[0].picture()
