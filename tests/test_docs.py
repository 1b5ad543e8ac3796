"""The manual's Python runs, its commands parse, and its links lead somewhere."""

import inspect
import re
import shlex
import shutil

import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.cli.parser import parse
from pfg_jax.config.models import MODELS
from pfg_jax.config.options import Options
from pfg_jax.forecasting.scores import SCORES
from pfg_jax.losses import LOSSES
from pfg_jax.serving.exporting import export
from pfg_jax.serving.forecaster import Forecaster
from tests.support import ROOT, saved_run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_python_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    workdir, data = saved_run(tmp_path)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(workdir, "runs/a")
    np.save("past.npy", np.load(data)[:2])
    np.save("frames.npy", np.load(data))
    for registry in (MODELS, LOSSES, SCORES):
        monkeypatch.setattr(registry, "_added", {})
    if "model.jax" in "".join(python_blocks(page)):
        export(workdir, "model.jax")
    names = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(block, names)
    assert np.isfinite(names["future"]).all()


def test_every_command_has_real_flags_and_settings(monkeypatch):
    monkeypatch.setattr(MODELS, "_added", {})
    exec(python_blocks(ROOT / "docs" / "extending.md")[0], {"__name__": "__main__"})
    manual = "".join(page.read_text() for page in PAGES)
    commands = re.findall(r"^[ $]*pfg (.+)$", manual, re.MULTILINE)
    assert len(commands) > 15
    for command in commands:
        flags = parse(shlex.split(command.replace("$beta", "-1"), comments=True))
        if getattr(flags, "config", None):
            Options.from_config(pfg.load_config(flags.config, flags.overrides))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_public_function_documents_its_arguments():
    shared = {"prediction", "target"}  # Their module's docstring describes them.
    named = [(name, getattr(pfg, name)) for name in pfg.__all__] + [("Forecaster", Forecaster.__call__)]
    named += [(name, getattr(pfg.ops, name)) for name in pfg.ops.__all__]
    named += [(name, getattr(pfg.metrics, name)) for name in ("psnr", "ssim")]
    named += [
        (name, getattr(pfg.verification, name)) for name in ("contingency", "fractions", "power_spectrum")
    ]
    functions = [(name, each) for name, each in named if callable(each) and not inspect.isclass(each)]
    assert len(functions) > 25
    for name, function in functions:
        arguments = set(inspect.signature(function).parameters) - shared - {"self"}
        assert not [each for each in arguments if f"{each}: " not in function.__doc__], name
