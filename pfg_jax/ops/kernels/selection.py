"""Decides, while a function is traced, whether a fused op may use its kernel."""

import contextlib
import importlib.util
import os
import re
from collections.abc import Iterator
from typing import Literal, get_args

import jax

from pfg_jax.errors import InputError
from pfg_jax.ops.kernels import verification
from pfg_jax.ops.kernels.specs import KERNELS

Implementation = Literal["auto", "xla", "triton"]
MIN_COMPUTE_CAPABILITY = 8  # Triton's own minimum, and the first with bfloat16.

# JAX caches traces separately for each value of this context.
_KERNELS_ENABLED = jax.make_user_context(default_value=True)


@contextlib.contextmanager
def disable_kernels() -> Iterator[None]:
    """Makes every op use its plain version inside the block, regardless of `implementation`."""
    with _KERNELS_ENABLED(False):
        yield


def check_implementation(implementation: str) -> None:
    if implementation not in get_args(Implementation):
        raise InputError(f"implementation must be auto, xla or triton, not {implementation!r}")


def find_missing_requirement() -> str | None:
    """Returns the reason why no kernel can run in this process, or None if they can."""
    device = jax.local_devices()[0]
    major_version = getattr(device, "compute_capability", "").partition(".")[0]  # AMD's is a name.
    if not major_version.isdecimal() or int(major_version) < MIN_COMPUTE_CAPABILITY:
        return f"they need an NVIDIA GPU of compute capability {MIN_COMPUTE_CAPABILITY}.0 or more"
    if importlib.util.find_spec("jax_triton") is None:
        return "they need jax-triton, which the cuda extra installs"
    return None


def _is_determinism_requested() -> bool:
    flags = os.environ.get("XLA_FLAGS", "")
    return bool(re.search(r"--xla_gpu_deterministic_ops(=true|=1)?(\s|$)", flags, re.IGNORECASE))


def select_kernel(op: str, implementation: Implementation, unsupported_reason: str | None = None) -> bool:
    """Returns whether `op` uses its kernel when it is lowered for a GPU.

    Args:
        op: A key of `KERNELS`.
        implementation: With "auto", the first call on a GPU verifies the kernel.
        unsupported_reason: Why the kernel cannot take the caller's arrays, if it cannot.

    Raises:
        InputError: If `implementation` is "triton" and the kernel cannot run.
    """
    check_implementation(implementation)
    if implementation == "xla" or not _KERNELS_ENABLED.value:
        return False
    missing_requirement = find_missing_requirement()
    if implementation == "triton":
        if missing_requirement:
            raise InputError(f"implementation=triton cannot run the kernels: {missing_requirement}; use auto")
        if unsupported_reason:
            raise InputError(f"implementation=triton cannot run {op}: {unsupported_reason}; use auto")
        return True
    if missing_requirement or unsupported_reason or not KERNELS[op].is_default:
        return False
    if _is_determinism_requested() and not KERNELS[op].is_deterministic:
        return False
    return verification.get_verdict(op).passed
