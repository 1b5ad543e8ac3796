"""Evaluating a saved run, from its folder alone."""

import dataclasses
import functools
import hashlib
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pfg_jax import coordination, sharding
from pfg_jax.data.dataset import open_test
from pfg_jax.data.fingerprint import fingerprint, is_unchanged
from pfg_jax.data.forecasts.others import other_forecasts
from pfg_jax.data.sources import is_path, source_of
from pfg_jax.data.windows import Split, Windows
from pfg_jax.errors import InputError
from pfg_jax.evaluation.scoring_runs import PICTURE_PATTERN, score_run
from pfg_jax.reporting.report import check_report_replaceable, resolve_report_directory, write_report
from pfg_jax.runs.files import serialize_json
from pfg_jax.runs.folder import Run

TABLES, MOST_ROWS_PRINTED = ("scores.csv", "sequences.csv"), 40
FILE_PATTERN = rf"metrics\.json|(scores|sequences)\.csv|{PICTURE_PATTERN}"


def open_test_windows(run: Run, data: Any, horizon: int | None = None) -> Windows:
    options = run.options.data
    if run.imported and data is None and not (options.test_path or source_of(options).is_published):
        raise InputError(f"{run.path}: was imported without a data set; give one with --data")
    return open_test(options, run.info, data, horizon)


def _label(path: str | Path) -> str:
    place = Path(path).expanduser().resolve()
    return (
        f"{re.sub(r'[^A-Za-z0-9_.]+', '_', place.name)[:40]}-{hashlib.sha256(bytes(place)).hexdigest()[:8]}"
    )


def output_folder(base: Path, run: Run, data: Any, windows: Windows, **choices: Any) -> Path:
    """`base` for the run's own test split; for anything else a folder inside it that no other writes to."""
    parts = [f"{name}-{value}" for name, value in choices.items() if value is not None]
    if is_path(data):
        parts.insert(0, f"data-{_label(data)}")
    elif data is not None:
        assert isinstance(windows, Split)
        own = run.info.fingerprint.get("test")
        if own is None or not is_unchanged(windows, own):
            digest = hashlib.sha256(json.dumps(fingerprint(windows)).encode()).hexdigest()[:8]
            parts.insert(0, f"data-memory-{digest}")
    return base / "_".join(parts)


def evaluate(
    workdir: str | Path,
    *,
    data: Any = None,
    horizon: int | None = None,
    step: int | None = None,
    thresholds: Sequence[float] | None = None,
    scales: Sequence[int] | None = None,
    forecast: str | Path | None = None,
    output: str | Path | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Scores a run, prints a table, and writes a report. Returns what `metrics.json` holds.

    Args:
        workdir: The run folder.
        data: A path or anything that `train` takes as `data`, instead of the run's test split. All of it is
            scored, or a dict's "test". Of the very object that the run trained on, the held-out frames are.
        horizon: The number of frames to forecast, instead of the run's own.
        step: The checkpoint to score, instead of the best.
        thresholds: Of events, in the data's units, instead of the training data's quantiles.
        scales: For the fractions skill score, in pixels.
        forecast: A file or folder of someone else's forecasts, which are scored beside the run's.
        output: The folder to write to, instead of `eval` in the run folder.
        quiet: Print nothing.
    """
    with coordination.propagate_host_errors():
        run = Run.open(workdir)
        chosen = {k: tuple(v) for k, v in (("thresholds", thresholds), ("scales", scales)) if v is not None}
        scoring = dataclasses.replace(run.options.eval, **chosen)  # type: ignore[arg-type]
        run = dataclasses.replace(run, options=dataclasses.replace(run.options, eval=scoring))
        _ = run.pipeline  # A model that is not registered is named before any data is read.
        windows = open_test_windows(run, data, horizon)
        folder = output_folder(
            run.path / "eval",
            run,
            data,
            windows,
            horizon=horizon,
            step=step,
            forecast=forecast and _label(forecast),
        )
        folder = folder if output is None else resolve_report_directory(output)
        check_report_replaceable(folder, FILE_PATTERN)
        others = None
        if forecast is not None:
            others = other_forecasts(Path(forecast).expanduser(), windows, run.options.data, run.info)
        step, variables = run.chosen(step)
    result, parts = score_run(
        run, step, variables, others.windows if others else windows, others=others, quiet=quiet
    )
    if not sharding.is_lead_host():
        return result
    say = (lambda *_: None) if quiet else functools.partial(print, sep="\n", flush=True)
    tables = {name: part.table for name, part in zip(TABLES, parts, strict=False) if part.table is not None}
    for name, table in tables.items():
        if name == TABLES[0] or len(table.rows) <= MOST_ROWS_PRINTED:
            say("", table.terminal())
    say("", *parts[0].lines)
    attachments = {"metrics.json": serialize_json(result)}
    attachments |= {name: table.csv().encode() for name, table in tables.items()}
    try:
        report = write_report(folder, f"Evaluation of {run.name}", parts, attachments)
        say(f"pictures: {folder / 'forecast.png'} and .gif", f"report: {report}")
    except InputError as error:
        if output is not None:
            raise
        logging.getLogger(__name__).warning("%s; to keep these scores, give --output", error)
    return result
