"""Timing our own steps and forecasts, on runs that need no data."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import pfg_jax as pfg
from pfg_jax.data import Batch
from pfg_jax.forecasting.contract import initial_variables
from pfg_jax.models.weights import Variables
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.packing import Packed
from pfg_jax.runs.folder import Run
from pfg_jax.sharding import Devices
from pfg_jax.training.optimizers import learning_rate
from pfg_jax.training.stepper import Stepper
from pfg_jax.training.steps import TrainState

MIN_CALLS = 3
STEPS = 10_000


class Workload(NamedTuple):
    call: Callable[[], Any]  # Returns only when the device has finished.
    repetitions: int = 1  # The number of steps or forecasts in one call.
    warm_up_calls: int = 1

    def warm_up(self) -> None:
        for _ in range(self.warm_up_calls):
            self.call()

    def measure_milliseconds(self, seconds: float = 5.0) -> float:
        return measure_in_turns({"": self}, seconds)[""]


def measure_in_turns(workloads: dict[str, Workload], seconds: float = 5.0) -> dict[str, float]:
    """Returns the median milliseconds of one repetition, from about `seconds` for each workload.

    The calls alternate, so that a change in the machine's load affects all workloads alike.
    """
    times: dict[str, list[float]] = {name: [] for name in workloads}
    for workload in workloads.values():
        workload.warm_up()
    end_time = time.perf_counter() + seconds * len(workloads)
    while min(map(len, times.values())) < MIN_CALLS or time.perf_counter() < end_time:
        for name, workload in workloads.items():
            start = time.perf_counter()
            workload.call()
            times[name].append((time.perf_counter() - start) / workload.repetitions)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def perturbed_variables(run: Run) -> Variables:
    """Initial weights, moved a little so that layers which start at zero take part."""
    variables = initial_variables(run.pipeline.model, jax.random.key(0), run.pipeline.example.shape[1:])
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: np.asarray(x) + 0.003 * rng.standard_normal(x.shape, np.float32), variables)


def random_frames(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def stepping(run: Run, devices: Devices) -> tuple[Stepper, Callable[[Variables], TrainState]]:
    """The call that `pfg train` makes, and a function from variables to its first state."""
    pipeline, optimizer = run.pipeline, pfg.create_optimizer(run.options.optimizer, STEPS)

    def first_state(variables: Variables) -> TrainState:
        key, params = jax.random.key(0), variables["params"]
        return pfg.create_state(
            pipeline.model, optimizer, key, pipeline.example, params, collections=variables
        )

    return Stepper(
        pipeline, run.options.train, devices, learning_rate(run.options.optimizer, STEPS)
    ), first_state


def abstract_batches(run: Run, rows: int) -> Batch:
    """The shapes of a call of one step."""
    frames = (1, rows, run.options.data.window_frames, *run.info.frame_shape)
    return Batch(jax.ShapeDtypeStruct(frames, np.uint8), jax.ShapeDtypeStruct((1, rows), np.int32))


def forecasting(run: Run, devices: Devices) -> Any:
    """The call from packed weights and frames to the forecast, as `pfg.load` makes it."""

    def forecast(packed: Packed, clips: jax.Array) -> jax.Array:
        return run.pipeline.forecast(packed.unpacked(), clips, run.pipeline.out_frames)

    return jax.jit(devices.map(forecast, by_row=True))


def make_step_workload(run: Run, variables: Variables, clips: np.ndarray) -> Workload:
    """The batches are already on the device, as PyTorch's are. The training loop overlaps their transfer."""
    devices = Devices.for_batch(len(clips), evenly=True)
    stepper, first_state = stepping(run, devices)
    state = devices.replicate(first_state(variables))
    count = stepper.steps_per_call
    frames = np.stack([(255 * clips).astype(np.uint8)] * count)
    batches = devices.split(Batch(frames, np.zeros(frames.shape[:2], np.int32)), axis=1)

    def call() -> Any:
        nonlocal state
        state, logged = jax.block_until_ready(stepper.compiled(state, np.int32(count), batches))
        return logged["loss"]

    return Workload(call, count)


def make_forecast_workload(run: Run, variables: Variables, past: np.ndarray) -> Workload:
    """The frames are already on the device, as PyTorch's are."""
    devices = Devices.for_batch(len(past), evenly=True)
    forecast = forecasting(run, devices)
    arguments = devices.replicate(run.pipeline.packed(variables)), devices.split(past)
    return Workload(lambda: forecast(*arguments).block_until_ready())


def operator_call(backward: bool, implementation: Implementation) -> Callable[[list[Any]], Any]:
    def forward(inputs: list[Any]) -> jax.Array:
        x, offsets, kernel, mask = inputs
        return pfg.ops.deform_conv2d(x, offsets, kernel, mask, padding=(1, 1), implementation=implementation)

    return jax.jit(jax.grad(lambda inputs: (forward(inputs) ** 2).sum()) if backward else forward)
