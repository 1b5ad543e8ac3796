"""From a config and a folder to a running loop: checking, locking and claiming the run."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from pfg_jax import coordination, sharding
from pfg_jax.config.options import Options
from pfg_jax.data.options import OWN_DATA
from pfg_jax.data.sources import is_path
from pfg_jax.errors import InputError, TrainingError
from pfg_jax.runs import storage
from pfg_jax.runs.folder import Run, check_usable, locked
from pfg_jax.runs.logs import check_log_replaceable
from pfg_jax.training.loop import Loop, Outcome, out_of_patience
from pfg_jax.training.recorder import Callback, say
from pfg_jax.training.resuming import Start, check_length, find_start, open_run


def train(
    config: ConfigDict | Mapping[str, Any] | None,
    workdir: str | Path,
    *,
    data: Any = None,
    callbacks: Sequence[Callback] = (),
) -> Outcome:
    """Trains in `workdir`, or goes on from its newest checkpoint.

    Args:
        config: From `load_config`. None goes on with the run's own settings.
        workdir: The run folder, which may lie in a bucket.
        data: Instead of the config's `data.path`: a path, an array, a list of frames or clips, xarray's data,
            or a dict of such objects under "train", "val" and "test".
        callbacks: Functions that each get every logged line, as a dict with its "step".
    """
    path = storage.located(workdir)
    options = Options.from_config(Run.open(path).options.to_json() if config is None else config)
    if is_path(data):
        options, data = options.with_data(path=data), None
    elif data is not None:
        if options.data.val_path or options.data.test_path:
            raise InputError(
                "data in memory does not go with val_path or test_path; give a dict of the splits"
            )
        options = options.with_data(name=OWN_DATA, path=None)
    with contextlib.ExitStack() as stack:
        with coordination.propagate_host_errors():
            check_usable(path)
            # A new folder is made only once the settings and data have proved good.
            was_there = path.exists()
            if was_there and sharding.is_lead_host():
                stack.enter_context(locked(path))
                check_log_replaceable(path)
            run, dataset, stored = open_run(path, options.with_absolute_paths(), data)
            start = find_start(run, say)
        _check_hosts_agree(path, start.step or 0)
        loop = Loop(run, dataset)
        early = out_of_patience(start.val_losses, options.train.patience)
        if start.step is not None and (start.step >= loop.steps or early):
            setting = "patience" if early and start.step < loop.steps else "steps"
            say(f"{path}: is finished, at step {start.step}; to go on, raise --config.train.{setting}")
            return Outcome(start.step, stopped_early=setting == "patience")
        if stored is not None:
            check_length(stored, run.options, len(dataset.train), say)
        with coordination.propagate_host_errors():
            if sharding.is_lead_host():
                if not was_there:
                    stack.enter_context(locked(path, must_be_new=True))
                _claim(run, start)
        with _explaining_memory():
            return loop.run_from(start, callbacks)


def _check_hosts_agree(path: Path, step: int) -> None:
    if coordination.reduce_max(step) != -coordination.reduce_max(-step):
        raise TrainingError(f"{path}: the hosts see different checkpoints; put it on a shared file system")


def _claim(run: Run, start: Start) -> None:
    run.write()
    storage.remove_partial(run.path)
    run.checkpoints.remove_incomplete()
    for step in start.damaged:
        say(f"moved the damaged checkpoint to {run.checkpoints.set_aside(step)}")


@contextlib.contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise TrainingError(
            "out of memory. Set --config.train.micro_batch to fewer clips at a time (gradients are "
            "accumulated) or --config.model.remat=true; neither changes the result"
        ) from error
