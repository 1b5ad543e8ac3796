"""The kernels compile for an H100 with the installed jax-triton and Triton. This needs no GPU."""

import importlib.metadata
import json

import pytest

from pfg_jax.ops.kernels.specs import KERNELS
from tests.support import finish, start


@pytest.mark.emulated
def test_every_kernel_lowers_for_sm_90_without_spills():
    if not list(importlib.metadata.distributions(name="jax-triton")):
        pytest.skip("needs the cuda extra")
    environment = {
        "TRITON_INTERPRET": "0",
        "XLA_FLAGS": "",
        "PYTHONWARNINGS": "error::DeprecationWarning:pfg_jax",
    }
    output = finish(start([], module="tests.ops.lower_kernels", **environment))
    result = json.loads(output.splitlines()[-1])
    assert set(result["calls"]) > set(KERNELS)
    assert min(result["calls"].values()) >= 2  # Forward and backward.
    assert len(result["spills"]) > 2 * len(KERNELS)
    assert not [kernel for kernel, spilled_bytes in result["spills"] if spilled_bytes]
    assert result["has_fusion"]
