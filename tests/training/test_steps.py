import re
from functools import partial
from unittest import mock

import jax
import numpy as np
import optax
import pytest
from jax.sharding import PartitionSpec

import pfg_jax as pfg
from pfg_jax.config.options import Options
from pfg_jax.data import Batch
from pfg_jax.models.pfgnet import block
from pfg_jax.runs.logs import read_log
from pfg_jax.sharding import AXIS, Devices
from pfg_jax.training.resuming import open_run
from pfg_jax.training.stepper import Stepper
from tests.support import assert_close, cpu_devices, normal, random_variables, saved, tiny_config, waves

MODEL = pfg.PFGNet(4, 2, 1, drop_path=0.5, gating=pfg.Gating((3,)), dtype="float32")
PAST, FUTURE = normal(5, 2, 4, 4, 1), normal(5, 2, 4, 4, 1, seed=1)
FUTURE[0, :, :3], FUTURE[3] = np.nan, np.nan


def state_of(model, past=PAST):
    return pfg.create_state(
        model, optax.sgd(1.0), jax.random.key(0), past, random_variables(model, past)["params"]
    )


def result_of(model=MODEL, **options):
    state, logged = jax.jit(partial(pfg.train_step, **options))(state_of(model), PAST, FUTURE)
    return state.params, logged


@pytest.mark.parametrize("micro_batch", [1, 2])
def test_accumulating_micro_batches_equals_the_whole_batch(micro_batch):
    assert_close(result_of(micro_batch=micro_batch), result_of(micro_batch=5))


def test_rematerialisation_changes_neither_the_step_nor_the_initial_weights():
    models = MODEL, MODEL.clone(remat=True)
    assert_close(*map(result_of, models))
    assert_close(
        *(pfg.create_state(model, optax.sgd(1.0), jax.random.key(0), PAST).params for model in models), 0
    )


def test_losses_are_means_over_the_values_that_are_present():
    model = MODEL.clone(drop_path=0.0)
    state = state_of(model)
    errors = pfg.rollout(model, {"params": state.params}, PAST, 2) - FUTURE
    expected = {"mse": errors**2, "mae": abs(errors), "charbonnier": np.sqrt(errors**2 + 1e-6)}
    expected = {name: np.nanmean(values) for name, values in expected.items()} | {
        "count": np.isfinite(FUTURE).sum()
    }
    assert_close(jax.jit(pfg.eval_step)(state, PAST, FUTURE), expected)
    assert_close(result_of(model, loss="charbonnier")[1]["loss"], expected["charbonnier"])


def test_the_step_under_a_plain_shard_map_equals_the_whole_batch():
    mesh, rows = Devices.for_batch(2).mesh, PartitionSpec(AXIS)
    step = partial(pfg.train_step, axis_name=AXIS)
    sharded = jax.shard_map(
        step, mesh=mesh, in_specs=(PartitionSpec(), rows, rows), out_specs=PartitionSpec()
    )
    # The fourth clip has no future, so the whole batch and this one differ only by the padding.
    past, future = (np.concatenate([x, x[3:4]]) for x in (PAST, FUTURE))
    state, logged = jax.jit(sharded)(state_of(MODEL), past, future)
    assert_close((state.params, logged), result_of(micro_batch=1))


def test_a_future_that_would_broadcast_raises():
    with pytest.raises(ValueError, match="future has shape"):
        jax.eval_shape(pfg.train_step, state_of(MODEL), PAST, np.tile(FUTURE, 3))


def loop_call(tmp_path, model, **changes):
    config = tiny_config(saved(tmp_path / "waves.npy", waves()), model, **changes)
    run, *_ = open_run(tmp_path / "run", Options.from_config(config))
    devices = cpu_devices(4)
    return (
        Stepper(run.pipeline, run.options.train, devices, optax.constant_schedule(1.0)),
        devices,
        state_of(run.pipeline.model, run.pipeline.example),
    )


@pytest.mark.parametrize("model", ["pfgnet", "fgdfpn"])
def test_the_sharded_step_only_all_reduces_and_exports_for_accelerators(as_on_accelerator, tmp_path, model):
    stepper, devices, state = loop_call(
        tmp_path, model, train__batch_size=8, model__dtype=None, data__out_frames=1
    )
    arguments = (
        devices.replicate(state),
        np.int32(1),
        devices.split(Batch(np.zeros((3, 8, 3, 8, 8, 1), "f"), np.zeros((3, 8), "i")), 1),
    )
    program = stepper.compiled.lower(*arguments).compile().as_text()
    collectives = re.findall(r"= (.+?) (all-[a-z-]+|collective-[a-z-]+|reduce-scatter)\(", program)
    assert {kind.removesuffix("-start").removesuffix("-done") for _, kind in collectives} == {"all-reduce"}
    shapes = [shape for result, _ in collectives for shape in re.findall(r"\[([\d,]*)\]", result)]
    reduced = sum(np.prod([int(side) for side in shape.split(",") if side]) for shape in shapes)
    assert reduced <= sum(x.size for x in jax.tree.leaves(state.params)) + 8
    for platform in ("tpu", "cuda"):
        assert jax.export.export(stepper.compiled, platforms=[platform])(*arguments).nr_devices == len(
            devices
        )


def test_training_needs_no_cpu_back_end(tmp_path, monkeypatch):
    def without_cpu(listing):
        def devices(*arguments, **options):
            if "cpu" in (*arguments, *options.values()):
                raise RuntimeError("Unknown backend cpu")
            return listing(*arguments, **options)

        return devices

    for name in ("devices", "local_devices"):
        monkeypatch.setattr(jax, name, without_cpu(getattr(jax, name)))
    config = tiny_config(saved(tmp_path / "waves.npy", waves()), optimizer__schedule="halving")
    config.optimizer.update(halve_every=5, learning_rate=2**-8)
    pfg.train(config, tmp_path / "run")
    rates = [record["learning_rate"] for record in read_log(tmp_path / "run") if "learning_rate" in record]
    assert rates == [2**-8, 2**-9, 2**-10]


def test_blocks_of_one_shape_share_one_trace():
    def times_traced(depth):
        state = jax.eval_shape(partial(state_of, MODEL.clone(depth=depth)))
        with mock.patch.object(block, "peripheral_gating", wraps=block.peripheral_gating) as gating:
            jax.clear_caches()
            jax.jit(pfg.train_step).trace(state, PAST, FUTURE)
        return gating.call_count

    assert times_traced(1) == times_traced(4) == 1


def test_several_steps_to_a_call_equal_single_steps_even_when_it_is_short(tmp_path):
    batches = [Batch(normal(4, 4, 8, 8, 1, seed=seed), np.arange(4)) for seed in range(2)]
    stepper, devices, state = loop_call(tmp_path, "pfgnet", train__steps_per_call=3)
    together, logged = stepper(devices.replicate(state), batches)
    stepper, singly = loop_call(tmp_path, "pfgnet", train__steps_per_call=1)[0], devices.replicate(state)
    for i, batch in enumerate(batches):
        singly, single = stepper(singly, [batch])
        assert_close(logged["loss"][i], single["loss"][0])
    assert together.step == 2
    assert_close(together.params, singly.params)
