"""Recognizes the report files of releases that wrote no manifest, by comparison with `report.html`."""

import base64
import csv
import html
import json
import re
from pathlib import Path

from pfg_jax.reporting.tables import cell_text

GENERATOR_TAG = '\n<meta name="generator" content="pfg_jax">\n'
METRICS_KEYS = {"step", "windows", "horizon", "per_lead", "baselines", "notes"}
CSV_NAMES = ("scores.csv", "sequences.csv", "compare.csv", "seeds.csv")
Rows = list[list[str]]


def find_legacy_report_files(directory: Path) -> set[str]:
    """Returns the page and the files whose content it repeats."""
    page = _read_text(directory / "report.html")
    if GENERATOR_TAG not in page or not page.endswith("</html>"):
        return set()
    names = {"report.html"}
    for name, encoded in re.findall(r'<img alt="[^"]*: (\w+\.\w+)" src="data:[^,]*,([^"]*)">', page):
        path = directory / name
        if path.is_file() and base64.b64encode(path.read_bytes()).decode() == encoded:
            names.add(name)
    if _matches_metrics(_read_text(directory / "metrics.json"), page):
        names.add("metrics.json")
    tables = _parse_html_tables(page)
    for name in CSV_NAMES:
        if any(_matches_csv(_read_text(directory / name), table) for table in tables):
            names.add(name)
    if _parse_markdown_table(_read_text(directory / "compare.md")) in tables:
        names.add("compare.md")
    return names


def _read_text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""


def _parse_html_tables(page: str) -> list[Rows]:
    return [
        [
            [html.unescape(cell) for cell in re.findall(r"<t[hd]>(.*?)</t[hd]>", row)]
            for row in re.findall(r"<tr>(.*?)</tr>", table)
        ]
        for table in re.findall(r"<table>(.*?)</table>", page, re.DOTALL)
    ]


def _parse_markdown_table(text: str) -> Rows:
    lines = text.splitlines()
    del lines[1:2]  # The alignment row.
    return [
        [re.sub(r"\\(.)", r"\1", cell.strip()) for cell in re.findall(r"(?:\\.|[^|\\])+", line)]
        for line in lines
    ]


def _matches_metrics(text: str, page: str) -> bool:
    try:
        metrics = json.loads(text)
        summary = "<p>Step {step:,}, on {windows:,} window(s) of {horizon} forecast".format_map(metrics)
    except (ValueError, KeyError, TypeError):
        return False
    return metrics.keys() >= METRICS_KEYS and summary in page and text == json.dumps(metrics, indent=2) + "\n"


def _matches_csv(text: str, table: Rows) -> bool:
    try:
        rows = list(csv.reader(text.splitlines()))
        return all(
            expected in (cell.removeprefix("'"), _format_number(cell))
            for row, expected_row in zip(rows, table, strict=True)
            for cell, expected in zip(_merge_deviations(rows[0], row), expected_row, strict=True)
        )
    except (ValueError, IndexError, csv.Error):
        return False


def _format_number(cell: str) -> str:
    """Formats a CSV cell as the page does. Text is returned unchanged."""
    try:
        return cell_text(int(cell) if cell.lstrip("-").isdecimal() else float(cell or "nan"))
    except ValueError:
        return cell


def _merge_deviations(header: list[str], row: list[str]) -> list[str]:
    """`seeds.csv` has two columns where the page has "mean ± deviation"."""
    cells: list[str] = []
    for title, cell in zip(header, row, strict=True):
        if not title.endswith(" deviation"):
            cells.append(cell)
        elif cell not in ("", title):
            cells[-1] = f"{_format_number(cells[-1])} ± {cell_text(float(f'{float(cell):.2g}'))}"
    return cells
