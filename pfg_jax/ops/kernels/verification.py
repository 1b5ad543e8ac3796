"""Compares a kernel and its gradients with the plain op on the local device, and caches the verdict."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs

from pfg_jax.errors import InputError
from pfg_jax.ops.kernels.differentiation import KernelCall, call_kernel
from pfg_jax.ops.kernels.specs import Example, import_kernel_module
from pfg_jax.staging import staged

# Of the relative L2 error of each result and gradient, by the narrowest input dtype.
TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2}
LIBRARIES = ("jax", "jaxlib", "jax-triton", "triton")
OPS_DIRECTORY = Path(__file__).parents[1]
# The examples run once, so autotuning would only delay the verdict.
COMPILER_OPTIONS: dict[str, Any] = {"xla_gpu_autotune_level": 0}


class Verdict(NamedTuple):
    passed: bool
    detail: str


def _evaluate(function: Callable[..., Any], arrays: tuple[Any, ...], cotangent: Any) -> Any:
    """Returns the result and the gradients."""

    def evaluate(arrays: tuple[Any, ...], cotangent: Any) -> Any:
        result, pullback = jax.vjp(function, *arrays)
        return result, pullback(cotangent)

    return jax.device_get(jax.jit(evaluate, compiler_options=COMPILER_OPTIONS)(arrays, cotangent))


def _compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return np.inf
    difference = np.linalg.norm(actual.astype(np.float64) - expected)
    return float(difference / max(np.linalg.norm(expected), np.finfo(np.float32).tiny))


def _find_mismatch(op: str, example: Example) -> str | None:
    call = KernelCall(op, tuple(example.options.items()), is_kernel_required=True)
    rng = np.random.default_rng(0)
    result_types = jax.eval_shape(call.compute_plain, *example.arrays)
    cotangent = jax.tree.map(lambda like: rng.standard_normal(like.shape).astype(like.dtype), result_types)
    float32_inputs = jax.tree.map(lambda array: array.astype(np.float32), (example.arrays, cotangent))
    with ThreadPoolExecutor(1) as executor:
        reference = executor.submit(_evaluate, call.compute_plain, *float32_inputs)
        actual = _evaluate(lambda *arrays: call_kernel(call, arrays), example.arrays, cotangent)
    errors = jax.tree.map(_compute_relative_error, actual, reference.result())
    inputs = jax.tree.leaves(example.arrays)
    dtype = "bfloat16" if any(array.dtype == jnp.bfloat16 for array in inputs) else "float32"
    named_errors = {"the result": errors[0]}
    named_errors |= {f"the gradient of input {index}": error for index, error in enumerate(errors[1])}
    for name, tree in named_errors.items():
        for error in jax.tree.leaves(tree):
            if not error <= TOLERANCES[dtype]:
                return (
                    f"{name} differs from the plain op's by {error:.2g} (tolerance {TOLERANCES[dtype]:g}) "
                    f"for {dtype} input of shape {inputs[0].shape}"
                )
    return None


def compare_with_plain_op(op: str) -> Verdict:
    """Runs every example of `op`. Errors of compilation and execution propagate."""
    examples = import_kernel_module(op).make_examples()
    # New threads compile in parallel, and are outside the caller's trace, mesh and default device.
    with ThreadPoolExecutor(len(examples)) as executor:
        mismatches = list(executor.map(functools.partial(_find_mismatch, op), examples))
    for mismatch in filter(None, mismatches):
        return Verdict(False, mismatch)
    return Verdict(True, f"matches the plain op on {len(examples)} examples")


@functools.cache
def _hash_source() -> str:
    """Covers all ops, because kernels and plain versions share helper modules."""
    contents = (path.read_bytes() for path in sorted(OPS_DIRECTORY.rglob("*.py")))
    return hashlib.sha256(b"".join(contents)).hexdigest()


def describe_environment() -> dict[str, str]:
    """Returns everything on which a verdict depends."""
    device = jax.local_devices()[0]
    versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    runtime = device.client.platform_version
    return {"device": device.device_kind, "runtime": runtime, "source": _hash_source(), **versions}


def _get_cache_path(op: str) -> Path:
    digest = hashlib.sha256(json.dumps(describe_environment()).encode()).hexdigest()
    return platformdirs.user_cache_path("pfg_jax") / "kernels" / f"{op}-{digest[:32]}.json"


def _load_or_compute_verdict(op: str) -> Verdict:
    path = _get_cache_path(op)
    with contextlib.suppress(OSError, ValueError, TypeError):  # A missing or corrupt entry is recomputed.
        return Verdict(**json.loads(path.read_bytes()))
    verdict = compare_with_plain_op(op)
    # The cache directory may be read-only.
    with contextlib.suppress(InputError), staged(path, overwrite=True) as temporary_path:
        temporary_path.write_text(json.dumps(verdict._asdict()))
    return verdict


@functools.cache
def get_verdict(op: str) -> Verdict:
    """Returns whether the kernel of `op` is correct on the local device, and logs the reason if not."""
    try:
        verdict = _load_or_compute_verdict(op)
    except Exception as error:  # Triton, ptxas and XLA share no exception type.
        # This verdict is not stored: its cause, such as a full device or an old ptxas, may be temporary.
        message = " ".join(str(error).split())
        verdict = Verdict(False, f"it failed to compile or run: {type(error).__name__}: {message[-300:]}")
    if not verdict.passed:
        logging.getLogger(__name__).warning("kernel %s is replaced by plain XLA: %s", op, verdict.detail)
    return verdict
