"""Deciding what a training command continues: nothing, another run's weights, or its own checkpoint."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import optax

from pfg_jax import limits
from pfg_jax.config import settings
from pfg_jax.config.options import Options
from pfg_jax.data.dataset import Dataset, open_dataset
from pfg_jax.errors import InputError
from pfg_jax.forecasting.survey import surveyed
from pfg_jax.models.weights import Variables
from pfg_jax.runs.checkpoints import Arrays, shaped_like
from pfg_jax.runs.folder import Run, is_run
from pfg_jax.runs.logs import read_log
from pfg_jax.training.saving import restored
from pfg_jax.training.steps import TrainState, create_state

# Settings that change neither the steps taken nor which checkpoint is best. Moved data is checked by content.
FREE_TO_CHANGE = {
    *(f"data.{name}" for name in ("path", "val_path", "test_path", "static_path", "allow_overlap")),
    *(f"model.{name}" for name in ("remat", "implementation")),
    *(f"train.{name}" for name in ("micro_batch", "steps_per_call", "keep_checkpoints", "patience")),
    *(f"train.{name}_every" for name in ("log", "val", "checkpoint")),
    *(f"eval.{name}" for name in ("thresholds", "scales", "per_sequence", "paper")),
}
# These may make a run longer, but not shorter.
LENGTHS = {"train.steps", "train.epochs", "optimizer.schedule_steps"}


def open_run(path: Path, options: Options, in_memory: Any = None) -> tuple[Run, Dataset, Run | None]:
    """The run that `options` describe, its data, and the run that `path` holds. Nothing is written."""
    # Before its first checkpoint a run has nothing to lose, so a failed start can be put right in place.
    stored = Run.open(path) if is_run(path) else None
    if stored is not None and not stored.checkpoints.steps():
        stored = None
    if stored is not None:
        _check_same(stored, options.settled(stored.info.frame_shape))
        if stored.info.in_memory and in_memory is None and not options.data.path:
            raise InputError(f"{path}: was trained on data in memory; give the same as data= to pfg.train")
    dataset = open_dataset(options.data, stored.info if stored else None, in_memory)
    options = options.settled(dataset.info.frame_shape, len(dataset.train))
    values = options.train.batch * options.data.window_frames * math.prod(dataset.info.frame_shape)
    limits.at_most(values, limits.VALUES_AT_ONCE, "the number of values in a batch (see --config.data.crop)")
    if stored is None and (
        hasattr(options.build_model(dataset.info.frame_shape[2]), "traits") or options.data.static_path
    ):
        dataset = surveyed(dataset)
    run = Run(path, options, dataclasses.replace(dataset.info, in_memory=in_memory is not None))
    run.pipeline.check()
    return run, dataclasses.replace(dataset, info=run.info), stored


def _advice(stored: Run) -> str:
    return f"to go on from its weights, train in a new folder with --config.train.init_from={stored.path}"


def _check_same(stored: Run, options: Options) -> None:
    if stored.imported:
        raise InputError(f"{stored.path}: holds imported weights; {_advice(stored)}")
    old, new = (settings.flatten(each.to_json()) for each in (stored.options.completed(), options))
    keys = sorted((old.keys() | new.keys()) - FREE_TO_CHANGE - LENGTHS)
    changes = [
        f"{key} was {old.get(key)}, now {new.get(key)}" for key in keys if old.get(key) != new.get(key)
    ]
    if old["model.name"] != new["model.name"]:
        raise InputError(
            f"{stored.path}: holds a run of {old['model.name']}, not {new['model.name']}; to go on with it, "
            "leave out --config"
        )
    if changes:
        raise InputError(
            f"{stored.path}: was started with other settings ({'; '.join(changes)}); {_advice(stored)}"
        )


def check_length(stored: Run, options: Options, windows: int, say: Callable[[str], None]) -> None:
    """Refuses to cut a run's schedule short, and says what a longer run does to it."""
    (old, _), (new, _) = (each.train.lengths(windows) for each in (stored.options, options))
    old_schedule = stored.options.optimizer.schedule_steps or old
    new_schedule = options.optimizer.schedule_steps or new
    if new_schedule < old_schedule:
        raise InputError(
            f"{stored.path}: has a schedule of {old_schedule:,} steps, which would become {new_schedule:,}; "
            f"to stop sooner on that schedule, add --config.optimizer.schedule_steps={old_schedule}"
        )
    if new > old:
        stretched = f"; its schedule is stretched to {new_schedule:,}" if new_schedule > old_schedule else ""
        say(f"making the run longer, from {old:,} steps to {new:,}{stretched}")


@dataclasses.dataclass(frozen=True)
class Start:
    step: int | None  # Of the checkpoint, if there is one.
    variables: Variables | None = None
    training: Arrays | None = None
    progress: dict[str, Any] = dataclasses.field(default_factory=dict)
    val_losses: tuple[float | None, ...] = ()  # Of every validation so far.
    damaged: tuple[int, ...] = ()  # Newer checkpoints that could not be read.

    def state(self, run: Run, optimizer: optax.GradientTransformation) -> TrainState:
        fresh = create_state(
            run.pipeline.model,
            optimizer,
            jax.random.key(run.options.seed),
            run.pipeline.example,
            None if self.variables is None else self.variables["params"],
            collections=self.variables,
            average_decay=run.options.train.average_decay,
        )
        return fresh if self.training is None else restored(fresh, self.training, run.checkpoints.folder)


def find_start(run: Run, say: Callable[[str], None]) -> Start:
    """The newest whole checkpoint; without any, the weights that the config names, if it does."""
    damaged: dict[int, str] = {}
    for step in reversed(run.checkpoints.steps()):
        try:
            weights, training = run.load(step, "weights"), run.load(step, "training")
        except InputError as error:
            damaged[step] = str(error)
            continue
        for cause in damaged.values():
            say(f"{cause}; going back to step {step}")
        variables = shaped_like(run.pipeline.abstract_variables, weights, run.checkpoints.path(step))
        validated = (line for line in read_log(run.path) if "val/loss" in line and line["step"] <= step)
        val_losses = tuple(line["val/loss"] for line in validated)
        return Start(step, variables, training, run.checkpoints.progress(step), val_losses, tuple(damaged))
    if damaged:
        raise InputError(f"no checkpoint can be resumed: {'; '.join(damaged.values())}")
    if run.options.train.init_from is None:
        return Start(None)
    source = Run.open(run.options.train.init_from)
    step, variables = source.chosen(None, like=run.pipeline)
    say(f"starting from the weights of {source.checkpoints.path(step)}")
    return Start(None, variables)
