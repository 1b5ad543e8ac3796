import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def project(tmp_path):
    """A directory whose .venv was made by this interpreter, and is fully installed."""
    for name in ("Makefile", "setup.cfg", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    (tmp_path / ".venv" / "installed-dev").touch()
    return tmp_path


def plan_install(directory, python):
    command = ["make", "--dry-run", "--silent", "install", f"PYTHON={python}", "EXTRAS=dev"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_a_missing_interpreter_is_reported_in_one_line(project):
    process = plan_install(project, "python0.1")
    (line,) = process.stderr.splitlines()
    assert process.returncode and "python0.1 was not found" in line


def test_only_a_venv_of_another_interpreter_is_replaced(project):
    assert plan_install(project, sys.executable).stdout == ""
    other = project / "other-python"
    other.write_text("#!/bin/sh\necho /other 3.14.0\n")
    other.chmod(0o755)
    commands = plan_install(project, other).stdout
    assert "venv --clear" in commands and "pip install" in commands
