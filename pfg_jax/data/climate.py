"""Fits a run's context on its training frames."""

import math
from pathlib import Path

import numpy as np

from pfg_jax.data.clips import Clip, shape_text
from pfg_jax.data.context import Context, Wave, period
from pfg_jax.data.dataset import Dataset
from pfg_jax.data.matching import same_place
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.prefetching import prefetch
from pfg_jax.data.readers.request import Request
from pfg_jax.data.sources import clips_of
from pfg_jax.data.spans import Span
from pfg_jax.data.windows import FITTED_VALUES, ClipWindows
from pfg_jax.errors import InputError

# For each cycle: its most waves, and how many of which part of it the training data must touch. With less, a
# time would only tell the model which training frame it is looking at.
CYCLES = {"day": (4, 3, 1), "week": (3, 4, 1), "year": (2, 10, 1 / 12)}
FEWEST_FRAMES, MOST_FRAMES = 64, 2**14
SHRINKING = 2.0  # frames' worth of belief that a wave is absent


def fit_context(dataset: Dataset, *, with_usual: bool, with_week: bool) -> Context:
    train, meaning = dataset.train, dataset.info.meaning or Meaning()
    spans = train.spans if isinstance(train, ClipWindows) else []
    cadence = (dataset.info.cadence or math.inf) * dataset.options.frame_step
    waves = _waves(spans, cadence, meaning.calendar, with_week) if all(len(s.times) for s in spans) else ()
    on_one_grid = len(train.frame_shapes) == 1 and all(same_place(s.clip.meaning, meaning) for s in spans)
    has_usual = with_usual and on_one_grid and bool(spans)
    static = _static_fields(dataset, meaning, on_one_grid)
    maps = static + ([_usual(dataset, spans, waves, meaning.calendar)] if has_usual else [])
    joined = np.concatenate(maps, -1, dtype=np.float32) if maps else None
    return Context(waves, has_usual, sum(each.shape[2] for each in static), joined)


def _waves(spans: list[Span], cadence: float, calendar: str, with_week: bool) -> tuple[Wave, ...]:
    times, waves = np.concatenate([[], *(span.times for span in spans)]), []
    for cycle, (most, needed, part) in CYCLES.items():
        length = period(cycle, calendar)
        if len(np.unique(times // (length * part))) >= needed and (with_week or cycle != "week"):
            waves += [(cycle, order) for order in range(1, most + 1) if 1.9 * order * cadence <= length]
    return tuple(waves)


def _usual(dataset: Dataset, spans: list[Span], waves: tuple[Wave, ...], calendar: str) -> np.ndarray:
    """Least squares for each pixel, on frames drawn at random: a regular sample could keep to one hour."""
    mean = dataset.info.mean_frame
    assert mean is not None
    if not waves:
        return mean
    ends, most = np.cumsum([0, *(len(span.frames) for span in spans)]), FITTED_VALUES // mean.size
    count = min(ends[-1], np.clip(most, FEWEST_FRAMES, MOST_FRAMES))
    chosen = np.sort(np.random.default_rng(0).choice(ends[-1], count, replace=False))
    periods = np.array([period(cycle, calendar) / order for cycle, order in waves])

    def read(number: int) -> tuple[np.ndarray, np.ndarray]:
        which = ends.searchsorted(number, "right") - 1
        frame = Span(spans[which].clip, spans[which].frames[number - ends[which] :][:1])
        angles = 2 * np.pi * frame.times[0] / periods
        values = dataset.info.in_units(frame.clip.read(frame.frames))
        return np.r_[1, np.sin(angles), np.cos(angles)], np.nan_to_num(values[0] - mean)

    terms = 1 + 2 * len(waves)
    products, sums = SHRINKING * np.eye(terms), np.zeros((*mean.shape, terms), np.float32)
    for basis, departure in prefetch(read, chosen):
        products += np.outer(basis, basis)
        sums += departure[..., None] * basis.astype(np.float32)
    weights = sums @ np.linalg.inv(products)
    weights[..., 0] += mean
    return weights.reshape(*mean.shape[:2], -1)


def _static_fields(dataset: Dataset, meaning: Meaning, on_one_grid: bool) -> list[np.ndarray]:
    options = dataset.options
    if options.static_path is None:
        return []
    reading = DataOptions(variable=options.static_variable, resize=options.resize, axes=None)
    request = Request(reading, is_static=True)
    clips, _ = clips_of(options.static_path, Path(options.static_path), request, Meaning(grid=meaning.grid))
    return [_standardised(clip, dataset, meaning, on_one_grid) for clip in clips]


def _standardised(clip: Clip, dataset: Dataset, meaning: Meaning, on_one_grid: bool) -> np.ndarray:
    size = dataset.train.frame_shape(0)[:2]
    if not on_one_grid or clip.frame_shape[:2] != size or not same_place(clip.meaning, meaning):
        raise InputError(
            f"{clip.path}: has fields of {shape_text(clip.frame_shape[:2])}, but {flag('static_path')} must "
            f"lie on the one grid of all training frames ({shape_text(size)})"
        )
    # The frames of a plain array are so many fields. Dated ones repeat the same.
    frames = clip.read(range(len(clip) if clip.times is None else 1)).astype(np.float64)
    fields = np.ma.masked_invalid(np.concatenate(frames, -1))
    return np.ma.filled((fields - fields.mean((0, 1))) / fields.std((0, 1)), 0)
