"""Anyone's model, loss and score."""

import json
import shutil
import signal
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import PartitionSpec

import pfg_jax as pfg
from pfg_jax.config.models import MODELS
from pfg_jax.config.options import Options
from pfg_jax.forecasting.scores import SCORES
from pfg_jax.runs.logs import read_log
from pfg_jax.serving.exporting import export
from pfg_jax.sharding import AXIS
from tests.plugin import Ordinary
from tests.support import (
    ROOT,
    assert_close,
    cpu_devices,
    finish,
    newest_arrays,
    normal,
    saved,
    start,
    waves,
)

pytestmark = pytest.mark.xdist_group("plugins")
PLUGIN = f"--plugin={ROOT / 'tests' / 'plugin.py'}"
PAST, FUTURE = normal(4, 2, 5, 6, 1), normal(4, 3, 5, 6, 1, seed=1)
SETTINGS = {
    "data.in_frames": 2,
    "data.out_frames": 2,
    "train.loss": "softer",
    "train.steps": 12,
    "train.batch_size": 6,
    "train.log_every": 5,
    "train.val_every": 4,
    "train.checkpoint_every": 2,
    "train.average_decay": 0.9,
    "model.widths": 36,
}


def fresh_state(model):
    return pfg.create_state(model, optax.sgd(0.1), jax.random.key(0), PAST)


def test_a_step_equals_the_one_that_flax_s_manual_would_write():
    state = fresh_state(model := Ordinary(rate=0.0))

    def loss(params):
        output, changed = model.apply(state.variables | {"params": params}, PAST, train=True, mutable=True)
        return jnp.mean((output - FUTURE[:, :1]) ** 2), changed["batch_stats"]

    gradients, statistics = jax.jit(jax.grad(loss, has_aux=True))(state.params)
    moved, _ = jax.jit(pfg.train_step)(state, PAST, FUTURE[:, :1])
    assert_close(moved.params, jax.tree.map(lambda w, g: w - 0.1 * g, state.params, gradients))
    assert_close(moved.collections, {"batch_stats": statistics, "counts": {"passes": 1}})


def test_dropout_and_batch_statistics_do_not_depend_on_the_devices():
    state, rows = jax.device_get(fresh_state(Ordinary())), PartitionSpec(AXIS)
    specs = {"in_specs": (PartitionSpec(), rows, rows), "out_specs": PartitionSpec(), "check_vma": False}
    sharded = jax.shard_map(partial(pfg.train_step, axis_name=AXIS), mesh=cpu_devices(2).mesh, **specs)
    (whole, logged), (split, same) = (
        jax.jit(step)(state, PAST, FUTURE) for step in (pfg.train_step, sharded)
    )
    assert_close((split.variables, same), (whole.variables, logged))
    assert whole.collections["counts"]["passes"] == 3
    assert jax.jit(pfg.train_step)(state.replace(step=np.int32(1)), PAST, FUTURE)[1]["loss"] != logged["loss"]


def test_micro_batches_are_refused_where_they_would_change_the_statistics():
    with pytest.raises(pfg.InputError, match="micro_batch.*batch_stats"):
        jax.eval_shape(partial(pfg.train_step, micro_batch=2), fresh_state(Ordinary()), PAST, FUTURE)


def test_a_loss_never_sees_a_missing_target_and_must_keep_the_shape():
    state, holed = fresh_state(Ordinary()), np.where(FUTURE > 0, FUTURE, np.nan)[:, :1]
    moved, logged = jax.jit(partial(pfg.train_step, loss=lambda p, t: (p - jnp.log(t)) ** 2 / t))(
        state, PAST, holed
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((moved.params, logged)))
    with pytest.raises(pfg.InputError, match="a value for each element"):
        jax.eval_shape(partial(pfg.train_step, loss=lambda p, t: jnp.mean(p - t)), state, PAST, FUTURE)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    data = saved(folder / "waves.npy", waves())
    flags = ["train", PLUGIN, "--config=custom:ordinary", f"--config.data.path={data}"]
    flags += [f"--config.{key}={value}" for key, value in SETTINGS.items()]
    assert "device: 3 x CPU" in finish(start([*flags, f"--workdir={folder / 'run'}"], devices=4))
    return flags, folder / "run"


def test_a_killed_run_goes_on_from_its_folder_alone_bit_for_bit(trained, tmp_path):
    flags, reference = trained
    finish(
        start(["SIGKILL", 8, *flags, f"--workdir={tmp_path}"], 4, "tests.training.faults"), -signal.SIGKILL
    )
    assert "resuming at step" in finish(start(["train", "--plugin=tests.plugin", f"--workdir={tmp_path}"], 4))
    np.testing.assert_equal(newest_arrays(tmp_path), newest_arrays(reference))
    assert read_log(tmp_path) == read_log(reference)


def test_without_its_plugin_a_run_says_how_to_supply_it_and_can_still_be_compared(trained):
    (line,) = finish(start(["eval", f"--workdir={trained[1]}"]), 2).splitlines()
    assert "'ordinary' is not registered; pass --plugin" in line and "damaged" not in line
    assert "best val/loss" in finish(start(["compare", trained[1]]))
    assert "plugin" not in (trained[1] / "config.json").read_text().replace(trained[1].parent.name, "")


def test_an_installed_package_registers_through_its_entry_point(trained, tmp_path):
    (about := tmp_path / "mine-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[pfg_jax.plugins]\nmine = mine\n")
    shutil.copy(ROOT / "tests" / "plugin.py", tmp_path / "mine.py")
    shown = finish(start(["summary", "--config=custom:ordinary", "--size=10x10"], PYTHONPATH=str(tmp_path)))
    assert f"{(9 * 4 * 6 + 6) * 100 / 1e9:.5g}" in shown.splitlines()[-1]


def test_it_forecasts_exports_and_is_scored_by_registered_scores(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(SCORES, "_added", {})
    pfg.register_score("bias")(lambda prediction, target: prediction - target)
    pfg.register_score("worst")(lambda prediction, target: abs(prediction - target).max((2, 3, 4)))
    workdir, clips = shutil.copytree(trained[1], tmp_path / "run"), waves(20).reshape(5, 4, 8, 8, 1)
    clips[:, 2:, :3] = np.nan
    future, result = pfg.load(workdir)(clips[:, :2]), pfg.evaluate(workdir, data=clips)
    errors = future - clips[:, 2:]
    assert_close(result["bias"], np.nanmean(errors), 1e-3)
    assert_close(np.array(result["per_lead"]["worst"]), np.nanmax(abs(errors), (2, 3, 4)).mean(0), 1e-4)
    assert "bias" in result["baselines"]["repeat_last"]

    export(workdir, tmp_path / "model.jax")
    artefact = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    assert_close(artefact.call(clips[:, :2]), future, 1e-4)


def test_only_plain_fields_become_settings(monkeypatch):
    monkeypatch.setattr(MODELS, "_added", {})

    @pfg.register_model("fields")
    class Fields(Ordinary):
        needed: int | None = None
        anything: Any = 0.5
        dtype: Any = jnp.bfloat16
        norm: nn.Module = nn.LayerNorm()
        channels: int = 0

    config = pfg.load_config("custom:fields", {"model.widths": "3,4", "model.needed": 2})
    options = Options.from_config(config)
    expected = {"widths": [3, 4], "rate": 0.3, "kernel_size": [3, 3], "needed": 2, "anything": 0.5}
    assert json.loads(json.dumps(options.model)) == {"name": "fields", **expected}
    assert (options.build_model(7).channels, options.build_model(7).dtype) == (7, jnp.bfloat16)


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: pfg.register_model("pfgnet")(Ordinary), "built in"),
        (lambda: pfg.register_model("a b")(Ordinary), "needs a name"),
        (lambda: pfg.register_model("mine")(Ordinary()), "subclass"),
        (lambda: pfg.register_loss("mse")(abs), "built in"),
        (lambda: pfg.register_score("step")(abs), "something else"),
    ],
)
def test_a_bad_registration_is_refused(register, message):
    with pytest.raises(pfg.InputError, match=message):
        register()


@pytest.mark.parametrize(
    ("output", "message"),
    [(lambda past: past[:, -1], "with a time axis"), (lambda past: past[..., [0, 0]], "2 channel")],
)
def test_a_model_that_breaks_the_contract_is_refused_before_a_folder_is_made(
    tmp_path, monkeypatch, output, message
):
    monkeypatch.setattr(MODELS, "_added", {})

    @pfg.register_model("wrong")
    class Wrong(nn.Module):
        def __call__(self, past):
            return output(past)

    with pytest.raises(pfg.InputError, match=message):
        pfg.train(pfg.load_config("custom:wrong"), tmp_path / "run", data=waves())
    assert not (tmp_path / "run").exists()
