"""The functions that run in worker processes. A worker keeps its compiled rows between calls."""

import importlib.metadata
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from benchmarks import timing
from benchmarks.accelerator_check.report import Check
from benchmarks.rows import ROWS, ModelRow
from pfg_jax.ops.kernels import selection, verification
from pfg_jax.ops.kernels.specs import KERNELS
from pfg_jax.sharding import Devices

SECONDS_PER_ROW = 0.5
_workloads: dict[str, timing.Workload] = {}
_compilations: dict[str, Future] = {}


class DeviceSummary(NamedTuple):
    platform: str
    description: str
    memory_bytes: int
    kernel_checks: list[Check]


def start_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _verify_kernel(op: str) -> Check:
    return Check(f"kernel {op}", *verification.get_verdict(op))


def inspect_device() -> DeviceSummary:
    """Also verifies the kernels, so that the other processes read the verdicts from the cache."""
    device = jax.local_devices()[0]
    description = f"{Devices.for_batch()}, {os.cpu_count()} CPU cores, jax {jax.__version__}"
    memory_bytes = (device.memory_stats() or {}).get("bytes_limit", 0)
    if missing_requirement := selection.find_missing_requirement():
        checks = [Check("kernels", True, f"none are used: {missing_requirement}")]
    else:
        description += f", triton {importlib.metadata.version('triton')}"
        with ThreadPoolExecutor() as executor:
            checks = list(executor.map(_verify_kernel, KERNELS))
    return DeviceSummary(device.platform, description, memory_bytes, checks)


def _get_model_row(name: str) -> ModelRow:
    row = ROWS[name]
    assert isinstance(row, ModelRow)
    return row


def compile_jax_row(name: str) -> np.ndarray | None:
    """Returns the forecast, if the row is one."""
    row = _get_model_row(name)
    run = row.run()
    _workloads[name] = row.make_workload(run, timing.perturbed_variables(run))
    output = np.asarray(_workloads[name].call())
    if not np.isfinite(output).all():
        raise FloatingPointError(f"the output of {name} is not finite")
    return None if row.trains else output


def start_compilations(names: Sequence[str]) -> None:
    executor = ThreadPoolExecutor()
    _compilations.update({name: executor.submit(compile_jax_row, name) for name in names})


def wait_for_compilation(name: str) -> np.ndarray | None:
    return _compilations.pop(name).result()


def compile_torch_row(name: str) -> np.ndarray | None:
    """Returns the float32 forecast, if the row is one."""
    jax.config.update("jax_platforms", "cpu")  # JAX only initializes the weights here.
    from benchmarks import peer

    row = _get_model_row(name)
    run = row.run()
    variables = timing.perturbed_variables(run)
    clips = row.make_clips(run)
    forecast = None if row.trains else peer.compute_forecast(run, variables, clips)
    configuration = peer.Configuration("compiled", peer.has_bfloat16())
    _workloads[name] = peer.make_workload(configuration, row, run, variables, clips)
    _workloads[name].warm_up()
    return forecast


def measure_row(name: str) -> float:
    return _workloads.pop(name).measure_milliseconds(SECONDS_PER_ROW)
