"""Run folders that earlier releases wrote. Never write them again: add a folder for each new format."""

import json
import shutil

import jax
import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.cli.main import main
from pfg_jax.config.models import build_model
from pfg_jax.runs.checkpoints import shaped_like
from pfg_jax.runs.folder import Run
from pfg_jax.runs.migration import from_format_1
from tests.support import SAVED_RUNS, assert_close, losses, saved_run

MODELS = ["pfgnet", "fgdfpn"]
each_saved_run = pytest.mark.parametrize(
    ("model", "version"), [("pfgnet", 1), ("fgdfpn", 1), ("tau", 2), ("pfgcast", 3)]
)


@each_saved_run
def test_a_copied_run_reproduces_its_forecast(tmp_path, model, version):
    workdir, data = saved_run(tmp_path, model, version)
    frames, expected = np.load(data), np.load(SAVED_RUNS / f"format_{version}" / f"{model}_forecast.npy")
    assert_close(pfg.load(workdir)(frames[:2], horizon=3) - frames[1], expected - frames[1], 1e-4)


@each_saved_run
def test_a_copied_run_resumes_as_it_once_went_on(tmp_path, model, version):
    workdir, data = saved_run(tmp_path, model, version)
    expected, config = losses(workdir), Run.open(workdir).options.to_json()
    config["data"]["path"] = str(data)
    shutil.rmtree(workdir / "checkpoints" / "40")
    pfg.train(config, workdir)
    assert_close(losses(workdir), expected, 1e-3)


@pytest.mark.parametrize(
    ("key", "value", "message"), [("resize", [4, 4], "resized"), ("frame_step", 2, "2 apart")]
)
def test_a_past_that_was_not_prepared_like_the_training_data_is_refused(tmp_path, key, value, message):
    workdir, data = saved_run(tmp_path)
    config = json.loads((workdir / "config.json").read_text())
    config["data"][key] = value
    (workdir / "config.json").write_text(json.dumps(config))
    with pytest.raises(pfg.InputError, match=message):
        pfg.load(workdir)(np.load(data))


def test_format_1_s_numbered_layers_keep_their_places_at_every_level(tmp_path):
    """The weights and the output of a deeper FG-DFPN than the saved run's, under format 1's names."""
    saved = dict(np.load(SAVED_RUNS / "format_1" / "fgdfpn_deep.npz"))
    past, output, settings = saved.pop("past"), saved.pop("output"), json.loads(str(saved.pop("settings")))
    model = build_model(settings, pfg.data.DataOptions(in_frames=2))
    template = jax.eval_shape(model.init, jax.random.key(0), past)
    variables = shaped_like(template, from_format_1(saved, "weights", settings), "the saved weights")
    assert_close(jax.jit(model.apply)(variables, past), output)


@pytest.mark.parametrize("model", MODELS)
def test_a_format_1_run_can_be_made_longer_and_keeps_its_old_checkpoints(tmp_path, model):
    workdir, data = saved_run(tmp_path, model)
    before = pfg.load(workdir, 40)(np.load(data)[:2])
    assert (
        main(["train", f"--workdir={workdir}", f"--config.data.path={data}", "--config.train.steps=41"]) == 0
    )
    assert json.loads((workdir / "run.json").read_text())["format"] == 3
    np.testing.assert_array_equal(pfg.load(workdir, 40)(np.load(data)[:2]), before)
    assert_close(pfg.load(workdir, 41).variables, pfg.load(workdir, 40).variables, 1e-2)


@pytest.mark.parametrize("model", MODELS)
def test_the_forecaster_s_model_and_variables_apply(tmp_path, model):
    workdir, data = saved_run(tmp_path, model)
    forecast, past = pfg.load(workdir), np.load(data)[None, :2]
    future = forecast.pipeline.decode(
        forecast.model.apply(forecast.variables, forecast.pipeline.encode(past))
    )
    assert_close(future - 285, forecast(past, future.shape[1]) - 285, 1e-4)


def test_a_newer_format_is_refused(tmp_path):
    workdir, _ = saved_run(tmp_path)
    (workdir / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(pfg.InputError, match="format 99"):
        pfg.load(workdir)


def test_forecasts_take_the_newest_frames_of_any_batch_and_fill_holes(tmp_path):
    workdir, data = saved_run(tmp_path)
    forecast, clips = pfg.load(workdir), np.load(data).reshape(-1, 4, 8, 8, 1)[:5]
    together = forecast(clips)
    assert_close(together[4], forecast(clips[4, 2:]), 1e-6)
    holed, filled = clips[4].copy(), clips[4].copy()
    holed[-1, 2, 2], filled[-1, 2, 2] = np.nan, forecast.run.info.mean
    np.testing.assert_array_equal(forecast(holed), forecast(filled))
    np.testing.assert_array_equal(
        forecast(np.ma.masked_equal(np.nan_to_num(holed, nan=-9), -9)), forecast(filled)
    )


@pytest.mark.parametrize(
    ("shape", "value", "message"),
    [
        ((1, 8, 8, 1), 285, "needs 2"),
        ((2, 8, 8, 3), 285, "3 channel"),
        ((8, 8), 285, "batch, time"),
        ((2, 8, 8, 1), 12, "units"),
    ],
)
def test_a_wrong_past_is_refused(tmp_path, shape, value, message):
    with pytest.raises(pfg.InputError, match=message):
        pfg.load(saved_run(tmp_path)[0])(np.full(shape, value, np.float32))
