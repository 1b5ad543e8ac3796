"""One run's scores on some windows, and the sections of a report that show them."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from pfg_jax import sharding
from pfg_jax.data.batch import PADDING
from pfg_jax.data.clips import some_of
from pfg_jax.data.forecasts.others import OtherForecasts
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.windows import Windows
from pfg_jax.evaluation import paper, sections
from pfg_jax.evaluation.results import SPECTRA, Results, for_each_channel
from pfg_jax.forecasting.baselines import BASELINES
from pfg_jax.forecasting.event_scores import event_scores, spectrum_score, thresholds_of
from pfg_jax.forecasting.pipeline import Pipeline
from pfg_jax.forecasting.scores import PUBLISHED, SCORES, STANDARD, Score, on_8_bits
from pfg_jax.forecasting.scoring import MODEL, OTHER, ScoredBatch, Scorer
from pfg_jax.models.weights import Variables
from pfg_jax.reporting.forecast_picture import FORECAST, PAST, TRUTH, Scene, panels_of
from pfg_jax.reporting.report import Section
from pfg_jax.runs.folder import Run
from pfg_jax.verification import wavelengths

FEW_EVENTS, RARE_EVENTS = 100, 1e-4  # values, and their share of all
# Matches the file name of every picture in the sections that `score_run` returns.
PICTURE_PATTERN = r"(forecast(_\d+)?|scores|spectrum|psnr_per_frame)\.png|forecast\.gif"


class Example(NamedTuple):
    activity: float
    window: int
    forecasts: dict[str, Any]


def _scores_of(run: Run, windows: Windows, thresholds: list[str]) -> dict[str, Score]:
    """In the order in which they are shown."""
    options, sizes = run.options.eval, {windows.frame_shape(index)[:2] for index in range(len(windows))}
    scales = [scale for scale in options.scales if scale < max(map(max, sizes))]
    published = PUBLISHED if options.paper not in (None, "mpeg") else {}
    own = STANDARD | published | event_scores(thresholds, scales)
    if options.per_sequence:
        return on_8_bits(own | SCORES.added())
    # Colours, and the channels of a published set, are in one unit and are scored together.
    is_apart = len(run.pipeline.target_names) > 1 and not (run.info.is_colour or run.info.bytes_to_unit)
    spectra = dict(zip(SPECTRA, map(spectrum_score, (False, True)), strict=True))
    return (
        own
        | SCORES.added()
        | (for_each_channel(own) if is_apart else {})
        | (spectra if thresholds and len(sizes) == 1 else {})
    )


def score_run(
    run: Run,
    step: int,
    variables: Variables,
    windows: Windows,
    *,
    others: OtherForecasts | None = None,
    quiet: bool = False,
) -> tuple[dict[str, Any], list[Section]]:
    pipeline, options, devices = run.pipeline, run.options.eval, sharding.Devices.for_batch(len(windows))
    has_thresholds = options.thresholds or not options.per_sequence
    thresholds = (
        thresholds_of(options.thresholds, run.info, pipeline.target_numbers) if has_thresholds else {}
    )
    scores, quiet = _scores_of(run, windows, list(thresholds)), quiet or not sharding.is_lead_host()
    if not quiet:
        print(f"device: {devices}", flush=True)
    baselines = {
        name: each for name, each in BASELINES.items() if not (each.needs_training_data and run.imported)
    }
    scorer = Scorer(
        pipeline, devices, scores, baselines, list(thresholds.values()), others.read if others else None
    )
    results, example = Results(windows, scores, options.per_sequence, pipeline.target_names), None
    with tqdm(total=len(windows), unit="window", disable=quiet or None, leave=False) as bar:
        for batch in scorer.batches(devices.replicate(variables), windows):
            results.add(batch.indices, batch.parts)
            example = _livelier(example, batch, pipeline)
            bar.update(int((batch.indices != PADDING).sum()))

    assert example is not None  # An empty test set is refused when it is opened.
    result: dict[str, Any] = results.to_json() | {
        "step": step,
        "windows": len(windows),
        "horizon": len(example.forecasts[MODEL]),
    }
    result |= {"thresholds": thresholds} if thresholds else {}
    result |= _beside_paper(run, windows, result)
    result["notes"] += _notes(pipeline, windows, result)
    span = windows.span(0)
    seconds = float(span.times[1] - span.times[0]) if span and len(span.times) else None
    parts = [sections.scores(result)]
    parts += [sections.sequences(result)] if "sequences" in result else []
    parts += [_example_section(pipeline, windows, example)]
    plotted = [name for name, score in scores.items() if score.plotted and name in result]
    parts += [sections.lead_times(result, plotted, seconds)] if result["horizon"] > 1 else []
    if SPECTRA[0] in result:
        result["spectrum"] = _gathered_spectra(result, windows.frame_shape(0)[:2])
        parts += (
            [sections.spectra(result, pipeline.target_names[0])]
            if len(result["spectrum"]["wavelengths"]) > 1
            else []
        )
    return result, parts


def _livelier(example: Example | None, batch: ScoredBatch, pipeline: Pipeline) -> Example:
    """The first window; of patchy data, whose first may well be empty, one in which much happens."""
    activity = float(batch.parts["repeat_last"]["mse"][0, :, 0].sum())
    if example is None or (
        pipeline.info.is_patchy(pipeline.target_numbers[0])
        and not pipeline.info.bytes_to_unit
        and activity > example.activity
    ):
        return Example(activity, int(batch.indices[0]), jax.device_get(batch.first_forecasts))
    return example


def _gathered_spectra(result: dict[str, Any], size: tuple[int, ...]) -> dict[str, Any]:
    """Each is [leads, channels, wavelengths]."""
    forecasters = {MODEL: result, **result["baselines"]}
    observed = [each.pop(SPECTRA[1]) for each in forecasters.values()][0]
    forecasts = {who: each.pop(SPECTRA[0]) for who, each in forecasters.items()}
    return {"wavelengths": wavelengths(size).tolist(), "observed": observed, "forecasts": forecasts}


def _notes(pipeline: Pipeline, windows: Windows, result: dict[str, Any]) -> list[str]:
    meaning, notes, span = pipeline.info.meaning or Meaning(), [], windows.span(0)
    channels = [meaning.channel(index) for index in pipeline.target_numbers]
    if any(each.units for each in channels):
        notes.append(f"scores are of {some_of(list(map(str, channels)))}")
    if pipeline.info.context.waves and not (span and len(span.times)):
        notes.append("these frames have no times, so the model goes without the time of day and of the year")
    values = result["windows"] * result["horizon"] * math.prod(windows.frame_shape(0)[:2])
    for name, each in result.get("thresholds", {}).items():
        if name.startswith("q"):
            notes.append(f"{name} is {some_of([f'{value:g}' for value in each])} for the channels in turn")
        if not (share := result[f"events_{name}"]) >= max(RARE_EVENTS, FEW_EVENTS / values / len(channels)):
            notes.append(
                f"almost no events: {100 * share:.2g}% of the truth reaches {name}, too few to judge by"
            )
    return notes


def _beside_paper(run: Run, windows: Windows, result: dict[str, Any]) -> dict[str, Any]:
    name, notes = run.options.eval.paper, list(windows.notes)
    if name is None:
        return {"notes": notes}
    comparable = windows.comparable and (run.options.data.in_frames, result["horizon"]) == paper.LENGTHS[name]
    if name == "mpeg":
        notes.append("this model is a reconstruction; the paper averages eight uncompressed MPEG sequences")
    else:
        notes.append(
            "the _published scores repeat the released code's faults, only to compare with its paper"
        )
        notes += [] if comparable else ["this is not the paper's test set, so its figures are not comparable"]
    published = paper.published_scores(run.options.model["name"], name)
    return {"notes": notes, "paper": published, "comparable": comparable}


def _example_section(pipeline: Pipeline, windows: Windows, example: Example) -> Section:
    frames = pipeline.info.in_units(windows.read(example.window))[..., pipeline.target_numbers]
    (past, truth), span = np.split(frames, [pipeline.in_frames]), windows.span(example.window)
    shown = {FORECAST: MODEL} | {
        sections.LABELS[who]: who for who in (OTHER, "advection") if who in example.forecasts
    }
    unseen = np.isnan(past).all(0)
    rows = {PAST: past, TRUTH: truth} | {
        name: np.where(unseen, np.nan, example.forecasts[who]) for name, who in shown.items()
    }
    about = (span.clip.meaning, span.times) if span else (Meaning(), np.empty(0))
    panels = panels_of(Scene(rows, pipeline.info, pipeline.target_numbers, *about))
    pictures = {f"forecast_{n}.png" if n else "forecast.png": each.picture() for n, each in enumerate(panels)}
    name, frame = windows.label(example.window)
    return Section(
        "A forecast",
        [f"{name}, from frame {frame}."],
        pictures=pictures | {"forecast.gif": panels[0].animation()},
    )
