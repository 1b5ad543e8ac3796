"""Longer runs, averaged weights, early stopping and callbacks."""

import shutil
import threading

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import pfg_jax as pfg
from pfg_jax.config.models import MODELS
from pfg_jax.config.options import Options
from pfg_jax.runs.folder import Run
from pfg_jax.runs.logs import read_log
from pfg_jax.training.loop import out_of_patience
from tests.support import assert_close, newest_arrays, normal, waves


class Linear(nn.Module):
    """Compiles in no time."""

    @nn.compact
    def __call__(self, past):
        for width in (32, 32, 1):
            past = nn.Dense(width, precision="highest")(past)
        return past


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(MODELS._added, "linear", Linear)


def train(workdir, callbacks=(), **changes):
    settings = {"train.steps": 12, "train.val_every": 2, "train.log_every": 1}
    settings |= {key.replace("__", "."): value for key, value in changes.items()}
    return pfg.train(pfg.load_config("custom:linear", settings), workdir, data=waves(), callbacks=callbacks)


def rates(workdir):
    return [line["learning_rate"] for line in read_log(workdir) if "learning_rate" in line]


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_run_stopped_within_its_schedule_and_made_longer_equals_an_unbroken_one(tmp_path, optimizer):
    settings = {"optimizer__name": optimizer, "optimizer__schedule_steps": 12, "train__average_decay": 0.8}
    train(tmp_path / "whole", **settings)
    train(tmp_path / "parts", train__steps=6, **settings)
    assert train(tmp_path / "parts", **settings).step == 12
    np.testing.assert_equal(newest_arrays(tmp_path / "parts"), newest_arrays(tmp_path / "whole"))
    assert read_log(tmp_path / "parts") == read_log(tmp_path / "whole")


def test_a_longer_run_stretches_its_schedule_and_the_old_command_then_changes_nothing(tmp_path, capsys):
    train(tmp_path, train__steps=6)
    train(tmp_path, train__steps=20)
    assert "from 6 steps to 20; its schedule is stretched" in capsys.readouterr().out
    assert rates(tmp_path)[5] < 1e-6 < 1e-3 < rates(tmp_path)[6]
    assert train(tmp_path, train__steps=6).step == 20
    assert Run.open(tmp_path).options.train.steps == 20
    shutil.rmtree(tmp_path / "checkpoints" / "20")
    with pytest.raises(pfg.InputError, match="schedule of 20 steps"):
        train(tmp_path, train__steps=19)


def test_the_average_follows_its_formula():
    past = normal(2, 2, 4, 4, 1)
    state = pfg.create_state(Linear(), optax.sgd(0.01), jax.random.key(0), past, average_decay=0.3)
    step, expected = jax.jit(pfg.train_step, donate_argnums=0), jax.tree.map(np.array, state.params)
    for decay in (1 / 10, 2 / 11, 3 / 12, 0.3, 0.3):
        state, _ = step(state, past, -past)
        expected = jax.tree.map(
            lambda old, new, d=decay: d * old + (1 - d) * np.array(new), expected, state.params
        )
    assert_close(state.variables, {"params": expected})


def test_a_run_forecasts_with_the_average_and_trains_as_without_it(tmp_path):
    train(tmp_path / "plain", optimizer__name="adam")
    train(tmp_path / "averaged", optimizer__name="adam", train__average_decay=0.9)
    plain, averaged = newest_arrays(tmp_path / "plain"), newest_arrays(tmp_path / "averaged")
    for name, weights in plain["weights"].items():
        assert_close(averaged["training"][f"latest.{name}"], weights)
        assert not np.array_equal(averaged["weights"][name], weights)


def test_patience_counts_validations_since_the_lowest_loss():
    assert [out_of_patience([3, 2, 2, 4, 1][:count], 2) for count in range(6)] == [False] * 4 + [True, False]
    assert not out_of_patience([1, 2, 3], None)


def test_a_run_stops_early_stays_stopped_and_goes_on_with_more_patience(tmp_path):
    stuck = {"optimizer__learning_rate": 0.0}
    for _ in range(2):
        outcome = train(tmp_path, train__patience=2, **stuck)
        assert (outcome.step, outcome.stopped_early) == (6, True)
    assert train(tmp_path, train__patience=3, **stuck).step == 8
    assert pfg.load(tmp_path).step == 2


def test_validation_is_compiled_once_and_off_the_training_thread(tmp_path, caplog):
    jax.config.update("jax_log_compiles", True)  # For every thread.
    try:
        train(tmp_path)
    finally:
        jax.config.update("jax_log_compiles", False)
    validation, _final_baselines = (
        line for line in caplog.records if "Finished XLA compilation of jit(_score)" in line.getMessage()
    )
    assert validation.threadName != threading.current_thread().name


def test_callbacks_get_every_logged_line(tmp_path):
    lines = []
    train(tmp_path, [lines.append, dict.clear])
    assert lines == read_log(tmp_path)


def test_a_callback_that_fails_costs_no_step(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, [lambda line: 1 / (line["step"] - 3)], train__val_every=0, train__steps_per_call=1)
    assert 3 <= Run.open(tmp_path).checkpoints.steps()[-1] < 12
    assert train(tmp_path).step == 12


def test_compare_gives_the_mean_and_spread_over_seeds(tmp_path):
    losses = {}
    for rate, seed in [(0.1, 0), (0.1, 1), (0.0, 0)]:
        train(
            workdir := tmp_path / f"{rate}_{seed}", seed=seed, optimizer__learning_rate=rate, train__steps=2
        )
        losses[workdir] = read_log(workdir)[-1]["val/loss"]
    table = pfg.compare(list(losses), tmp_path / "out")
    header, pooled, alone = (
        line.split(",") for line in (tmp_path / "out" / "seeds.csv").read_text().splitlines()
    )
    assert header == ["runs", "optimizer.learning_rate", "seeds", "best val/loss", "best val/loss deviation"]
    first, second, third = losses.values()
    np.testing.assert_allclose(
        np.float64(pooled[1:]), [0.1, 2, (first + second) / 2, abs(first - second) / 2**0.5]
    )
    assert alone[1:] == ["0.0", "1", str(third), ""]
    assert table.count("±") == 1


def test_compare_drops_the_scores_of_a_checkpoint_that_is_no_longer_the_best(tmp_path):
    train(tmp_path, train__steps=2)
    pfg.evaluate(tmp_path, data=waves(), quiet=True)
    assert "psnr" in pfg.compare([tmp_path])
    train(tmp_path, train__steps=40)
    assert "psnr" not in pfg.compare([tmp_path])


@pytest.mark.parametrize(
    ("side", "windows", "batch", "steps"), [(16, 2400, 16, 1500), (16, 10**5, 16, 2000), (512, 33, 2, 200)]
)
def test_the_data_sets_the_batch_and_the_length_of_custom(side, windows, batch, steps):
    chosen = Options.from_config(pfg.load_config("custom")).settled((side, side, 1), windows).train
    assert (chosen.batch_size, chosen.steps) == (batch, steps)
