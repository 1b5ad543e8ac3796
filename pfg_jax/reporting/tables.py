"""Tables for a terminal, Markdown, CSV or a page. In each, text from users stays text."""

import csv
import dataclasses
import io
import math
import re
from collections.abc import Sequence

from tabulate import tabulate

Cell = str | float | None


def cell_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in cell)
    if cell is None or math.isnan(cell):
        return "-"
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 1e4 else f"{cell:.5g}"


@dataclasses.dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def texts(self) -> list[list[str]]:
        """The header, then the rows."""
        return [[cell_text(cell) for cell in row] for row in (self.header, *self.rows)]

    def _laid_out(self, texts: list[list[str]], style: str) -> str:
        columns = range(len(self.header))
        sides = ["left" if any(isinstance(row[i], str) for row in self.rows) else "right" for i in columns]
        return tabulate(texts[1:], texts[0], style, colalign=sides, disable_numparse=True)

    def terminal(self) -> str:
        return self._laid_out(self.texts(), "simple")

    def markdown(self) -> str:
        # An underscore inside a word means nothing to Markdown, and setting names are full of them.
        markup = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
        return (
            self._laid_out([[markup.sub(r"\\\g<0>", text) for text in row] for row in self.texts()], "pipe")
            + "\n"
        )

    def csv(self) -> str:
        def inert(cell: Cell) -> Cell:
            if not isinstance(cell, str):
                return None if cell is None or math.isnan(cell) else cell
            # A spreadsheet would run these as formulas.
            return "'" + cell_text(cell) if cell.lstrip().startswith(tuple("=+-@")) else cell_text(cell)

        csv.writer(buffer := io.StringIO()).writerows(map(inert, row) for row in (self.header, *self.rows))
        return buffer.getvalue()
