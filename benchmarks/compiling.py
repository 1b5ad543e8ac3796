"""Compiles rows for an H100 with XLA's real GPU compiler, on a machine that need not have one.

Nothing is autotuned or run, so the figures predict a GPU's work and do not measure its time.
"""

import contextlib
import functools
import importlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks import timing
from benchmarks.launches import launches
from benchmarks.rows import ROWS, OperatorRow, Row, per_pixel_against_twin
from pfg_jax.ops import chunks, kernels
from pfg_jax.ops.kernels import selection, verification
from pfg_jax.reporting.tables import Table
from pfg_jax.sharding import AXIS, Devices

H100 = {
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "threads_per_core_limit": 2048,
    "core_count": 132,
    "fpus_per_core": 128,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_978_434_048,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "cuda_compute_capability": "{ major: 9 }",
}


@contextlib.contextmanager
def emulate_h100(kernel_folder: Path) -> Iterator[Devices]:
    """While this lasts, the package traces what it would on that card."""
    # XLA takes the first assembler on the path, and a system's own may be too old for Triton's output.
    assembler = Path(next(iter(importlib.import_module("nvidia.cu13").__path__))) / "bin"
    os.environ["PATH"] = f"{assembler}{os.pathsep}{os.environ['PATH']}"
    os.environ["JAX_TRITON_DUMP_DIR"] = str(kernel_folder)
    import jax_triton

    card = " ".join(f"{name}: {value}" for name, value in H100.items())
    target = f"""gpu_device_info {{ {card} }} platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }}
        device_description_str: "NVIDIA H100 80GB HBM3" """
    topology = topologies.get_topology_desc("h100", "cuda", target_config=target, topology="1x1x1")
    for_h100 = functools.partial(jax_triton.triton_call, compute_capability=90)
    with (
        mock.patch.object(jax, "default_backend", lambda: "gpu"),
        mock.patch.object(selection, "find_missing_requirement", lambda: None),
        mock.patch.object(verification, "get_verdict", lambda _: verification.Verdict(True, "assumed")),
        mock.patch.object(chunks, "steps_per_call", lambda _: 1),
        mock.patch.object(jax_triton, "triton_call", for_h100),
    ):
        yield Devices(Mesh(np.array(topology.devices), (AXIS,)))


def _call_and_arguments(
    row: Row, devices: Devices, implementation: kernels.Implementation
) -> tuple[Any, Any]:
    like = jax.ShapeDtypeStruct
    if isinstance(row, OperatorRow):
        inputs = [like(shape, np.float32) for shape in row.shapes]
        return timing.operator_call(row.backward, implementation), (inputs,)
    run = row.run(implementation)
    variables = run.pipeline.abstract_variables
    if row.trains:
        stepper, first_state = timing.stepping(run, devices)
        state = jax.eval_shape(first_state, variables)
        return stepper.compiled, (state, like((), np.int32), timing.abstract_batches(run, row.batch))
    packed = run.pipeline.packed(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), variables))
    return timing.forecasting(run, devices), (
        packed,
        like((row.batch, *run.pipeline.example.shape[1:]), np.float32),
    )


def lower_row(row: Row, devices: Devices, implementation: kernels.Implementation) -> jax.stages.Lowered:
    call, arguments = _call_and_arguments(row, devices, implementation)
    replicated = NamedSharding(devices.mesh, PartitionSpec())
    return call.lower(
        *jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=replicated), arguments)
    )


def count_registers_and_spills(ptx: Path) -> tuple[int, int]:
    command = ["ptxas", "--verbose", "--gpu-name=sm_90a", f"--output-file={ptx}.cubin", str(ptx)]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    registers, spilled = (
        re.findall(rf"(\d+) {what}", report) for what in ("registers", "bytes spill stores")
    )
    return max(map(int, registers)), sum(map(int, spilled))


def compile_only(names: list[str], implementation: kernels.Implementation, largest: int) -> None:
    print(f"compiled for an H100 with jax {jax.__version__}; nothing is run")
    rows: list[list] = []
    moved: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder, emulate_h100(Path(folder)) as devices:
        for name in names:
            compiled: Any = lower_row(ROWS[name], devices, implementation).compile()
            found = sorted(launches(compiled.as_text()), key=lambda launch: -launch.moved)
            moved[name] = sum(launch.moved for launch in found) / 1e9
            memory, sums = compiled.memory_analysis().temp_size_in_bytes, max(launch.sums for launch in found)
            rows.append([name, len(found), round(moved[name], 2), round(memory / 2**30, 2), sums])
            print(f"{name}: {len(found):,} launches move {moved[name]:.2f} GB", flush=True)
            for launch in found[:largest]:
                print(f"{launch.moved / 1e6:8,.0f} MB  {launch.name:36} {launch.origin[-70:]}")
        usage = [count_registers_and_spills(ptx) for ptx in Path(folder).rglob("*.ptx")]
    header = [
        "work",
        "launches",
        "GB moved",
        "GiB of working memory",
        "most sums a launch",
        "a pixel, to its twin",
    ]
    print(Table(header, [[*row, per_pixel_against_twin(row[0], moved)] for row in rows]).terminal())
    if usage:
        registers, spilled = zip(*usage, strict=True)
        print(
            f"{len(usage)} Triton kernels: at most {max(registers)} registers; {sum(spilled)} bytes spilled"
        )
