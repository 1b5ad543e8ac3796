"""Tiny models, data and runs, and ways to compare them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

import pfg_jax as pfg
from pfg_jax.runs.folder import Run
from pfg_jax.runs.logs import read_log
from pfg_jax.sharding import AXIS, Devices

ROOT = Path(__file__).parents[1]
GOLDEN = ROOT / "tests" / "golden"
SAVED_RUNS = ROOT / "tests" / "saved_runs"

TINY = {
    "pfgnet": {
        "width": 4,
        "stages": 2,
        "depth": 1,
        "gating.scales": (3, 5),
        "drop_path": 0.3,
        "residual": True,
    },
    "fgdfpn": {
        "flow_widths": (4,),
        "flow_blocks": 0,
        "head_widths": (4,),
        "offset_widths": (4,),
        "blocks": 0,
    },
}


def tiny_settings(path, model="pfgnet", **changes):
    """Overrides of the custom preset. Write `train__steps` for `train.steps`."""
    settings = {f"model.{key}": value for key, value in TINY[model].items()} | {
        "model.dtype": "float32",
        "data.path": path,
        "data.in_frames": 2,
        "data.out_frames": 2,
        "optimizer.name": "adam",
        "train.steps": 12,
        "train.batch_size": 4,
        "train.log_every": 5,
        "train.val_every": 4,
        "train.checkpoint_every": 2,
    }
    return settings | {key.replace("__", "."): value for key, value in changes.items()}


def tiny_config(path, model="pfgnet", **changes):
    return pfg.load_config(f"custom:{model}", tiny_settings(path, model, **changes))


def cast_config(path, **changes):
    """A small PFGCast, from three frames to two."""
    small = {"model.width": 8, "model.depth": 1, "model.gating.scales": (3,), "model.dtype": "float32"}
    short = {"data.path": path, "data.in_frames": 3, "data.out_frames": 2, "train.batch_size": 4}
    quick = {
        "train.val_every": 0,
        "train.checkpoint_every": 0,
        "optimizer.name": "adam",
        "optimizer.learning_rate": 0.05,
    }
    return pfg.load_config(
        "custom", small | short | quick | {k.replace("__", "."): v for k, v in changes.items()}
    )


def train_flags(path, workdir, **changes):
    settings = (f"--config.{key}={value}" for key, value in tiny_settings(path, **changes).items())
    return ["train", "--config=custom:pfgnet", f"--workdir={workdir}", *settings]


def waves(frames=60, height=8, width=8, channels=1):
    """A pattern that drifts half a pixel a frame, [T, H, W, C] in 0..1."""
    t, y, x, c = np.ogrid[:frames, :height, :width, :channels]
    return (0.5 + 0.3 * np.sin(0.9 * (x - 0.5 * t) + c) + 0.2 * np.cos(0.7 * y + 0.1 * t)).astype(np.float32)


def saved(path, array):
    np.save(path, array)
    return path


def saved_run(tmp_path, model="pfgnet", version=1):
    """A copy of a trained run, and a file like those it trained on."""
    return Path(
        shutil.copytree(SAVED_RUNS / f"format_{version}" / model, tmp_path / model)
    ), SAVED_RUNS / "kelvin.npy"


def start(arguments, devices=1, module="pfg_jax", **environment):
    """Starts a Python module in a process of its own, on CPU devices."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)} | environment
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process, status=0):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def cpu_devices(count):
    """Several devices, which a machine with one GPU has only on its CPU."""
    return Devices(Mesh(np.array(jax.devices("cpu")[:count]), (AXIS,)))


def losses(workdir):
    return {record["step"]: record["train/loss"] for record in read_log(workdir) if "train/loss" in record}


def newest_arrays(workdir):
    checkpoints = Run.open(workdir).checkpoints
    return {item: checkpoints.load(checkpoints.steps()[-1], item)[0] for item in ("weights", "training")}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def random_variables(module, *inputs, size=0.3):
    """Every weight random, so that every path matters."""
    params, rng = jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"], np.random.default_rng(0)
    return {"params": jax.tree.map(lambda x: rng.normal(0, size, x.shape).astype(np.float32), params)}


def depthwise_reference(x, kernel):
    """An [kh, kw, C] kernel through XLA's own convolution."""
    kernel = jnp.broadcast_to(kernel, (*kernel.shape[:2], x.shape[-1]))[:, :, None]
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", None, None, layout, x.shape[-1], precision="highest"
    )


def cue_reference(name, y):
    def filtered(x, kernel):
        return depthwise_reference(x, jnp.float32(kernel)[..., None])

    sobel, box = np.outer([1, 2, 1], [-1, 0, 1]), np.full((3, 3), 1 / 9)
    return {
        "gradient": jnp.sqrt(filtered(y, sobel) ** 2 + filtered(y, sobel.T) ** 2 + 1e-6),
        "laplacian": abs(filtered(y, [[0, 1, 0], [1, -4, 1], [0, 1, 0]])),
        "variance": filtered(y * y, box) - filtered(y, box) ** 2,
    }[name].mean(-1)


def assert_close(actual, expected, tolerance=1e-5):
    """Leaf by leaf, in relative L2 norm."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, ours), theirs in zip(
        jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
    ):
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        assert ours.shape == theirs.shape, path
        difference, size = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
        assert difference <= tolerance * size, f"{path}: off by {difference:.3g} of {size:.3g}"


def with_gradients(function, *inputs):
    """The result, and its product with a fixed random cotangent differentiated by every input."""

    def both(*inputs):
        result, backward = jax.vjp(function, *inputs)
        return result, backward(jnp.asarray(normal(*result.shape), result.dtype))

    return jax.jit(both)(*inputs)
