"""Several runs side by side: the settings in which they differ, their scores, and their curves."""

import collections
import dataclasses
import json
import os
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pfg_jax.config import settings
from pfg_jax.errors import InputError
from pfg_jax.reporting.drawing import Curve, curves
from pfg_jax.reporting.report import Section, resolve_report_directory, write_report
from pfg_jax.reporting.tables import Cell, Table, cell_text
from pfg_jax.runs.files import read_json
from pfg_jax.runs.folder import Run
from pfg_jax.runs.logs import read_log
from pfg_jax.runs.storage import absolute, located

CURVES = ("train/loss", "val/loss")
# Of metrics.json's numbers, those that are no score, or that follow from another.
NOT_SHOWN = ("windows", "horizon", "rmse", "mae")
DETAILS = ("events_", "pod_", "far_", "bias_", "fss_")
BEST_LOSS = "best val/loss"


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    settings: dict[str, Any]
    scores: dict[str, float | None]
    curves: dict[str, Curve]
    experiment: str  # The same for runs that differ only in their seed.


def _entry(workdir: str | Path) -> Entry:
    run = Run.open(workdir)
    log, file = read_log(run.path), run.path / "eval" / "metrics.json"
    points = {key: [line for line in log if line.get(key) is not None] for key in CURVES}
    lines: dict[str, Curve] = {
        key: ([p["step"] for p in each], [p[key] for p in each]) for key, each in points.items()
    }
    result = read_json(file) if file.exists() else {}
    if "step" in result and result["step"] != run.checkpoints.best():  # It has trained on since.
        result = {}
    scores = {
        key: value
        for key, value in result.items()
        if type(value) in (int, float) and key not in NOT_SHOWN and not key.startswith(DETAILS)
    }
    values = settings.flatten(run.options.to_json())
    # Data in memory has no path, so only its fingerprint tells two sets apart.
    experiment = json.dumps([values | {"seed": None}, run.info.fingerprint], sort_keys=True)
    return Entry(
        str(workdir), values, {BEST_LOSS: min(lines["val/loss"][1], default=None)} | scores, lines, experiment
    )


def _setting(value: Any) -> Cell:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if type(value) in (int, float) else str(value)


def _columns(entries: Sequence[Entry]) -> tuple[list[str], list[str]]:
    """The settings that differ, and the scores that any run has."""
    # Two kinds of model share few settings, and those that they share mean different things.
    kinds = {entry.settings["model.name"] for entry in entries}
    keys = [
        key
        for key in entries[0].settings
        if len(kinds) == 1 or key == "model.name" or not key.startswith("model.")
    ]
    differing = [
        key
        for key in keys
        if all(key in entry.settings for entry in entries)
        and len({repr(entry.settings[key]) for entry in entries}) > 1
    ]
    by_kind = collections.defaultdict(list)
    for entry in entries:
        by_kind[entry.settings["model.name"]].append(entry)
    for alike in by_kind.values() if len(kinds) > 1 else ():
        differing += [key for key in _columns(alike)[0] if key not in differing]
    return differing, list(dict.fromkeys(key for entry in entries for key in entry.scores))


def _by_run(entries: Sequence[Entry]) -> Table:
    differing, scores = _columns(entries)
    rows = [
        [
            entry.name,
            *(_setting(entry.settings.get(key, "-")) for key in differing),
            *map(entry.scores.get, scores),
        ]
        for entry in entries
    ]
    return Table(["run", *differing, *scores], rows)


def _mean_and_spread(values: list[float | None]) -> tuple[float | None, float | None]:
    """Nothing unless every run has the score, since a mean of some would pass for that of all."""
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return None, None
    return statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None


def _over_seeds(
    groups: list[list[Entry]], header: Callable[[str], list[str]], cells: Callable[..., list[Cell]]
) -> Table:
    differing, scores = _columns([entry for group in groups for entry in group])
    differing, scores = [key for key in differing if key != "seed"], [key for key in scores if key != "step"]
    rows: list[list[Cell]] = []
    for group in groups:
        name = (
            group[0].name if len(group) == 1 else os.path.commonprefix([entry.name for entry in group]) + "*"
        )
        summaries = (_mean_and_spread([entry.scores.get(key) for entry in group]) for key in scores)
        described = (_setting(group[0].settings.get(key, "-")) for key in differing)
        rows.append(
            [name, *described, len(group), *(cell for summary in summaries for cell in cells(*summary))]
        )
    return Table(["runs", *differing, "seeds", *(title for key in scores for title in header(key))], rows)


def _plus_or_minus(mean: float | None, spread: float | None) -> list[Cell]:
    return [mean if spread is None else f"{cell_text(mean)} ± {cell_text(float(f'{spread:.2g}'))}"]


def compare(workdirs: Sequence[str | Path], output: str | Path | None = None) -> str:
    """A table of runs, as text. Those that differ only in their seed share a row of means and deviations.

    Args:
        workdirs: The run folders. Test scores appear for those that have been evaluated.
        output: A folder in which to write the tables as Markdown and CSV, the loss curves, and a page.
    """
    entries = [_entry(workdir) for workdir in {absolute(located(w)): w for w in workdirs}.values()]
    if not entries:
        raise InputError("there are no runs to compare")
    experiments = collections.defaultdict(list)
    for entry in entries:
        experiments[entry.experiment].append(entry)
    groups = list(experiments.values())
    # A copy of a run is no second seed.
    has_seeds = (
        len(groups) < len(entries) == len({(entry.experiment, entry.settings["seed"]) for entry in entries})
    )
    by_run = _by_run(entries)
    table = _over_seeds(groups, lambda key: [key], _plus_or_minus) if has_seeds else by_run
    if output is None:
        return table.terminal()
    directory = resolve_report_directory(output)
    attachments = {"compare.csv": by_run.csv().encode(), "compare.md": table.markdown().encode()}
    sections = [Section("Runs", ["Test scores appear for the runs that have been evaluated."], by_run)]
    if has_seeds:
        numbers = _over_seeds(groups, lambda key: [key, f"{key} deviation"], lambda *pair: list(pair))
        attachments["seeds.csv"] = numbers.csv().encode()
        sections.insert(0, Section("Over seeds", ["The mean, and the sample standard deviation."], table))
    panels = {key: {entry.name: entry.curves[key] for entry in entries} for key in CURVES}
    sections.append(Section("Training", pictures={"curves.png": curves(panels, "step", log_y=True)}))
    return f"{table.terminal()}\nreport: {write_report(directory, 'Comparison', sections, attachments)}"
