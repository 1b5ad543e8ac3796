"""One self-contained HTML page, with its pictures also saved beside it."""

import base64
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from pfg_jax.errors import InputError
from pfg_jax.ownership import Manifest
from pfg_jax.reporting.legacy_reports import find_legacy_report_files
from pfg_jax.reporting.tables import Table, cell_text
from pfg_jax.runs.files import write_files
from pfg_jax.runs.storage import located, names_in

PAGE = "report.html"


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    lines: Sequence[str] = ()
    table: Table | None = None
    pictures: dict[str, bytes] = dataclasses.field(default_factory=dict)  # By file name, PNG or GIF.


def _data_address(name: str, content: bytes) -> str:
    return f"data:image/{Path(name).suffix[1:]};base64,{base64.b64encode(content).decode()}"


def _recognize_legacy_files(manifest: Manifest) -> set[str]:
    return set() if manifest.digests else find_legacy_report_files(manifest.directory)


def resolve_report_directory(output: str | Path) -> Path:
    """Raises unless `output` is absent, empty or an earlier report."""
    directory = located(output)
    if directory.is_file():
        raise InputError(f"{directory}: is a file; --output must be a directory")
    manifest = Manifest(directory, "report")
    names = sorted(name for name in names_in(directory) if not name.startswith("."))
    if names and not manifest.digests and not find_legacy_report_files(directory):
        raise InputError(
            f"{directory}: is not a report of pfg_jax and contains {names[0]}; choose another --output"
        )
    return directory


def check_report_replaceable(directory: Path, name_pattern: str) -> None:
    """Raises if a user's file matches `name_pattern`, a regular expression for the report's file names."""
    manifest = Manifest(directory, "report")
    names = [name for name in sorted(names_in(directory)) if name == PAGE or re.fullmatch(name_pattern, name)]
    manifest.check_replaceable(names, _recognize_legacy_files(manifest))


def write_report(
    directory: Path, title: str, sections: Sequence[Section], attachments: Mapping[str, bytes] | None = None
) -> Path:
    """Writes `attachments`, the sections' pictures and the page, and returns the page's path."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template(PAGE).render(
        title=title, sections=sections, address=_data_address, text=cell_text
    )
    files = dict(attachments or {})
    for section in sections:
        files |= section.pictures
    files[PAGE] = page.encode()
    manifest = Manifest(directory, "report")
    write_files(manifest, files, _recognize_legacy_files(manifest))
    return directory / PAGE
