"""The process's settings, the manual's Slurm script, and the limits under caps on memory and time."""

import argparse
import os
import re
import subprocess
import sys

import h5py
import jax
import netCDF4
import numpy as np
import pytest

from pfg_jax.cli.process import configure_jax, join_hosts
from tests.support import ROOT, saved, saved_run, waves


def test_the_cache_is_bounded_and_a_file_of_flags_is_kept(tmp_path, monkeypatch):
    (tmp_path / "flags").write_text("--xla_force_host_platform_device_count=3")
    monkeypatch.setattr(os, "environ", {"XLA_FLAGS": str(tmp_path / "flags")})
    configure_jax()
    assert os.environ["XLA_FLAGS"] == str(tmp_path / "flags") and "JAX_NUM_CPU_DEVICES" not in os.environ
    assert 0 < int(os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"]) <= 2**31


@pytest.mark.parametrize(("visible", "asked"), [("2", [0]), ("0,1,2,3", None), ("", None)])
def test_a_task_that_sees_one_gpu_asks_for_that_one(monkeypatch, visible, asked):
    calls = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(jax.distributed, "initialize", lambda **given: calls.append(given))
    join_hosts(argparse.Namespace(distributed=True, coordinator=None, processes=None, process_id=None))
    assert calls == [{"local_device_ids": asked}]


@pytest.mark.parametrize(
    ("coordinator", "expected"),
    [
        ("node-0:1234", None),
        ("localhost.example.org:1234", None),
        ("localhost:1234", "localhost:1234"),
        ("127.0.0.1:1234", "127.0.0.1:1234"),
        ("[::1]:1234", "[::1]:1234"),
        ("192.0.2.1:1234", "192.0.2.1:1234"),
    ],
)
def test_coordinator_binds_to_all_interfaces_only_for_a_host_name(monkeypatch, coordinator, expected):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: calls.append(options))
    join_hosts(argparse.Namespace(distributed=False, coordinator=coordinator, processes=2, process_id=0))
    assert [call["coordinator_bind_address"] for call in calls] == [expected]


@pytest.mark.parametrize(("status", "requeued"), [(143, True), (0, False), (1, False)])
def test_the_slurm_script_requeues_only_a_run_that_was_stopped(tmp_path, status, requeued):
    (script,) = re.findall(
        r"```bash\n(#!/bin/bash\n#SBATCH.*?)```", (ROOT / "docs/training.md").read_text(), re.S
    )
    for name, body in (("srun", f"exit {status}"), ("scontrol", 'echo "scontrol $@"')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SLURM_JOB_ID": "7"}
    done = subprocess.run(
        ["bash", "-c", script], env=environment, capture_output=True, text=True, check=False
    )
    assert (done.stdout == "scontrol requeue 7\n", done.returncode) == (requeued, status)
    assert "#SBATCH --requeue" in script and "--gpus-per-task" not in script


# What Orbax leaves behind, on some days, when one of many arrays fails.
ABANDONED = """
import asyncio, gc
from pfg_jax.cli.process import quieten_orbax

async def write(seconds):
    await asyncio.sleep(seconds)
    raise ValueError("the disk is full")

class LateWrite:
    def __del__(self):
        loop.call_soon_threadsafe(print)

quieten_orbax()
loop = asyncio.new_event_loop()
loop.create_future().set_exception(ValueError("the disk is full"))
loop.create_task(write(0))
loop.create_task(write(600))
loop.run_until_complete(asyncio.sleep(0.01))
loop.close()
LateWrite()
gc.collect()
print("ended")
"""


def test_the_writes_that_orbax_abandons_print_nothing():
    done = subprocess.run([sys.executable, "-c", ABANDONED], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("ended\n", "")


PROGRAM = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from pfg_jax.cli.main import main
for line in sys.stdin:
    print("status", main(line.split()), file=sys.stderr)
"""


def test_past_a_limit_comes_one_line_within_caps_on_memory_and_time(tmp_path):
    run, data = saved_run(tmp_path)
    shapes = {"channels": (30, 4096, 4096, 2000), "frame": (30, 4096, 4096, 100), "long": (10**12, 8, 8, 1)}
    for name, shape in (shapes | {"clips": (10**7, 20, 8, 8, 1)}).items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("x", shape, "f4", chunks=(1,) * len(shape))
    with netCDF4.Dataset(tmp_path / "dated.nc", "w") as file:
        dims = [file.createDimension(*side) for side in (("time", 10**10), ("y", 8), ("x", 8))]
        file.createVariable("time", "f8", dims[:1], chunksizes=[8]).units = "hours since 2020-01-01"
        file.createVariable("v", "f4", dims, chunksizes=[1, 8, 8])
    large = saved(tmp_path / "large.npy", np.full((2, 1024, 1024), 285, "f4"))
    train = (
        f"train --workdir={tmp_path / 'new'} --config.data.path={saved(tmp_path / 'a.npy', waves())} --config"
    )
    inspect = f"inspect --config=custom --config.data.path={tmp_path}"
    commands = [
        f"predict --workdir={run} --input={data} --output={tmp_path / 'b.npy'} --horizon=1000000000",
        f"predict --workdir={run} --input={large} --output={tmp_path / 'b.npy'} --horizon=9000",
        f"eval --workdir={run} --data={data} --horizon=1000000000",
        f"export --workdir={run} --output={tmp_path / 'b.jax'} --horizon=1000000000",
        "summary --config=custom --size=100000x100000",
        *(
            f"{train}=custom --config.{key}=1000000000"
            for key in ("train.batch_size", "model.depth", "model.width", "data.out_frames")
        ),
        f"{train}=custom:fgdfpn --config.model.blocks=1000000",
        "inspect --config=demo --config.data.val_clips=1000000000",
        *(f"{inspect}/{name}.h5 --config.data.axes=THWC" for name in shapes),
        f"{inspect}/clips.h5 --config.data.axes=NTHWC",
        f"{inspect}/dated.nc",
    ]

    lines = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input="\n".join(commands),
        capture_output=True,
        text=True,
        check=True,
    ).stderr.splitlines()
    assert lines[1::2] == ["status 2"] * len(commands), lines
    assert all("beyond the limit" in line for line in lines[::2]), lines
