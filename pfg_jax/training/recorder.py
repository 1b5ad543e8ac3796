"""What training leaves behind: log lines, the progress bar, and checkpoints saved in the background."""

import math
import sys
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from pfg_jax.errors import InputError, TrainingError
from pfg_jax.runs.folder import Run
from pfg_jax.runs.logs import Log
from pfg_jax.sharding import is_lead_host
from pfg_jax.training.resuming import Start
from pfg_jax.training.saving import checkpoint_items
from pfg_jax.training.steps import TrainState

Callback = Callable[[dict[str, Any]], object]


def say(line: str) -> None:
    if is_lead_host():
        tqdm.write(line)
        sys.stdout.flush()


def is_due(step: int, every: int, last: int) -> bool:
    return step == last or (every > 0 and step % every == 0)


_copy = jax.jit(lambda tree: jax.tree.map(jnp.copy, tree))


def _own_copy(state: TrainState) -> TrainState:
    """A copy on one of this host's devices, since the next step overwrites the state's own memory."""
    return _copy(jax.tree.map(lambda array: array.addressable_data(0), state))


class Recorder:
    """Every host has one, so that all see a non-finite loss; only the lead host's writes."""

    def __init__(self, run: Run, start: Start, steps: int, callbacks: Sequence[Callback]) -> None:
        self._run, self._steps, self._callbacks = run, steps, callbacks
        self.callback_error: Exception | None = None  # The loop saves and stops, and then raises it.
        self._step, self._submitted = start.step or 0, start.step
        # The sums since the last line go into checkpoints, so that a resumed log equals an unbroken one.
        self._sums: dict[str, float] = start.progress.get("sums", {})
        self._count: int = start.progress.get("count", 0)
        self._log = Log(run.path, start.step) if is_lead_host() else None
        self._log_error: Exception | None = None
        self._bar: tqdm[Any] | None = None
        self._saver, self._saving = futures.ThreadPoolExecutor(1), list[futures.Future[None]]()

    def add_steps(self, count: int, logged: dict[str, jax.Array]) -> None:
        values = jax.device_get(logged)
        rates = values.pop("learning_rate")
        for i in range(count):
            self._step += 1
            if not math.isfinite(values["loss"][i]):
                self.check_saves(wait=True)  # It may show an earlier failure, or a later checkpoint.
                raise self._diverged(f"the loss is {values['loss'][i]} at step {self._step}")
            self._sums = {name: self._sums.get(name, 0) + float(each[i]) for name, each in values.items()}
            self._count += 1
            if is_due(self._step, self._run.options.train.log_every, self._steps):
                self._write_means(float(rates[i]))
        self._show(count, float(values["loss"][:count].mean()))

    def _write_means(self, rate: float) -> None:
        means = {f"train/{name}": total / self._count for name, total in self._sums.items()}
        self._write(means | {"learning_rate": rate})
        self._sums, self._count = {}, 0

    def _show(self, count: int, loss: float) -> None:
        if self._bar is None:  # Made after the first call, whose compiling would spoil the time left.
            pause = 0.2 if sys.stderr.isatty() else 30
            self._bar = tqdm(
                total=self._steps, initial=self._step, unit="step", mininterval=pause, maxinterval=pause,
                dynamic_ncols=True, disable=not is_lead_host(),
            )  # fmt: skip
            count = 0
        self._bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        self._bar.update(count)

    def _write(self, values: dict[str, float]) -> None:
        if self._log is None:
            return
        self._logging(lambda log: log.write(self._step, values))
        try:
            for callback in self._callbacks if self.callback_error is None else ():
                callback({"step": self._step, **values})
        except Exception as error:  # It is the user's own code, and must not cost them their steps.
            self.callback_error = error

    def _logging(self, action: Callable[[Log], None]) -> None:
        """A failure waits for `check_saves`, where all hosts hear of it."""
        try:
            if self._log is not None and self._log_error is None:
                action(self._log)
        except (OSError, InputError, TrainingError) as error:
            self._log_error = error

    def add_validation(self, scores: dict[str, float]) -> None:
        self._write({f"val/{name}": value for name, value in scores.items()})
        say(
            f"step {self._step}: validation "
            + ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
        )

    def save(self, state: TrainState, val_loss: float | None) -> None:
        """Returns at once. Fetching, checking and writing the state all happen while training goes on."""
        if self._submitted == self._step:
            return
        self._logging(Log.flush)
        self.check_saves(wait=True)
        if is_lead_host():
            progress = {"val_loss": val_loss, "sums": self._sums, "count": self._count}
            self._saving.append(self._saver.submit(self._save, self._step, _own_copy(state), progress))
        self._submitted = self._step

    def _save(self, step: int, state: TrainState, progress: dict[str, Any]) -> None:
        items = jax.device_get(checkpoint_items(state))
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(items)):
            raise self._diverged(f"the weights are not finite after step {step}")
        self._run.checkpoints.save(step, items, **progress)
        self._run.checkpoints.prune(self._run.options.train.keep_checkpoints)

    def check_saves(self, *, wait: bool = False) -> None:
        """Raises if a background save or the log has failed."""
        if self._saving and (wait or self._saving[0].done()):
            self._saving.pop().result()
        if self._log_error is not None:
            cause = getattr(self._log_error, "strerror", None) or self._log_error
            raise TrainingError(
                f"training stops, as its log cannot be written; the checkpoints are whole: {cause}"
            )

    def _diverged(self, what: str) -> TrainingError:
        saved = self._run.checkpoints.steps()
        kept = f"the last checkpoint is of step {saved[-1]}" if saved else "nothing was saved"
        return TrainingError(f"{what}; {kept}. Try a lower --config.optimizer.learning_rate")

    def close(self) -> None:
        self._saver.shutdown()
        if self._bar is not None:
            self._bar.close()
