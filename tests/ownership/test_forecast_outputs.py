"""Forecasts, exports and charts replace only unmodified outputs of pfg_jax."""

import os
import shutil

import numpy as np
import pytest
import xarray as xr

import pfg_jax as pfg
from benchmarks.chart import write_chart
from pfg_jax.data.forecasts.hindcasts import write_dataset
from pfg_jax.serving import predicting
from pfg_jax.serving.exporting import export
from tests.ownership.support import (
    USER_CONTENT,
    assert_refused_without_changes,
    fail_if_called,
    write_user_file,
)
from tests.support import SAVED_RUNS

RUN = SAVED_RUNS / "format_1" / "pfgnet"
FILE_NAMES = ["next.nc", "next.npy", "next.png", "next.gif", "next.mp4"]


def write_prediction(output, horizon=2):
    pfg.predict(RUN, SAVED_RUNS / "kelvin.npy", output, horizon, overwrite=True)
    return output


def assert_refused_early(output, name):
    with pytest.MonkeyPatch.context() as patch, assert_refused_without_changes(output.parent, name):
        patch.setattr(predicting, "read_past", fail_if_called)
        write_prediction(output)


def write_legacy_forecast(path):
    """Writes a forecast as the release without digests did."""
    source = write_prediction(path.with_name("source.nc"))
    forecast = xr.load_dataset(source).drop_encoding()
    del forecast.attrs["pfg_jax_format"]
    write_dataset(path, forecast, path.suffix == ".zarr")
    return path


@pytest.mark.filterwarnings("error::zarr.errors.ZarrUserWarning")
@pytest.mark.parametrize("name", [*FILE_NAMES, "next.zarr", "frames"])
def test_own_output_is_replaced_after_a_move(tmp_path, name):
    write_prediction(tmp_path / "first" / name)
    (tmp_path / "first").rename(tmp_path / "moved")
    output = write_prediction(tmp_path / "moved" / name, horizon=3)
    assert os.listdir(output.parent) == [name]
    if name != "next.png":
        assert len(pfg.read(output)[0]) == 3


@pytest.mark.parametrize("name", FILE_NAMES)
def test_user_file_is_not_replaced(tmp_path, name):
    assert_refused_early(write_user_file(tmp_path / name), name)


def test_forecast_edited_in_place_is_not_replaced(tmp_path):
    output = write_prediction(tmp_path / "next.npy")
    values = np.load(output, mmap_mode="r+")
    values += 1
    values.flush()
    assert_refused_early(output, "next.npy")


@pytest.mark.parametrize("name", ["derived.nc", "derived.zarr"])
def test_user_dataset_with_forecast_attributes_is_not_replaced(tmp_path, name):
    forecast = xr.load_dataset(write_prediction(tmp_path / "next.nc")).drop_encoding()
    write_dataset(tmp_path / name, forecast, name.endswith(".zarr"))
    assert_refused_early(tmp_path / name, name)


@pytest.mark.parametrize("name", ["2020/20201031/202010310300.png", "0000.png"])
def test_directory_of_numbered_pictures_is_not_replaced(tmp_path, name):
    write_user_file(tmp_path / "pictures" / name)
    assert_refused_early(tmp_path / "pictures", name)


@pytest.mark.parametrize(
    "path", ["frames/0000.png", "frames/0009.png", "next.zarr/notes.txt", "next.zarr/forecast/9.0.0"]
)
def test_output_directory_with_user_file_is_not_replaced(tmp_path, path):
    output = write_prediction(tmp_path / path.partition("/")[0])
    write_user_file(tmp_path / path)
    assert_refused_early(output, path)


def test_collection_of_forecasts_is_not_replaced(tmp_path):
    write_prediction(tmp_path / "archive" / "0000.png")
    assert_refused_early(tmp_path / "archive", "0000.png")


def test_store_with_added_variable_is_not_replaced(tmp_path):
    output = write_prediction(tmp_path / "next.zarr")
    xr.Dataset({"altitude": ("station", [1.0])}).to_zarr(output, mode="a")
    assert_refused_early(output, "next.zarr")


def test_symlink_inside_output_directory_is_not_deleted(tmp_path):
    output = write_prediction(tmp_path / "frames")
    shutil.move(output / "0000.png", tmp_path / "first.png")
    (output / "0000.png").symlink_to(tmp_path / "first.png")
    assert_refused_early(output, "0000.png")


def test_output_symlink_is_followed_only_to_own_output(tmp_path):
    link = tmp_path / "latest.npy"
    link.symlink_to(write_prediction(tmp_path / "next.npy"))
    write_prediction(link, horizon=3)
    assert link.is_symlink()
    assert len(np.load(tmp_path / "next.npy")) == 3
    write_user_file(tmp_path / "next.npy")
    assert_refused_early(link, "next.npy")


def test_file_created_during_forecast_is_not_replaced(tmp_path, monkeypatch):
    read_past = predicting.read_past

    def create_file_and_read_past(*arguments):
        write_user_file(tmp_path / "next.npy")
        return read_past(*arguments)

    monkeypatch.setattr(predicting, "read_past", create_file_and_read_past)
    with pytest.raises(pfg.InputError, match="not replaced"):
        write_prediction(tmp_path / "next.npy")
    assert (tmp_path / "next.npy").read_bytes() == USER_CONTENT


@pytest.mark.parametrize("name", ["next.nc", "next.zarr"])
def test_legacy_forecast_is_replaced(tmp_path, name):
    output = write_prediction(write_legacy_forecast(tmp_path / name), horizon=3)
    assert len(pfg.read(output)[0]) == 3


def test_legacy_store_with_user_file_is_not_replaced(tmp_path):
    output = write_legacy_forecast(tmp_path / "next.zarr")
    write_user_file(output / "notes" / "0")
    assert_refused_early(output, "notes/0")


def test_export_does_not_replace_dangling_symlink(tmp_path):
    link = tmp_path / "model.jax"
    link.symlink_to(tmp_path / "unmounted" / "model.jax")
    with assert_refused_without_changes(tmp_path, "model.jax"):
        export(RUN, link)
    assert link.is_symlink()


def test_chart_replaces_only_a_chart(tmp_path):
    chart = tmp_path / "times.png"
    for milliseconds in (1.0, 2.0):
        write_chart(chart, {"step": {"pfg_jax": milliseconds}}, "CPU")
    write_user_file(chart)
    with assert_refused_without_changes(tmp_path, "times.png"):
        write_chart(chart, {"step": {"pfg_jax": 1.0}}, "CPU")
