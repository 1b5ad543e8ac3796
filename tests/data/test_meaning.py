"""Frames keep their variable, units, grid and times; what differs is put right or refused by name."""

import h5py
import numpy as np
import pytest
import xarray as xr

import pfg_jax as pfg
from pfg_jax.data import DataOptions, open_dataset, open_test, prepare, read_past, training_batch
from pfg_jax.data.units import same_units

from .files import (
    dataset,
    frames_of,
    geotiff,
    labelled,
    noise,
    only_clip,
    refused,
    save_knmi,
    save_odim,
    stamped,
    times,
)

equal = np.testing.assert_array_equal
VALUES = noise(30, 6, 7, dtype=np.float32)
FIELD = labelled(VALUES).rain


def newest(data, run):
    return read_past(data, run.options, run.info).frames[0]


def save_any_way(folder, rng):
    """FIELD in a random format, with its axes in any order and direction that the format has."""
    kind = rng.choice(["nc", "steps", "zarr", "h5", "tif", "odim", "knmi"])
    folder.mkdir()
    stills = zip(VALUES, stamped(folder, 30, "%Y%m%d%H%M." + ("tif" if kind == "tif" else "h5")), strict=True)

    def turned(field):
        flips = {dim: slice(None, None, rng.choice([1, -1])) for dim in field.dims}
        return field.isel(flips).transpose(*rng.permutation(field.dims))

    if kind == "steps":
        for index, frame in enumerate(FIELD):
            turned(frame).to_netcdf(folder / f"{index}.nc")
    elif kind in ("nc", "h5"):
        turned(FIELD).to_netcdf(folder / f"a.{kind}")
    elif kind == "zarr":
        turned(FIELD).to_zarr(folder / "a.zarr", consolidated=False)
    for frame, (path, time) in stills:
        if kind == "tif":
            north_up = bool(rng.integers(2))
            with geotiff(path, frame[None, :: 1 if north_up else -1], north_up=north_up):
                pass
        elif kind == "odim":
            save_odim(
                path, frame * 2, time, {"quantity": "rain", "gain": 0.5}, where={"xscale": 2, "yscale": 2}
            )
        elif kind == "knmi":
            save_knmi(path, frame.astype(np.uint16) * 2, time, "GEO=0.5*PV+0", "rain_[MM]")


@pytest.mark.parametrize("seed", range(24))
def test_one_recording_reads_the_same_however_it_is_saved(tmp_path, seed):
    save_any_way(tmp_path / "data", np.random.default_rng(seed))
    clip = only_clip(tmp_path / "data")
    equal(clip.sortby(-clip.y).sortby("x")[..., 0], VALUES)
    equal(clip.time, FIELD.time)
    run = open_dataset(DataOptions(), in_memory=FIELD + 1)
    for given in (tmp_path / "data", clip):
        equal(newest(given, run)[..., 0], VALUES[-4:])
    equal(open_test(run.options, run.info, tmp_path / "data").read(0)[..., 0], VALUES[:8])


def test_a_test_split_that_lies_the_other_way_is_turned(tmp_path):
    FIELD[:22].to_netcdf(tmp_path / "train.nc")
    FIELD[22:, ::-1].transpose("x", ...).to_netcdf(tmp_path / "test.nc")
    data = dataset(tmp_path, resize=(6, 7))
    equal(data.test.read(0)[..., 0], VALUES[22:])
    equal(open_test(data.options, data.info).read(0)[..., 0], VALUES[22:])


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (FIELD.rename("wind").assign_attrs(units="m/s"), ["wind in m/s", "rain in mm"]),
        (FIELD.rename("snow"), ["snow", "rain"]),
        (FIELD.assign_attrs(units="mm/h"), ["rain in mm/h", "rain in mm"]),
        (FIELD.assign_coords(x=FIELD.x * 2), ["grid spacing of 4 along x", "2"]),
        (FIELD.assign_coords(time=times(30, 5)), ["5 min", "10 min"]),
    ],
)
def test_another_meaning_is_refused_by_name(tmp_path, other, words):
    FIELD.to_netcdf(tmp_path / "a.nc")
    run = dataset(tmp_path / "a.nc")
    other.assign_coords(time=other.time + np.timedelta64(300, "m")).to_netcdf(tmp_path / "b.nc")
    with refused("b.nc", *words):
        newest(tmp_path / "b.nc", run)
    with refused("b.nc", *words):
        open_test(run.options, run.info, tmp_path / "b.nc")
    with refused("b.nc", *words):
        dataset(tmp_path / "a.nc", test_path=str(tmp_path / "b.nc"))
    if "min" not in words[0]:
        with refused("b.nc", *words):
            dataset(tmp_path)


def test_other_names_for_the_same_are_taken():
    rain = FIELD.assign_attrs(standard_name="precipitation_amount").assign_coords(
        x=FIELD.x.assign_attrs(units="km")
    )
    run = open_dataset(DataOptions(), in_memory=rain)
    other = (
        rain.rename("tp")
        .assign_attrs(units="kg m**-2")
        .assign_coords(x=(rain.x * 1000).assign_attrs(units="m"))
    )
    equal(newest(other, run), newest(rain, run))
    for one, two in (
        ("mm/h", "mm hr-1"),
        ("m s**-1", "m/s"),
        ("K", "kelvin"),
        ("1", "(0 - 1)"),
        ("mb", "hPa"),
    ):
        assert same_units(one, two)
    for one, two in (
        ("mm", "m"),
        ("Pa", "hPa"),
        ("K", "degC"),
        ("%", "1"),
        ("mm/h", "mm/d"),
        ("mm", "0.1 mm"),
    ):
        assert not same_units(one, two)


def test_channels_are_found_by_name_and_checked_one_by_one(tmp_path):
    both = xr.Dataset({"rain": FIELD / 25, "pressure": (101325 + FIELD).assign_attrs(units="Pa")})
    run = open_dataset(DataOptions(variable="rain,pressure"), in_memory=both)
    assert [high - low for low, high in run.info.ranges] == pytest.approx([10.2, 255])
    expected, read = newest(both, run), only_clip(both, variable="pressure,rain")
    equal(newest(read, run), expected)
    np.save(tmp_path / "swapped.npy", expected[..., ::-1])
    np.save(tmp_path / "hpa.npy", expected / [1, 100])
    for name, channel in (("swapped.npy", "rain"), ("hpa.npy", "pressure")):
        with refused(name, channel, "units"):
            read_past(tmp_path / name, DataOptions(), run.info)
    levels = xr.concat([FIELD, FIELD + 1, FIELD + 2], "level").assign_coords(level=[850, 700, 500])
    run = open_dataset(DataOptions(), in_memory=levels[:2])
    equal(newest(levels[::-1], run), newest(levels[:2], run))
    with refused("rain[500]", "rain[700]"):
        newest(levels[::2], run)


def test_stations_in_one_folder_stay_apart_and_a_shifted_frame_is_named(tmp_path):
    for name, shift in (("a", 0), ("b", 100)):
        FIELD.assign_coords(x=FIELD.x + shift).to_netcdf(tmp_path / f"{name}.nc")
    assert [float(clip.x[0]) for clip in pfg.read(tmp_path)] == [0, 100]
    FIELD[0].assign_coords(x=FIELD.x + 2, time=times(31)[-1]).to_netcdf(tmp_path / "b.nc")
    with refused("b.nc", "coordinates"):
        pfg.read(tmp_path)


@pytest.mark.parametrize("marker", [-9999, 9999, 32767, 65535, -999.9, 1e20, -500, 123456])
@pytest.mark.parametrize("frame", [3, 17, 28])
def test_a_marker_is_caught_wherever_it_stands(marker, frame):
    values = VALUES / 25
    run = open_dataset(DataOptions(), in_memory=values)
    values[frame, 2, 3] = marker
    with refused(f"{marker:g}", "--config.data.fill_value"):
        open_dataset(DataOptions(), in_memory=values)
    with refused(f"{marker:g}"):
        newest(values[frame - 3 : frame + 1], run)
    filled = open_dataset(DataOptions(fill_value=marker), in_memory=values)
    assert np.isnan(frames_of(filled)).sum() == 1


def test_two_markers_and_one_that_only_stands_still():
    for stored, markers in (
        (VALUES, (-9999000, -8888000)),
        (VALUES.astype("u1") // 3, (255,)),
        (VALUES / 9 + 270, (0,)),
    ):
        values = stored.copy()
        values[:, range(len(markers)), 0] = markers
        with refused(f"{markers[0]:g}"):
            open_dataset(DataOptions(), in_memory=values)
        open_dataset(DataOptions(range=(min(0, *markers), 400)), in_memory=values)


def test_real_extremes_are_no_markers():
    rng = np.random.default_rng(0)
    sprite = noise(30, 32, 8) // 10
    sprite[range(30), range(30)] = 255
    heights = rng.integers(-1100, 9000, (30, 32, 40)).clip(-999)
    for values in (sprite, heights, 255 * (VALUES > 99), rng.lognormal(0, 2, (30, 32, 40))):
        open_dataset(DataOptions(axes="THW"), in_memory=values)


def test_a_marker_that_the_sample_missed_stops_training(monkeypatch):
    values = VALUES.copy()
    data = open_dataset(DataOptions(), in_memory=values)
    values[10, 0, 0] = -9999
    monkeypatch.setattr("pfg_jax.data.batching.FITTED_VALUES", 100)
    with refused("-9999"):
        training_batch(data, seed=0, step=0, batch_size=7, rows=range(7))


def test_a_past_with_blank_frames_is_refused():
    with refused("3 of the newest 4", "wholly missing"):
        newest(FIELD.where(FIELD.time == FIELD.time[-1]), open_dataset(DataOptions(), in_memory=FIELD))


def test_a_run_on_a_prepared_set_reads_files_as_they_were_prepared(tmp_path):
    stored = VALUES.astype(np.uint8)
    np.save(tmp_path / "a.npy", stored)
    prepare(DataOptions(path=str(tmp_path / "a.npy"), fill_value=255, gain=0.5), str(tmp_path / "set"))
    run, expected = dataset(tmp_path / "set"), np.where(stored == 255, np.nan, stored / 2)[-4:]
    equal(newest(tmp_path / "a.npy", run)[..., 0], expected)
    equal(newest(expected, run)[..., 0], expected)


def test_named_axes_outrank_the_option_of_the_training_files(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = VALUES.transpose(1, 2, 0)
    equal(newest(FIELD, dataset(tmp_path, axes="HWT"))[..., 0], VALUES[-4:])
