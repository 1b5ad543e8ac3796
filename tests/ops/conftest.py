"""Both back ends under one suite. Without a GPU, Triton's own interpreter runs the kernels."""

import importlib.util
import os
import sys
import types

import jax
import pytest

from pfg_jax.ops.kernels import primitive, selection

if jax.default_backend() != "gpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Before anything imports triton, as torch may.


@pytest.fixture
def kernel(monkeypatch):
    """Makes `implementation="triton"` runnable, and returns that value."""
    if jax.default_backend() == "gpu":
        if missing_requirement := selection.find_missing_requirement():
            pytest.skip(missing_requirement)
        return "triton"
    if jax.default_backend() != "cpu" or not all(map(importlib.util.find_spec, ("triton", "torch"))):
        pytest.skip("the kernels need a GPU, or triton and torch for the interpreter on a CPU")
    from tests.ops import interpreter

    sys.modules.setdefault("jax_triton", types.SimpleNamespace(triton_call=interpreter.call_kernel))
    monkeypatch.setattr(primitive, "KERNEL_PLATFORM", "cpu")
    monkeypatch.setattr(selection, "find_missing_requirement", lambda: None)
    return "triton"


@pytest.fixture(params=["xla", "triton"])
def implementation(request):
    return request.getfixturevalue("kernel") if request.param == "triton" else "xla"
