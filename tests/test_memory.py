"""Arrays, lists and xarray's data, for training, evaluation and forecasting."""

import shutil

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import pfg_jax as pfg
from pfg_jax.data import DataOptions, open_dataset
from tests.support import saved, tiny_config, waves

pytestmark = pytest.mark.xdist_group("memory")
FRAMES = 280 + 10 * waves(60, 8, 10)
FRAMES[:, :2, :3] = np.nan
MASKED = np.ma.masked_equal(np.nan_to_num(FRAMES, nan=-5), -5)
TIMES = np.datetime64("2026-01-01") + np.arange(60) * np.timedelta64(10, "m")
FIELD = xr.DataArray(
    FRAMES[..., 0],
    {"time": TIMES, "y": 50.0 - np.arange(8), "x": np.arange(10.0)},
    name="sst",
    attrs={"units": "K"},
)
FORMS = {
    "THW": lambda: FRAMES[..., 0],
    "float64": lambda: FRAMES.astype(float),
    "jax": lambda: jnp.asarray(FRAMES),
    "masked": lambda: MASKED,
    "frames": lambda: list(FRAMES),
    "masked frames": lambda: list(MASKED[..., 0]),
    "DataArray": lambda: FIELD,
    "time last": lambda: FIELD.transpose("y", "x", "time"),
    "backwards": lambda: FIELD[::-1],
    "Dataset": lambda: FIELD.to_dataset(),
    "dask": lambda: FIELD.chunk(time=7),
    "dated frames": lambda: list(FIELD),
    "stale valid range": lambda: FIELD.assign_attrs(valid_range=[0, 1]),
}


def windows_of(dataset):
    return [
        [split.read(i) for i in range(len(split))] for split in (dataset.train, dataset.val, dataset.test)
    ]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_windows_and_scaling_of_the_file(tmp_path, form):
    from_file = open_dataset(DataOptions(path=saved(tmp_path / "frames.npy", FRAMES)))
    ours = open_dataset(DataOptions(), in_memory=FORMS[form]())
    np.testing.assert_equal(windows_of(ours), windows_of(from_file))
    assert (ours.info.offset, ours.info.scale) == (from_file.info.offset, from_file.info.scale)


def test_a_lazy_array_is_read_a_chunk_at_a_time():
    sizes = []

    def noting(block):
        sizes.append(len(block))
        return block

    lazy = FIELD.isel(y=np.arange(512) % 8, x=np.arange(512) % 10).chunk(time=5)
    lazy.data = lazy.data.map_blocks(noting, meta=np.float32([]))
    pfg.data.read_past(lazy, DataOptions(), open_dataset(DataOptions(), in_memory=FIELD).info)
    assert 0 < sum(sizes) <= 10


def test_clips_of_different_lengths_and_named_splits():
    data = open_dataset(
        DataOptions(),
        in_memory={"train": [FRAMES[:20], FRAMES[20:30]], "val": FRAMES[30:40], "test": MASKED[40:]},
    )
    assert (len(data.train), len(data.val), len(data.test)) == (13 + 3, 3, 13)
    np.testing.assert_array_equal(data.test.read(0), FRAMES[40:48])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "empty list"),
        ({"training": FRAMES}, "keys must be among"),
        ({"test": FRAMES}, "no 'train'"),
        (["a.npy", "b.npy"], "path of their folder"),
        (FRAMES.astype(complex), "not real numbers"),
        (FRAMES[0, 0, 0], "is not frames"),
        (np.zeros((20, 30, 8, 8)), "ambiguous"),
        (object(), "not real numbers"),
    ],
)
def test_what_is_not_frames_is_refused(data, message):
    with pytest.raises(pfg.InputError, match=message):
        open_dataset(DataOptions(), in_memory=data)


def config(**changes):
    return tiny_config(
        None, **{"train__steps": 150, "train__val_every": 0, "train__checkpoint_every": 0} | changes
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    pfg.train(config(), workdir := tmp_path_factory.mktemp("memory") / "run", data=FIELD)
    return workdir


def test_training_beats_repeating_the_last_frame_on_the_held_out_frames(trained, tmp_path, capsys):
    capsys.readouterr()
    result = pfg.evaluate(trained, data=FIELD, quiet=True)
    assert capsys.readouterr() == ("", "")
    assert result["windows"] == 3 and (trained / "eval" / "metrics.json").exists()
    assert result["mse"] < 0.5 * result["baselines"]["repeat_last"]["mse"]
    assert pfg.evaluate(trained, data=saved(tmp_path / "all.npy", FRAMES), quiet=True)["mse"] == result["mse"]
    assert pfg.evaluate(trained, data={"test": FRAMES[-6:]}, quiet=True)["mse"] == result["mse"]


def test_other_data_is_scored_whole_and_overwrites_nothing(trained):
    assert pfg.evaluate(trained, data=FRAMES[::-1][:6], quiet=True)["windows"] == 3
    assert len(list(trained.glob("eval/data-memory-*/metrics.json"))) == 1


def test_the_run_asks_for_its_data_and_takes_no_other(trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(pfg.InputError, match="in memory; give test data"):
        pfg.evaluate(workdir)
    with pytest.raises(pfg.InputError, match="in memory; give the same"):
        pfg.train(None, workdir)
    with pytest.raises(pfg.InputError, match="values have changed"):
        pfg.train(None, workdir, data=FIELD + 1)
    assert pfg.train(None, workdir, data=FIELD).step == 150


def test_a_forecast_comes_back_in_the_form_that_was_given(trained):
    forecast = pfg.load(trained)
    expected = forecast(FRAMES, 3)
    for given in (FRAMES[..., 0], list(MASKED[..., 0])):
        np.testing.assert_array_equal(forecast(given, 3), expected[..., 0])
    times = TIMES[-1] + np.arange(1, 4) * np.timedelta64(10, "m")
    for given in (FIELD, FIELD.transpose("y", "x", "time").chunk(time=9), FIELD.rename(None)):
        future = forecast(given, 3)
        assert (future.dims, future.name, future.attrs) == (given.dims, given.name, given.attrs)
        np.testing.assert_array_equal(future.transpose("time", ...), expected[..., 0])
        np.testing.assert_array_equal(future.time, times)
        np.testing.assert_array_equal(future.y, FIELD.y)
        assert future.forecast_reference_time == TIMES[-1]
    np.testing.assert_array_equal(forecast(FIELD.to_dataset(), 3).sst, expected[..., 0])
    assert forecast(xr.concat([FIELD, FIELD], "member"), 3).shape == (2, 3, 8, 10)
    one_level = forecast(FIELD.expand_dims(level=[850], axis=1).to_dataset(), 3)
    assert one_level.sst.dims == ("time", "level", "y", "x") and one_level.level == [850]
    assert forecast(xr.DataArray(FRAMES), 3).shape == (3, 8, 10, 1)
    with pytest.raises(pfg.InputError, match="cadence"):
        forecast(FIELD[::3])
