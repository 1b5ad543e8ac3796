from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.accelerator_check import measurement, workers
from benchmarks.accelerator_check.report import Check, RowResult, format_report
from tests.support import finish, start


def make_compilation(executor, result):
    future = Future()
    (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
    return executor, future


@pytest.mark.parametrize(
    ("forecast", "has_passed"),
    [(np.full(4, 1.01), True), (np.full(4, 1.2), False), (np.full(4, np.nan), False), (MemoryError(), False)],
)
def test_a_row_fails_if_it_raises_or_differs_from_pytorch(monkeypatch, forecast, has_passed):
    monkeypatch.setattr(workers, "measure_row", lambda _: 2.0)
    with ThreadPoolExecutor(1) as executor:
        compilations = make_compilation(executor, forecast), make_compilation(executor, np.ones(4))
        assert measurement._measure_row("row", *compilations).has_passed == has_passed


def test_the_report_has_ratios_and_only_the_logs_of_failures():
    checks = [
        Check("tests", True, "3 passed", "passing log"),
        Check("training", False, "a | b", "failing log"),
    ]
    rows = [RowResult("fast", 2.0, 9.0, 0.01), RowResult("broken", error="Traceback")]
    report = format_report("1 x GPU", checks, rows, False, 61.0)
    assert report.startswith("# Accelerator check: FAILED")
    assert "4.50x" in report and r"a \| b" in report
    assert "    failing log" in report and "    Traceback" in report and "passing log" not in report


def test_the_check_refuses_a_machine_without_an_accelerator(tmp_path):
    process = start([f"--output-directory={tmp_path}"], module="benchmarks.accelerator_check")
    assert "JAX finds no GPU or TPU" in finish(process, status=1)
    assert not list(tmp_path.iterdir())
