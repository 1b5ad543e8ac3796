"""Windows stay inside clips, gaps and splits; the split and the scaling stay with the run."""

import dataclasses
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from pfg_jax.data import DataInfo, DataOptions, open_dataset, open_test
from pfg_jax.data.suitability import check_frames

from .files import (
    START,
    counting,
    dataset,
    labelled,
    noise,
    numbers,
    refused,
    save_images,
    save_radar,
    save_video,
)

SHORT = {"in_frames": 1, "out_frames": 1}


def test_importing_loads_no_heavy_library():
    heavy = "{'jax', 'xarray', 'av', 'h5py', 'zarr', 'tensorflow_datasets'}"
    code = f"import sys, pfg_jax.data; sys.exit(len({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("seed", range(20))
def test_windows_never_cross_a_clip_or_a_split(tmp_path, seed):
    rng = np.random.default_rng(seed)
    in_frames, out_frames, step = (int(value) for value in rng.integers(1, 4, 3))
    extent = (in_frames + out_frames - 1) * step + 1
    lengths = rng.integers(4 * extent, 90, rng.integers(1, 6))
    for clip, length in enumerate(lengths):
        np.save(tmp_path / f"clip{clip}.npy", counting(length, first=1000 * clip))
    data = dataset(tmp_path, in_frames=in_frames, out_frames=out_frames, frame_step=step)
    used = []
    for split in (data.train, data.val, data.test):
        windows = numbers(split)
        assert windows and len({window[0] for window in windows}) == len(windows)
        assert (np.diff(windows) == step).all()
        labels = [(f"clip{window[0] // 1000}.npy", window[in_frames] % 1000) for window in windows]
        assert [split.label(index) for index in range(len(split))] == labels
        used.append({frame for window in windows for frame in range(window[0], window[-1] + 1)})
    assert max(used[0]) < min(used[1]) and max(used[1]) < min(used[2])
    assert sum(map(len, used)) == sum(lengths)


@pytest.mark.parametrize(("in_frames", "out_frames"), [(12, 4), (5, 23)])
def test_any_lengths(tmp_path, in_frames, out_frames):
    np.save(tmp_path / "a.npy", counting(100))
    data = dataset(tmp_path, in_frames=in_frames, out_frames=out_frames)
    assert numbers(data.test) == [list(range(100 - in_frames - out_frames, 100))]


@pytest.mark.parametrize("layout", ["flow_{}.npy", "{}/a.npy", "site/{}ing/a.npy", "arrays"])
def test_named_splits_are_never_pooled(tmp_path, layout):
    parts = {"train": counting(40), "test": counting(50, first=1000)}
    if layout == "arrays":
        np.savez(tmp_path / "all.npz", **parts)
    else:
        for name, values in parts.items():
            (tmp_path / layout.format(name)).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / layout.format(name), values)
        np.save(tmp_path / "latest.npy", counting(9, first=5000))
    data = dataset(tmp_path)
    assert (numbers(data.train)[-1][-1], numbers(data.val)[0][0], len(data.test)) == (31, 32, 43)
    assert numbers(open_test(data.options, data.info)) == numbers(data.test)
    assert layout == "arrays" or "not used: latest.npy" in data.describe()


def test_a_test_path_inside_the_data_folder_is_not_trained_on(tmp_path):
    np.save(tmp_path / "a.npy", counting(40))
    np.save(tmp_path / "b.npy", counting(9, first=1000))
    data = dataset(tmp_path, test_path=str(tmp_path / "b.npy"))
    assert np.max(numbers(data.train) + numbers(data.val)) == 39
    assert len(data.test) == 2


def test_clips_that_were_slid_over_one_recording_do_not_leak(tmp_path):
    recording = counting(70)[..., None] + noise(6, 7, 1) / 256
    np.save(tmp_path / "a.npy", np.stack([recording[start : start + 8] for start in range(60)]))
    data = dataset(tmp_path)
    assert np.max(numbers(data.train)) < np.min(numbers(data.val))
    assert np.max(numbers(data.val)) < np.min(numbers(data.test))
    assert "14 clip(s) left out" in data.describe()


def test_empty_splits_and_short_clips(tmp_path):
    np.save(tmp_path / "long.npy", counting(20))
    with refused(tmp_path, "20 frames", "empty", "in_frames"):
        dataset(tmp_path)
    np.save(tmp_path / "long.npy", counting(40))
    np.save(tmp_path / "short.npy", counting(5))
    assert "1 clip(s) too short for a window of 8 frames left out: short.npy" in dataset(tmp_path).describe()
    with refused("short.npy", "test split is empty", "longest clip has 5"):
        dataset(tmp_path, test_path=str(tmp_path / "short.npy"))
    (tmp_path / "val").mkdir()
    with refused(tmp_path / "val", "validation split is empty"):
        dataset(tmp_path)
    with refused("nowhere", "no such"):
        dataset(tmp_path / "nowhere")


def test_clips_must_agree_in_channels_and_depth_and_need_a_crop_to_differ_in_size(tmp_path):
    np.save(tmp_path / "a.npy", counting(40))
    np.save(tmp_path / "b.npy", noise(40, 6, 7, 3, dtype=np.float32))
    with refused("b.npy", "3 channel"):
        dataset(tmp_path)
    np.save(tmp_path / "b.npy", noise(40, 6, 7))
    with refused("b.npy", "8-bit"):
        dataset(tmp_path)
    np.save(tmp_path / "b.npy", counting(40, 9, 5))
    with refused("--config.data.crop"):
        dataset(tmp_path)
    info = dataset(tmp_path, crop=(128, 128)).info
    assert (info.frame_shape, info.cropped, info.mean_frame) == ((6, 5, 1), True, None)


def test_radar_files_go_by_time_and_break_at_a_deleted_one(tmp_path):
    values = counting(10)
    values[0, 1, 1] = np.nan
    files = save_radar(tmp_path, values)
    files[3].unlink()
    data = dataset(tmp_path, **SHORT)
    assert numbers(data.train) + numbers(data.val) + numbers(data.test) == [
        [0, 1],
        [1, 2],
        [4, 5],
        [6, 7],
        [8, 9],
    ]
    assert np.isnan(data.train.read(0)[0, 1, 1, 0])
    assert "every 10 min" in data.describe() and "gaps: 1, before 2024-03-01 00:40:00" in data.describe()
    shutil.copy(files[5], tmp_path / "copy.nc")
    with refused("copy.nc", files[5].name, "duplicate"):
        dataset(tmp_path, **SHORT)


def test_daily_folders_are_one_recording_and_stations_are_cut_at_the_same_time(tmp_path):
    for day in range(3):
        for place, start in (("days", START + np.timedelta64(100 * day, "m")), ("stations", START)):
            (tmp_path / place / str(day)).mkdir(parents=True)
            labelled(counting(10, first=10 * day), start=start).to_netcdf(
                tmp_path / place / str(day) / "a.nc"
            )
    assert numbers(dataset(tmp_path / "days").train) == [list(range(n, n + 8)) for n in range(7)]
    assert numbers(dataset(tmp_path / "stations", **SHORT).test) == [[8, 9], [18, 19], [28, 29]]


def test_times_in_file_names(tmp_path):
    for index in {*range(14)} - {7}:
        stamp = (START + np.timedelta64(10 * index, "m")).item()
        save_images(tmp_path, np.full((1, 6, 7), index, np.uint8), f"{stamp:rad_%Y%m%d%H%M}.png")
    data = dataset(tmp_path, **SHORT)
    assert [window[0] for window in numbers(data.train)] == [0, 1, 2, 3, 4, 5, 8]
    assert data.info.cadence == 600


def test_scaling_comes_from_valid_training_values_alone(tmp_path):
    kelvin = 285 + np.random.default_rng(0).normal(size=(100, 6, 7, 2)).astype(np.float32) / 100
    kelvin[..., 1], kelvin[80:] = 273.15, 400
    kelvin[:, :2] = np.nan  # land
    np.save(tmp_path / "sst.npy", kelvin)
    info, seen = dataset(tmp_path).info, kelvin[:80].astype(np.float64)
    np.testing.assert_allclose(info.offset, np.nanmean(seen, (0, 1, 2)), rtol=1e-12)
    np.testing.assert_allclose(info.scale, [np.nanstd(seen[..., 0]), 1], rtol=1e-9)
    np.testing.assert_allclose(info.mean_frame[2:], seen[:, 2:].mean(0), rtol=1e-6)
    np.testing.assert_allclose(info.mean_frame[0, 0], info.mean, rtol=1e-6)
    assert info.range == (np.nanmin(seen), np.nanmax(seen))
    assert info.missing_share == pytest.approx(1 / 3)
    for scaling, expected in (("unit", (270, 30)), ("symmetric", (285, 15))):
        info = dataset(tmp_path, scaling=scaling, range=[270, 300]).info
        assert (info.offset[0], info.scale[0]) == expected


def test_an_undeclared_fill_value_is_noticed(tmp_path):
    values = counting(40)
    values[:, 0, 1] = -9999
    np.save(tmp_path / "a.npy", values)
    with refused("--config.data.fill_value=-9999"):
        dataset(tmp_path)
    assert dataset(tmp_path, fill_value=-9999).info.range == (0, 23)


def test_uint8_and_float_copies_look_alike_to_the_model(tmp_path):
    values, seen = noise(40, 6, 7) // 2, []
    for name, copy in (("bytes.npy", values), ("floats.npy", values / 255)):
        np.save(tmp_path / name, copy)
        data = dataset(tmp_path / name)
        window, info = data.info.in_units(data.test.read(0)), data.info
        seen.append([(window - info.offset) / info.scale, window / (info.range[1] - info.range[0])])
    np.testing.assert_allclose(*seen, atol=1e-5)


def test_target_channels_must_exist(tmp_path):
    np.save(tmp_path / "a.npy", noise(40, 6, 7, 3))
    assert dataset(tmp_path, target_channels=[1]).train.read(0).shape == (8, 6, 7, 3)
    with refused("3 channel", "target_channels"):
        dataset(tmp_path, target_channels=[3])


def test_a_run_knows_its_data_wherever_it_lies(tmp_path):
    values = counting(100)
    np.save(tmp_path / "a.npy", values)
    data = dataset(tmp_path / "a.npy")
    info = DataInfo.from_json(
        json.loads(json.dumps(data.info.to_json(), allow_nan=False)), data.info.mean_frame
    )
    assert info == data.info
    moved = DataOptions(path=str((tmp_path / "a.npy").rename(tmp_path / "b.npy")))
    assert open_dataset(moved, info).info is info
    assert numbers(open_test(moved, info, horizon=6)) == [list(range(90, 100))]
    np.save(moved.path, counting(150))
    with refused("b.npy", "frames 120, not 80"):
        open_dataset(moved, info)
    assert [window[0] for window in numbers(open_test(moved, info))] == [90, 91, 92]
    values[95, 3, 3] += 0.01
    np.save(moved.path, values)
    for reopen in (open_dataset, open_test):
        with refused("test data", "values have changed"):
            reopen(moved, info)


def test_testing_decodes_only_the_test_videos_and_notices_a_swapped_one(tmp_path):
    for seed, name in enumerate("abc"):
        save_video(tmp_path / f"{name}.mkv", noise(20, 16, 16, 3, seed=seed))
    data = dataset(tmp_path)
    (tmp_path / "a.mkv").write_bytes((tmp_path / "a.mkv").read_bytes()[:9000])
    assert len(open_test(data.options, data.info)) == 13
    save_video(tmp_path / "c.mkv", noise(20, 16, 16, 3, seed=9))
    with refused("values have changed"):
        open_test(data.options, data.info)


def test_other_data_is_scored_whole_once_it_is_checked(tmp_path):
    labelled(counting(40) + 270).to_netcdf(tmp_path / "kelvin.nc")
    data = dataset(tmp_path / "kelvin.nc")
    np.save(tmp_path / "large.npy", counting(12, 20, 30) + 270)
    assert len(open_test(data.options, data.info, str(tmp_path / "large.npy"), horizon=2)) == 7
    np.save(tmp_path / "colour.npy", noise(12, 6, 7, 3))
    np.save(tmp_path / "celsius.npy", counting(12))
    labelled(counting(12) + 270, minutes=5).to_netcdf(tmp_path / "quick.nc")
    for name, cause in (("colour.npy", "3 channel"), ("celsius.npy", "units"), ("quick.nc", "5 min")):
        with refused(name, cause):
            open_test(data.options, data.info, str(tmp_path / name))


def test_monthly_data_in_a_model_calendar_has_no_gaps(tmp_path):
    months = xr.date_range("2001-01-01", periods=40, freq="MS", calendar="noleap", use_cftime=True)
    labelled(counting(40)).assign_coords(time=months).to_netcdf(tmp_path / "a.nc")
    assert len(dataset(tmp_path).train) == 17


def test_frames_in_the_wrong_units_are_refused(tmp_path):
    image = noise(4, 6, 7, 1)
    save_images(tmp_path, noise(30, 6, 7))
    on_bytes = dataset(tmp_path).info
    on_unit = dataclasses.replace(on_bytes, ranges=((0.0, 1.0),), real=(), whole_numbers=False)
    benchmark = dataclasses.replace(on_unit, bytes_to_unit=True)
    for info, right, wrong in (
        (on_bytes, [image, image * 1.0, image * 0.0], image / 255),
        (on_unit, [image / 255], image),
        (benchmark, [image, image / 255], image * 1.0),
    ):
        for frames in right:
            check_frames(frames, info, "past")
        with refused("past", "255"):
            check_frames(wrong, info, "past")
    with refused("past", "missing"):
        check_frames(image * np.nan, on_bytes, "past")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("name", "mnist"),
        ("in_frames", 0),
        ("crop", (8,)),
        ("range", (1, 0)),
        ("axes", "TTHW"),
        ("speeds", ()),
    ],
)
def test_a_bad_option_is_named(name, value):
    with refused(f"--config.data.{name}"):
        open_dataset(DataOptions(**{name: value}))
