"""A report on what a trained model does with one clip."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from pfg_jax.analysis import fgdfpn, pfgnet
from pfg_jax.analysis.subject import Subject
from pfg_jax.data import Windows
from pfg_jax.errors import InputError
from pfg_jax.evaluation.evaluate import open_test_windows, output_folder
from pfg_jax.evaluation.scoring_runs import PICTURE_PATTERN, score_run
from pfg_jax.forecasting.pipeline import Pipeline
from pfg_jax.models.weights import Variables
from pfg_jax.reporting.drawing import Palette
from pfg_jax.reporting.report import check_report_replaceable, resolve_report_directory, write_report
from pfg_jax.runs.folder import Run

SECTIONS = {"pfgcast": pfgnet.sections, "pfgnet": pfgnet.sections, "fgdfpn": fgdfpn.sections}
FILE_PATTERN = rf"(scales|cues|beta|kernels|response|flows|sampling|masks)\.png|{PICTURE_PATTERN}"


def _read_spectrum(path: str | Path) -> np.ndarray:
    try:
        spectrum = np.loadtxt(Path(path).expanduser(), ndmin=1, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as one number a line: {error}") from error
    if (
        spectrum.ndim != 1
        or len(spectrum) < 2
        or not (np.isfinite(spectrum) & (spectrum >= 0)).all()
        or not spectrum.any()
    ):
        raise InputError(f"{path}: must hold two or more powers, one a line, none negative and not all zero")
    return spectrum


def _subject(
    pipeline: Pipeline, variables: Variables, window: Windows, spectrum: np.ndarray | None
) -> Subject:
    past, tile = pipeline.info.in_units(window.read(0)[: pipeline.in_frames]), pipeline.tile
    if tile is not None:  # The model is right only on a tile, so look at the middle one.
        top, left = (max(side - size, 0) // 2 for side, size in zip(past.shape[1:3], tile, strict=True))
        past = past[:, top : top + tile[0], left : left + tile[1]]

    @jax.jit
    def intermediates(variables: Variables, past: jax.Array) -> Any:
        known: dict[str, Any] = (
            {"ahead": pipeline.ahead(past, 1)}
            if pipeline.info.context.maps is not None and not pipeline.known_channels
            else {}
        )
        sown = pipeline.model.apply(variables, pipeline.encode(past), **known, mutable="intermediates")[1]
        return jax.tree.map(lambda x: x.astype(np.float32), sown.get("intermediates", {}))

    found = jax.device_get(intermediates(variables, past[None]))
    return Subject(
        pipeline.model, variables["params"], found, past, Palette.for_data(pipeline.info, past), spectrum
    )


def analyze(
    workdir: str | Path,
    *,
    data: str | Path | None = None,
    step: int | None = None,
    spectrum: str | Path | None = None,
    output: str | Path | None = None,
) -> Path:
    """Writes the report, on the middle window of the test split or of `data`, and returns its path."""
    run = Run.open(workdir)
    name = run.options.model["name"]
    if name not in SECTIONS:
        raise InputError(f"{run.path}: its model is {name}, but only {', '.join(SECTIONS)} can be analysed")
    power = None if spectrum is None else _read_spectrum(spectrum)
    windows = open_test_windows(run, data)
    folder = output_folder(run.path / "analysis", run, data, windows, step=step)
    folder = folder if output is None else resolve_report_directory(output)
    check_report_replaceable(folder, FILE_PATTERN)
    window, (step, variables) = windows.subset(1), run.chosen(step)
    inside = SECTIONS[name](_subject(run.pipeline, variables, window, power))
    _, outside = score_run(run, step, variables, window)
    return write_report(folder, f"Inside {run.name}", [*inside, *outside])
