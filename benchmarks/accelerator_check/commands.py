"""The checks that run as commands: the tests, and a short training with its evaluation."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.accelerator_check.report import Check

ROOT = Path(__file__).parents[2]
TESTS = ("tests/ops", "tests/models/test_pfgnet.py", "tests/models/test_simvp.py", "tests/test_metrics.py")
MAX_TEST_PROCESSES = 6
MAX_LOG_LENGTH = 6000
MAX_ERROR_RATIO = 0.6  # Of the trained demo's MSE to that of repeating the last frame.


def _run_module(*arguments: str) -> tuple[bool, str]:
    """Returns whether the command succeeded, and the end of its output."""
    command = [sys.executable, "-m", *arguments]
    process = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return process.returncode == 0, process.stdout[-MAX_LOG_LENGTH:].strip()


def run_tests(is_parallel: bool) -> Check:
    process_count = min(os.cpu_count() or 1, MAX_TEST_PROCESSES) if is_parallel else 0
    # The tests of another platform's formulation run on a CPU.
    selection = ("-m", "not emulated", *TESTS)
    has_passed, log = _run_module("pytest", "-q", "--tb=short", f"--numprocesses={process_count}", *selection)
    summary = log.rpartition("\n")[2]
    print(f"tests: {summary}", flush=True)
    return Check("kernel and golden tests", has_passed, summary, log)


def run_training() -> Check:
    name = "training and evaluating the demo"
    with tempfile.TemporaryDirectory() as directory:
        for command in (("train", "--config=demo"), ("eval",)):
            has_passed, log = _run_module("pfg_jax", *command, f"--workdir={directory}")
            if not has_passed:
                return Check(name, False, f"pfg {command[0]} failed", log)
        metrics = json.loads(Path(directory, "eval", "metrics.json").read_bytes())
    baseline = metrics["baselines"]["repeat_last"]["mse"]
    summary = f"MSE {metrics['mse']:.4f}; repeating the last frame gives {baseline:.4f}"
    print(f"training: {summary}", flush=True)
    return Check(name, metrics["mse"] <= MAX_ERROR_RATIO * baseline, summary, log)
