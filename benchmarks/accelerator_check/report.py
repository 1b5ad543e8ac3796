"""The results of an accelerator check, and their Markdown report."""

import dataclasses
import textwrap
from typing import NamedTuple

from pfg_jax.reporting.tables import Table

# Of a default forecast, in mixed precision with kernels, from PyTorch's in float32.
MAX_FORECAST_DIFFERENCE = 5e-2


class Check(NamedTuple):
    name: str
    has_passed: bool
    summary: str
    log: str = ""  # Shown if the check failed.


@dataclasses.dataclass
class RowResult:
    name: str
    milliseconds: float | None = None
    torch_milliseconds: float | None = None
    difference: float | None = None
    error: str = ""

    @property
    def has_passed(self) -> bool:
        return not self.error and (self.difference is None or self.difference <= MAX_FORECAST_DIFFERENCE)


def _format_status(has_passed: bool) -> str:
    return "passed" if has_passed else "FAILED"


def _format_row(row: RowResult) -> list:
    ratio = None
    if row.milliseconds and row.torch_milliseconds:
        ratio = f"{row.torch_milliseconds / row.milliseconds:.2f}x"
    difference = None if row.difference is None else f"{row.difference:.1e}"
    return [
        row.name,
        _format_status(row.has_passed),
        row.torch_milliseconds,
        row.milliseconds,
        ratio,
        difference,
    ]


def format_report(
    device: str, checks: list[Check], rows: list[RowResult], has_passed: bool, seconds: float
) -> str:
    check_rows = [[check.name, _format_status(check.has_passed), check.summary] for check in checks]
    row_header = ["work", "status", "PyTorch", "pfg_jax", "ratio", "difference"]
    sections = [
        f"# Accelerator check: {_format_status(has_passed)}\n",
        f"{device}. The check took {seconds:.0f} s.\n",
        Table(["check", "status", "result"], check_rows).markdown(),
    ]
    if rows:
        sections += [
            "## Speed\n",
            "Median milliseconds. PyTorch is compiled; on a GPU it uses bfloat16 and CUDA graphs. "
            "The difference is a forecast's relative L2 error from PyTorch in float32; "
            f"its limit is {MAX_FORECAST_DIFFERENCE:g}.\n",
            Table(row_header, list(map(_format_row, rows))).markdown(),
        ]
    logs = {check.name: check.log for check in checks if not check.has_passed}
    logs |= {row.name: row.error for row in rows}
    sections += [
        f"## Failure: {name}\n\n{textwrap.indent(log, '    ')}\n" for name, log in logs.items() if log
    ]
    return "\n".join(sections)
