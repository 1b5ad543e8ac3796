"""Checks a GPU or TPU: kernel and golden tests, a short training, and the main benchmark rows."""

import argparse
import importlib.util
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.accelerator_check import commands, measurement, workers
from benchmarks.accelerator_check.report import format_report
from benchmarks.rows import MAIN_ROWS, ROWS, ModelRow

GPU_BYTES_PER_ROW = 5 * 2**30  # The mean over the main rows, for both libraries.


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.accelerator_check", description=__doc__)
    model_rows = [name for name, row in ROWS.items() if isinstance(row, ModelRow)]
    parser.add_argument("--rows", nargs="*", default=MAIN_ROWS, choices=model_rows, metavar="ROW")
    parser.add_argument("--jobs", type=int, help="rows that compile at once; the default fits the device")
    parser.add_argument("--output-directory", type=Path, default=Path("runs"))
    parser.add_argument("--no-torch", action="store_true", help="do not time PyTorch")
    parser.add_argument("--allow-cpu", action="store_true", help="run without an accelerator")
    return parser.parse_args()


def main() -> int:
    flags = parse_flags()
    start_time = time.perf_counter()
    # This process never initializes JAX, because a TPU accepts only one process at a time.
    with workers.start_worker() as worker:
        device = worker.submit(workers.inspect_device).result()
    if device.platform == "cpu" and not flags.allow_cpu:
        sys.exit("error: JAX finds no GPU or TPU; pass EXTRAS=dev,cuda,benchmarks or EXTRAS=dev,tpu to make")
    print(device.description, flush=True)
    is_shareable = device.platform != "tpu"
    has_torch = importlib.util.find_spec("torchvision") is not None
    with_torch = has_torch and is_shareable and not flags.no_torch
    jobs = flags.jobs or max(min(device.memory_bytes // GPU_BYTES_PER_ROW, os.cpu_count() or 1), 1)
    with ThreadPoolExecutor(2 if is_shareable else 1) as executor:
        futures = [executor.submit(commands.run_tests, is_shareable), executor.submit(commands.run_training)]

        def wait_until_idle() -> None:
            for future in futures:
                future.result()

        if is_shareable:
            rows = measurement.measure_rows(flags.rows, jobs, with_torch, wait_until_idle)
        else:
            wait_until_idle()
            rows = measurement.measure_rows_in_one_process(flags.rows)
    checks = [*device.kernel_checks, *(future.result() for future in futures)]
    has_passed = all(each.has_passed for each in checks) and all(each.has_passed for each in rows)
    report = format_report(device.description, checks, rows, has_passed, time.perf_counter() - start_time)
    path = flags.output_directory / time.strftime("accelerator-check-%Y%m%d-%H%M%S.md")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(report)
    print(f"{report}\nreport: {path}")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
