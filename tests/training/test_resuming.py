import shutil

import jax
import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.runs.folder import Run, locked
from pfg_jax.runs.logs import read_log
from pfg_jax.training.stepper import Stepper
from tests.support import assert_close, newest_arrays, saved, tiny_config, waves

pytestmark = pytest.mark.xdist_group("resuming")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    data = saved(folder / "waves.npy", waves())
    pfg.train(tiny_config(data), folder / "run")
    return data, folder / "run"


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained[1], tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_best_and_the_newest_checkpoints_are_kept(trained):
    checkpoints, log = Run.open(trained[1]).checkpoints, read_log(trained[1])
    best = min((record["val/loss"], record["step"]) for record in log if "val/loss" in record)[1]
    assert checkpoints.best() == best
    assert checkpoints.steps() == sorted({best, 10, 12})


def test_a_finished_run_says_so_and_does_nothing(trained, copy, capsys):
    before = contents(copy)
    assert pfg.train(tiny_config(trained[0]), copy).step == 12
    assert "is finished" in capsys.readouterr().out
    assert contents(copy) == before


def test_other_settings_or_data_are_refused_saying_how(trained, copy, tmp_path):
    before = contents(copy)
    with pytest.raises(pfg.InputError, match=r"seed was 0, now 1; train\.batch_size was 4, now 8"):
        pfg.train(tiny_config(trained[0], seed=1, train__batch_size=8), copy)
    with pytest.raises(pfg.InputError, match="other.npy"):
        pfg.train(tiny_config(saved(tmp_path / "other.npy", 1 - waves())), copy)
    assert contents(copy) == before


def test_what_does_not_change_the_result_may_change(trained, copy, tmp_path):
    shutil.rmtree(copy / "checkpoints" / "12")
    (tmp_path / "moved").mkdir()
    moved = shutil.copy(trained[0], tmp_path / "moved")
    pfg.train(tiny_config(moved, train__micro_batch=2, model__remat=True, train__checkpoint_every=7), copy)
    assert Run.open(copy).options.data.path == moved
    np.testing.assert_allclose(
        read_log(copy)[-1]["val/loss"], read_log(trained[1])[-1]["val/loss"], rtol=1e-5
    )


def cut_short(folder):
    for file in folder.glob("weights/**/d/*"):
        file.write_bytes(file.read_bytes()[:100])


def swap_weights(folder):
    shutil.rmtree(folder / "weights")
    shutil.copytree(folder.parent / "10" / "weights", folder / "weights")


@pytest.mark.parametrize(
    "damage", [cut_short, swap_weights, lambda path: (path / "progress.json").write_text("{")]
)
def test_a_damaged_newest_checkpoint_is_named_and_the_run_goes_on(trained, copy, capsys, damage):
    damage(copy / "checkpoints" / "12")
    with pytest.raises(pfg.InputError, match="12.*is damaged"):
        pfg.load(copy, step=12)
    pfg.train(tiny_config(trained[0]), copy)
    assert "going back to step 10" in capsys.readouterr().out
    np.testing.assert_equal(newest_arrays(copy), newest_arrays(trained[1]))
    assert read_log(copy) == read_log(trained[1])
    assert len(list(copy.glob("checkpoints/damaged-12-*/weights"))) == 1


def test_a_new_run_can_start_from_another_s_weights(trained, tmp_path):
    pfg.train(tiny_config(trained[0], train__init_from=trained[1], train__steps=0), tmp_path / "new")
    assert_close(pfg.load(tmp_path / "new").variables, pfg.load(trained[1]).variables, 0)
    with pytest.raises(pfg.InputError, match="does not fit the model"):
        pfg.train(tiny_config(trained[0], train__init_from=trained[1], model__width=6), tmp_path / "wider")


def test_a_second_process_is_refused(trained, copy):
    with locked(copy), pytest.raises(pfg.InputError, match="another process"):
        pfg.train(tiny_config(trained[0]), copy)


@pytest.mark.parametrize(
    ("part", "message"), [("loss", "loss is nan at step 3"), ("weights", "not finite after step 4")]
)
def test_nothing_non_finite_is_ever_saved(trained, tmp_path, monkeypatch, part, message):
    take_steps = Stepper.__call__

    def spoil(state):
        return state.replace(params=jax.tree.map(lambda x: x * np.nan, state.params))

    def stepping(self, state, batches):
        state, logged = take_steps(
            self, spoil(state) if part == "loss" and state.step == 2 else state, batches
        )
        return spoil(state) if part == "weights" and state.step == 4 else state, logged

    monkeypatch.setattr(Stepper, "__call__", stepping)
    with pytest.raises(pfg.TrainingError, match=message):
        pfg.train(tiny_config(trained[0], train__val_every=0), tmp_path)
    assert Run.open(tmp_path).checkpoints.steps() == [2]


def test_running_out_of_memory_names_the_remedies(trained, tmp_path, monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9.1GiB")

    monkeypatch.setattr(Stepper, "__call__", exhausted)
    with pytest.raises(pfg.TrainingError, match="micro_batch.*remat"):
        pfg.train(tiny_config(trained[0]), tmp_path)
