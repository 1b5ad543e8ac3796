"""Imports point down the layers and never up."""

import ast
import re
import subprocess
import sys

from tests.support import ROOT

LAYERS = [
    {"errors"},
    {"limits", "ownership", "registry", "staging"},
    {"ops", "metrics", "losses", "verification"},
    {"models", "sharding", "coordination"},
    {"data"},
    {"forecasting"},
    {"config"},
    {"runs"},
    {"training", "serving", "reporting"},
    {"evaluation"},
    {"analysis"},
    {"configs"},
    {"cli"},
    {"__main__", "__init__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pfg_jax"):
            yield from (f"{node.module}.{name.name}".split(".")[1] for name in node.names)


def test_no_import_points_up():
    files = list((ROOT / "pfg_jax").rglob("*.py"))
    assert len(files) > 50
    for file in files:
        own = file.relative_to(ROOT / "pfg_jax").parts[0].removesuffix(".py")
        assert not [part for part in imported_parts(file) if HEIGHT[part] > HEIGHT[own]], file


def test_only_the_ops_know_the_device():
    files = [file for file in (ROOT / "pfg_jax").rglob("*.py") if "ops" not in file.relative_to(ROOT).parts]
    assert not [file for file in files if re.search("on_cpu|default_backend", file.read_text())]


def test_the_functional_api_imports_no_reader_and_no_orbax():
    program = "import sys, pfg_jax as p; p.train_step, p.create_optimizer, p.PFGNet; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "pfg_jax.training.steps" in loaded
    assert not re.findall(r"orbax\S*|pfg_jax\.data\.(?:readers|sources|discovery)\S*", loaded)
