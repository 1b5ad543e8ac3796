"""Compiles benchmark rows in parallel, then times them one at a time on an idle machine."""

import contextlib
import itertools
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait

import numpy as np

from benchmarks.accelerator_check import workers
from benchmarks.accelerator_check.report import RowResult

Compilation = tuple[Executor, Future]  # The worker that holds a row, and the row's forecast.


def _measure_row(name: str, ours: Compilation, theirs: Compilation | None) -> RowResult:
    result = RowResult(name)
    try:
        forecast = ours[1].result()
        result.milliseconds = ours[0].submit(workers.measure_row, name).result()
        if theirs is not None:
            expected = theirs[1].result()
            result.torch_milliseconds = theirs[0].submit(workers.measure_row, name).result()
            if expected is not None:
                result.difference = float(np.linalg.norm(forecast - expected) / np.linalg.norm(expected))
    except Exception as error:  # One row's failure must not lose the report of the others.
        result.error = "".join(traceback.format_exception(error))[-3000:]
    print(result, flush=True)
    return result


def measure_rows(
    names: Sequence[str], jobs: int, with_torch: bool, wait_until_idle: Callable[[], None]
) -> list[RowResult]:
    """Gives each row, in each library, a process of its own, and keeps `jobs` rows in memory at a time."""
    results = []
    for batch in itertools.batched(names, jobs):
        with contextlib.ExitStack() as stack:

            def start_compilation(function: Callable[[str], object], name: str) -> Compilation:
                worker = stack.enter_context(workers.start_worker())  # noqa: B023
                return worker, worker.submit(function, name)

            theirs = {
                name: start_compilation(workers.compile_torch_row, name) for name in batch if with_torch
            }
            ours = {name: start_compilation(workers.compile_jax_row, name) for name in batch}
            wait([future for _, future in (*theirs.values(), *ours.values())])
            wait_until_idle()
            results += [_measure_row(name, ours[name], theirs.get(name)) for name in batch]
    return results


def measure_rows_in_one_process(names: Sequence[str]) -> list[RowResult]:
    """For a TPU, which accepts one process. Its threads compile the rows in parallel."""
    with workers.start_worker() as worker:
        worker.submit(workers.start_compilations, names)
        futures = {name: worker.submit(workers.wait_for_compilation, name) for name in names}
        wait(futures.values())
        return [_measure_row(name, (worker, futures[name]), None) for name in names]
