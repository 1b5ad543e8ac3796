"""eval, analyze and compare replace only the unmodified files of an earlier report."""

import importlib
import json
import re
import shutil

import pytest

import pfg_jax as pfg
from pfg_jax.analysis import analyze
from pfg_jax.reporting.report import Section, write_report
from pfg_jax.runs import files
from tests.ownership.support import (
    USER_CONTENT,
    assert_refused_without_changes,
    fail_if_called,
    write_user_file,
)
from tests.support import SAVED_RUNS, saved_run

evaluation = importlib.import_module("pfg_jax.evaluation.evaluate")
pytestmark = pytest.mark.xdist_group("report_ownership")
RUN = SAVED_RUNS / "format_1" / "pfgnet"
DATA = SAVED_RUNS / "kelvin.npy"
MANIFEST = ".pfg_jax-report.json"
EVALUATION_FILES = ["report.html", "metrics.json", "scores.csv", "forecast.png", "forecast.gif"]


@pytest.fixture(scope="module")
def evaluated_run(tmp_path_factory):
    workdir, _ = saved_run(tmp_path_factory.mktemp("evaluated"))
    pfg.evaluate(workdir, data=DATA, quiet=True)
    return workdir


@pytest.fixture(params=["current", "legacy"])
def report_directory(request, evaluated_run, tmp_path):
    """The default report directory of a run at `tmp_path / "run"`. A legacy report has no manifest."""
    (directory,) = shutil.copytree(evaluated_run, tmp_path / "run").glob("eval/*")
    if request.param == "legacy":
        (directory / MANIFEST).unlink(missing_ok=True)
    return directory


def test_eval_does_not_replace_user_report(output_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "score_run", fail_if_called)
    for name in ("report.html", "metrics.json", "scores.csv"):
        write_user_file(output_directory / name)
    with assert_refused_without_changes(tmp_path, "metrics.json"):
        pfg.evaluate(RUN, data=DATA, output=output_directory)


@pytest.mark.parametrize("name", [*EVALUATION_FILES, "sequences.csv", MANIFEST])
def test_eval_does_not_replace_user_file_in_own_report(report_directory, tmp_path, monkeypatch, name):
    monkeypatch.setattr(evaluation, "score_run", fail_if_called)
    write_user_file(report_directory / name)
    # Without its page, none of a legacy report's files is recognized.
    with assert_refused_without_changes(tmp_path, report_directory if name == "report.html" else name):
        pfg.evaluate(tmp_path / "run", data=DATA)


def test_eval_does_not_replace_symlink(report_directory, tmp_path):
    link = report_directory / "scores.csv"
    link.symlink_to(link.rename(tmp_path / "scores.csv"))
    with assert_refused_without_changes(tmp_path, "scores.csv"):
        pfg.evaluate(tmp_path / "run", data=DATA)


def test_eval_replaces_own_report_and_keeps_other_files(report_directory, tmp_path):
    notes = write_user_file(report_directory / "notes.txt")
    pfg.evaluate(tmp_path / "run", data=DATA, thresholds=[288], quiet=True)
    assert "csi_288" in json.loads((report_directory / "metrics.json").read_text())
    assert notes.read_bytes() == USER_CONTENT


def test_early_check_covers_every_file_of_an_evaluation(evaluated_run):
    names = {path.name for path in evaluated_run.glob("eval/*/*")} - {MANIFEST, "report.html"}
    assert {name for name in names if re.fullmatch(evaluation.FILE_PATTERN, name)} == names


@pytest.mark.parametrize("model", ["pfgnet", "fgdfpn"])
def test_analyze_checks_each_of_its_files_early(tmp_path, monkeypatch, model):
    workdir, data = saved_run(tmp_path, model)
    directory = analyze.analyze(workdir, data=data).parent
    monkeypatch.setattr(analyze, "_subject", fail_if_called)
    for path in list(directory.glob("[!.]*")):
        content = path.read_bytes()
        write_user_file(path)
        with assert_refused_without_changes(directory, path.name):
            analyze.analyze(workdir, data=data)
        path.write_bytes(content)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_compare_replaces_only_its_own_files(output_directory, tmp_path, is_legacy):
    second_run, _ = saved_run(tmp_path / "a|b_")
    config = json.loads((second_run / "config.json").read_text())
    (second_run / "config.json").write_text(json.dumps(config | {"seed": 1}))
    pfg.compare([RUN, second_run], output_directory)
    if is_legacy:
        (output_directory / MANIFEST).unlink()
    pfg.compare([RUN], output_directory)
    pfg.compare([second_run, RUN], output_directory)
    write_user_file(output_directory / "seeds.csv")
    with assert_refused_without_changes(tmp_path, "seeds.csv"):
        pfg.compare([RUN, second_run], output_directory)


@pytest.mark.parametrize("completed_write_count", range(4))
def test_interrupted_report_does_not_block_rerun(output_directory, monkeypatch, completed_write_count):
    def write_version(version):
        section = Section("Pictures", pictures={"a.png": version, "b.png": version})
        write_report(output_directory, "Report", [section])

    def write_or_interrupt(path, content):
        if next(write_indices) == completed_write_count:
            raise KeyboardInterrupt
        write_bytes(path, content)

    write_bytes = files.write_bytes
    for version in (b"first", b"second"):
        write_indices = iter(range(4))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(files, "write_bytes", write_or_interrupt)
            write_version(version)
    write_version(b"third")
    assert (output_directory / "b.png").read_bytes() == b"third"
