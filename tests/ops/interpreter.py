"""Runs a Triton kernel in Triton's interpreter, with the interface of `jax_triton.triton_call`."""

import threading
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

LOCK = threading.Lock()  # The interpreter keeps its program index in a global.
_create_dot = interpreter.InterpreterBuilder.create_dot
_cast = interpreter.InterpreterBuilder.cast_impl


def create_bfloat16_dot(builder, a, b, *arguments):
    """The interpreter stores bfloat16 as uint16, and would multiply those integers."""
    if a.dtype == tl.bfloat16:
        a, b = (interpreter.TensorHandle(x.data.view(jnp.bfloat16).astype("f"), tl.float32) for x in (a, b))
    return _create_dot(builder, a, b, *arguments)


def cast_with_rounding(builder, source, dtype):
    """The interpreter truncates to bfloat16, where a GPU rounds to the nearest value."""
    if source.dtype.scalar == tl.float32 and dtype.scalar == tl.bfloat16:
        return interpreter.TensorHandle(source.data.astype(jnp.bfloat16).view(np.uint16), tl.bfloat16)
    return _cast(builder, source, dtype)


def call_kernel(
    *arguments, kernel, out_type, grid, name, num_stages, backend_options, num_warps=4, **constants
):
    result_types, result_tree = jax.tree.flatten(out_type)
    refs = [argument for argument in arguments if isinstance(argument, jax.Ref)]  # They come last.
    arrays = [argument[...] for argument in arguments]
    output_types = [jax.ShapeDtypeStruct(like.shape, like.dtype) for like in (*refs, *result_types)]

    def run(*arrays):
        results = [np.full(like.shape, np.nan, like.dtype) for like in result_types]
        tensors = [
            torch.tensor(np.array(x, np.float32)).to(getattr(torch, x.dtype.name))
            for x in (*arrays, *results)
        ]
        patch = mock.patch.multiple(
            interpreter.InterpreterBuilder, create_dot=create_bfloat16_dot, cast_impl=cast_with_rounding
        )
        with LOCK, patch, np.errstate(invalid="ignore", over="ignore"):
            kernel[grid](*tensors, **constants)
        outputs = zip(tensors[-len(output_types) :], output_types, strict=True)
        return [tensor.float().numpy().astype(like.dtype) for tensor, like in outputs]

    outputs = jax.pure_callback(run, output_types, *arrays)
    for ref, value in zip(refs, outputs, strict=False):
        ref[...] = value
    return result_tree.unflatten(outputs[len(refs) :])
