import gc
import os
from pathlib import Path

import pytest

from pfg_jax.cli.process import configure_jax

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Tests start processes of their own.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Compiling is most of the time that tests take.
# Several tests compare runs bit for bit, which a GPU gives only on request.
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
configure_jax()
gc.set_threshold(700, 10, 1000)  # Full collections would walk through every program traced so far.


@pytest.fixture
def trace_for(monkeypatch):
    """Returns a function that makes the ops trace another platform's formulation, which then runs here."""
    import jax

    def set_platform(platform):
        jax.clear_caches()
        monkeypatch.setattr(jax, "default_backend", lambda: platform)

    yield set_platform
    jax.clear_caches()


@pytest.fixture
def as_on_accelerator(trace_for):
    trace_for("gpu")


EMULATED_PLATFORMS = [pytest.param(platform, marks=pytest.mark.emulated) for platform in ("gpu", "tpu")]


@pytest.fixture(params=["local", *EMULATED_PLATFORMS], ids="{} formulation".format)
def formulation(request):
    if request.param != "local":
        request.getfixturevalue("trace_for")(request.param)
