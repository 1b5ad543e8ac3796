"""The training loop, the same for every model."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Generator, Sequence
from typing import Any

import jax
from clu import parameter_overview

from pfg_jax import coordination, data, sharding
from pfg_jax.forecasting.baselines import BASELINES
from pfg_jax.forecasting.contract import collections_of, compute_type, forecast_pass
from pfg_jax.forecasting.scores import STANDARD, loss_score, on_8_bits
from pfg_jax.forecasting.scoring import MODEL, Scorer
from pfg_jax.ops.kernels import describe_kernels
from pfg_jax.runs.folder import Run
from pfg_jax.training import optimizers
from pfg_jax.training.interrupts import stop_requests
from pfg_jax.training.recorder import Callback, Recorder, is_due, say
from pfg_jax.training.resuming import Start
from pfg_jax.training.stepper import Stepper
from pfg_jax.training.steps import TrainState, check_micro_batch

VALIDATION_SCORES = ("mse", "mse_frame", "psnr")
VALIDATION_PIXELS = 2**21  # Or validating on large frames would take longer than training.


@dataclasses.dataclass(frozen=True)
class Outcome:
    step: int
    signal: int = 0  # The signal that stopped the run early, if one did.
    stopped_early: bool = False  # Whether `train.patience` ran out.
    beaten_by: str | None = None  # The best baseline, if it has a lower validation loss than any checkpoint.


def out_of_patience(val_losses: Sequence[float | None], patience: int | None) -> bool:
    """Whether so many validations in a row have brought no new lowest loss."""
    scored = [loss for loss in val_losses if loss is not None and math.isfinite(loss)]
    return patience is not None and bool(scored) and len(scored) - 1 - scored.index(min(scored)) >= patience


class Loop:
    def __init__(self, run: Run, dataset: data.Dataset) -> None:
        self.run, self.dataset, self.options, pipeline = run, dataset, run.options.train, run.pipeline
        self.steps, steps_per_epoch = self.options.lengths(len(dataset.train))
        # Padding rows would count in batch statistics.
        collections = collections_of(pipeline.abstract_variables)
        self.devices = sharding.Devices.for_batch(self.options.batch, evenly=bool(collections))
        check_micro_batch(self.options.micro_batch, self.options.batch // len(self.devices), collections)
        self.optimizer = optimizers.create_optimizer(
            run.options.optimizer, self.steps, steps_per_epoch, dtype=compute_type(pipeline.model)
        )
        schedule = optimizers.learning_rate(run.options.optimizer, self.steps, steps_per_epoch)
        self.stepper = Stepper(pipeline, self.options, self.devices, schedule)
        scores = {name: STANDARD[name] for name in VALIDATION_SCORES}
        scores = on_8_bits(scores) if run.options.eval.per_sequence else scores
        self.loss = {"loss": loss_score(pipeline, self.options.loss)}
        self.scorer = Scorer(pipeline, self.devices, self.loss | scores, {})

    def run_from(self, start: Start, callbacks: Sequence[Callback] = ()) -> Outcome:
        step, val_losses = start.step or 0, list(start.val_losses)
        self.introduce(step)
        state = self.devices.replicate(start.state(self.run, self.optimizer))
        with (
            stop_requests() as request,
            contextlib.closing(Recorder(self.run, start, self.steps, callbacks)) as recorder,
            contextlib.closing(self.batches(step)) as batches,
        ):
            running: list[tuple[int, Any]] = []
            ended = False
            while not ended:
                with coordination.propagate_host_errors():
                    recorder.check_saves()
                    taken = list(itertools.islice(batches, self.steps_to_take(step)))
                if taken:
                    state, logged = self.stepper(state, taken)
                    self.scorer.compile_ahead(state.variables, self.validation_windows)
                    step += len(taken)
                    running.append((len(taken), logged))
                wish = request.signal or int(recorder.callback_error is not None)
                stop = 0 if step == self.steps else coordination.reduce_max(wish)
                validate = is_due(step, self.options.val_every, self.steps)
                save = stop or validate or is_due(step, self.options.checkpoint_every, self.steps)
                # The newest call is left running, so that the device works while the host reads the next.
                while len(running) > (0 if save else 1):
                    recorder.add_steps(*running.pop(0))
                if validate:
                    val_losses.append(self.validate(state, recorder))
                early = validate and step < self.steps and out_of_patience(val_losses, self.options.patience)
                ended = bool(stop) or early or step == self.steps
                if save:
                    with coordination.propagate_host_errors():
                        recorder.save(state, val_losses[-1] if validate else None)
                        recorder.check_saves(wait=ended)
        if early:
            say(f"stopped early at step {step}: no lower loss in {self.options.patience} validation(s)")
        beaten_by = None if stop else self.better_baseline(val_losses)
        say(
            f"stopped and saved at step {step}; the same command goes on"
            if stop
            else f"finished {self.run.path}"
        )
        with coordination.propagate_host_errors():
            if recorder.callback_error is not None:
                raise recorder.callback_error
        return Outcome(step, stop, early, beaten_by)

    def better_baseline(self, val_losses: Sequence[float | None]) -> str | None:
        own = min((loss for loss in val_losses if loss is not None and math.isfinite(loss)), default=None)
        scores = Scorer(self.run.pipeline, self.devices, self.loss, BASELINES).overall(
            None, self.validation_windows
        )
        name = min(scores, key=lambda name: scores[name]["loss"])
        if own is None or not own > 1.001 * scores[name]["loss"]:
            return None
        say(
            f"warning: this run is worse than a baseline that needs no training. Its best validation loss is "
            f"{own:.4g}, and that of '{BASELINES[name].label}' is {scores[name]['loss']:.4g}"
        )
        return name

    def introduce(self, step: int) -> None:
        pipeline = self.run.pipeline
        count, dtype = (
            parameter_overview.count_parameters(pipeline.abstract_variables["params"]),
            compute_type(pipeline.model),
        )
        say(self.dataset.describe())
        say(f"model: {self.run.options.model['name']}, {count:,} parameters")
        if (moves := self.run.info.moves) is not None:
            cycles = dict.fromkeys(cycle for cycle, _ in self.run.info.context.waves)
            clock = f"; the model knows the time of {' and '.join(cycles)}" if cycles else ""
            say(f"advection is {'better' if moves else 'no better'} than persistence here{clock}")
        say(f"device: {self.devices}" + ("" if dtype is None else f", computing in {dtype}"))
        forward = functools.partial(forecast_pass, pipeline.model)
        say(describe_kernels(forward, pipeline.abstract_variables, pipeline.example))
        unused = sharding.describe_unused_capacity(self.options.batch, len(self.devices), jax.device_count())
        if unused is not None:
            say(f"note: {unused}")
        doing = f"resuming at step {step:,} of" if step else "training for"
        say(f"{doing} {self.steps:,} steps of {self.options.batch} clips; the first one compiles")

    def batches(self, first_step: int) -> Generator[data.Batch, None, None]:
        size, seed = self.options.batch, self.run.options.seed
        rows = self.devices.host_rows(size)
        return data.prefetch(
            lambda step: data.training_batch(self.dataset, seed=seed, step=step, batch_size=size, rows=rows),
            range(first_step, self.steps),
        )

    def steps_to_take(self, step: int) -> int:
        """A call never runs past a validation or a checkpoint."""
        intervals = (every for every in (self.options.val_every, self.options.checkpoint_every) if every)
        return min(
            self.stepper.steps_per_call, self.steps - step, *(every - step % every for every in intervals)
        )

    @functools.cached_property
    def validation_windows(self) -> data.Windows:
        height, width, _ = self.dataset.val.frame_shape(0)
        count = self.options.val_windows or max(VALIDATION_PIXELS // (height * width), 2)
        return self.dataset.val.subset(count)

    def validate(self, state: TrainState, recorder: Recorder) -> float:
        scores = self.scorer.overall(state.variables, self.validation_windows)[MODEL]
        recorder.add_validation(scores)
        return scores["loss"]
