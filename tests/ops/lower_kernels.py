"""Compiles every kernel for sm_90 through jax-triton, and prints its registers and spilled bytes as JSON.

It runs in a process of its own, because the other tests put Triton in interpreter mode.
"""

import json
import tempfile
from pathlib import Path

import jax

from benchmarks import compiling
from benchmarks.rows import ROWS
from pfg_jax.ops.kernels import specs
from pfg_jax.ops.kernels.differentiation import KernelCall, call_kernel


def lower_example(op, example):
    call = KernelCall(op, tuple(example.options.items()), is_kernel_required=True)

    def evaluate(arrays):
        result, pullback = jax.vjp(lambda arrays: call_kernel(call, arrays), arrays)
        return result, pullback(result)

    return jax.jit(evaluate).trace(example.arrays).lower(lowering_platforms=("cuda",)).as_text()


def main():
    with tempfile.TemporaryDirectory() as directory, compiling.emulate_h100(Path(directory)) as devices:
        calls = {}
        for op in specs.KERNELS:
            programs = [lower_example(op, each) for each in specs.import_kernel_module(op).make_examples()]
            calls[op] = min(program.count("custom_call @triton_kernel_call") for program in programs)
        # Real sizes, inside the training step's shard_map and loop.
        for name in ("kth20-step", "fgdfpn-step"):
            calls[name] = (
                compiling.lower_row(ROWS[name], devices, "auto").as_text().count("@triton_kernel_call")
            )
        files = list(Path(directory).rglob("*.ptx"))
        spills = [(path.stem, compiling.count_registers_and_spills(path)[1]) for path in files]
        has_fusion = all("enable_fp_fusion=True" in path.with_name("config").read_text() for path in files)
    print(json.dumps({"calls": calls, "spills": spills, "has_fusion": has_fusion}))


if __name__ == "__main__":
    main()
