"""No held-out frame is ever trained on."""

import numpy as np
import pytest

from pfg_jax.data import DataOptions, open_dataset, open_test, prepare

from .files import START, counting, dataset, labelled, noise, numbers, refused, save_images, times


def recording(count, first=0, seed=0):
    """Varied frames, each with its number in the corner."""
    return counting(count, first=first) + noise(first + count, 6, 7, seed=seed)[first:] / 256


def save_dated(path, first, count, seed=0, seconds_late=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    start = times(first + 1)[-1] + np.timedelta64(seconds_late, "s")
    labelled(recording(count, first, seed), start=start).to_netcdf(path)


def assert_apart(data):
    train, val, test = (set(np.ravel(numbers(split))) for split in (data.train, data.val, data.test))
    assert train and val and test and not train & (val | test) and not val & test
    assert numbers(open_test(data.options, data.info)) == numbers(data.test)
    return train, val, test


@pytest.mark.parametrize("seed", range(25))
def test_random_dated_layouts(tmp_path, seed):
    rng, options = np.random.default_rng(seed), {"in_frames": 2, "out_frames": 2}
    save_dated(tmp_path / "data/long/a.nc", 0, 60)
    for clip in range(rng.integers(1, 6)):
        save_dated(
            tmp_path / f"data/{clip}/a.nc", rng.integers(70), rng.integers(3, 30), clip, rng.integers(-20, 20)
        )
    given = rng.choice(["", "val_path", "test_path"])
    if given:
        save_dated(tmp_path / "given.nc", rng.integers(80), rng.integers(4, 20), 9)
        options[given] = str(tmp_path / "given.nc")
    train, val, test = assert_apart(dataset(tmp_path / "data", **options))
    assert given or max(train) < min(val) <= max(val) < min(test)


@pytest.mark.parametrize("seed", range(25))
def test_random_undated_layouts(tmp_path, seed):
    rng, whole, options = (
        np.random.default_rng(seed),
        recording(240),
        {"in_frames": 2, "out_frames": 2, "axes": "THW"},
    )
    length = rng.integers(4, 12)
    starts = rng.permutation(np.arange(0, 240 - length, rng.integers(1, length + 1)))
    (tmp_path / "data").mkdir()
    if seed % 2:
        np.save(tmp_path / "data/all.npy", np.stack([whole[start : start + length] for start in starts]))
        options["axes"] = "NTHW"
    else:
        for number, start in enumerate(starts[:40]):
            np.save(tmp_path / f"data/{number}.npy", whole[start : start + length + rng.integers(4)])
        if seed % 3 == 0:
            np.save(
                tmp_path / "given.npy",
                whole[starts[0] :: rng.integers(1, 3)][:20] if starts[0] < 200 else whole[:20],
            )
            options["test_path"] = str(tmp_path / "given.npy")
    assert_apart(dataset(tmp_path / "data", **options))


def test_shuffled_windows_are_split_as_their_recording_would_be():
    whole = recording(197)[..., None]
    windows = np.stack([whole[start : start + 8] for start in np.random.default_rng(0).permutation(190)])
    data = open_dataset(DataOptions(), in_memory=windows)
    assert [len(split) for split in (data.train, data.val, data.test)] == [138, 19, 19]
    assert np.max(numbers(data.train)) < np.min(numbers(data.val)) < np.min(numbers(data.test)) - 7


def test_plain_frames_count_as_shared_only_in_a_run():
    whole = np.zeros((60, 64, 8, 1), np.uint8)
    whole[range(60), range(60)] = 1
    data = open_dataset(DataOptions(), in_memory={"train": whole, "test": whole[40:]})
    assert data.train.frame_count + data.val.frame_count == 40


@pytest.mark.parametrize("background", ["zero", "mask", "clutter"])
def test_dry_frames_are_not_shared_frames(background):
    events = np.stack([recording(12, seed=seed) for seed in range(12)])
    dry = {"zero": 0, "mask": noise(6, 7) > 99, "clutter": noise(6, 7, seed=99) / 20}[background]
    events[:, 0], events[::2, -1], events[3::4, :5] = dry, dry, dry
    data = open_dataset(DataOptions(axes="NTHW"), in_memory=events)
    assert [split.clip_count for split in (data.train, data.val, data.test)] == [10, 1, 1]


def test_dates_set_the_splits(tmp_path):
    save_dated(tmp_path / "a/a.nc", 0, 60)
    save_dated(tmp_path / "b/a.nc", 1, 60, seed=1)
    data = dataset(tmp_path, val_from="2024-03-01T05:00", test_from="2024-03-01 09:00+01:00")
    assert [(min(each), max(each)) for each in assert_apart(data)] == [(0, 29), (30, 47), (48, 60)]
    with refused("test_from", "test split empty", "2024-03-01 10:00:00"):
        dataset(tmp_path, test_from="2025-01-01")
    with refused("--config.data.val_from"):
        dataset(tmp_path, val_from="yesterday")
    np.save(tmp_path / "plain.npy", recording(60))
    with refused("val_from", "no times"):
        dataset(tmp_path / "plain.npy", val_from="2024-03-01")


def test_the_split_stays_when_older_files_are_added(tmp_path):
    save_dated(tmp_path / "b.nc", 100, 100)
    data = dataset(tmp_path, resize=(4, 4))
    save_dated(tmp_path / "a.nc", 0, 100)
    assert numbers(open_test(data.options, data.info)) == numbers(data.test)
    assert (
        "80 of its frames are of times that the run was trained on"
        in open_test(data.options, data.info, tmp_path).notes
    )


def test_resized_data_far_from_zero_is_told_apart(tmp_path):
    def save(seed):
        np.save(tmp_path / "a.npy", 101325 + 100 * np.random.default_rng(seed).normal(size=(40, 256, 256)))

    save(0)
    data = dataset(tmp_path, resize=(200, 200))
    open_dataset(data.options, data.info)
    save(1)
    with refused("values have changed"):
        open_dataset(data.options, data.info)


def test_independent_clips_of_one_period_need_saying_so(tmp_path):
    for member in range(10):
        save_dated(tmp_path / f"{member}/a.nc", 0, 10, seed=member)
    with refused("share times", "--config.data.allow_overlap"):
        dataset(tmp_path)
    assert dataset(tmp_path, allow_overlap=True).train.clip_count == 8


def test_a_prepared_set_does_not_train_on_a_given_test_period(tmp_path):
    save_dated(tmp_path / "data/a.nc", 0, 100)
    save_dated(tmp_path / "given.nc", 20, 20)
    prepare(DataOptions(path=str(tmp_path / "data")), str(tmp_path / "set"))
    assert_apart(dataset(tmp_path / "set", test_path=str(tmp_path / "given.nc")))


def test_runs_reports_and_forecasts_are_not_data(tmp_path):
    save_dated(tmp_path / "a.nc", 0, 40)
    labelled(counting(4), start=START + np.timedelta64(400, "m")).assign_attrs(pfg_jax_run="a").to_netcdf(
        tmp_path / "next.nc"
    )
    for name in ("runs/a/eval", "tables"):
        save_images(tmp_path / name, noise(30, 6, 7))
    for name in ("run.json", "config.json", "data.json"):
        (tmp_path / "runs/a" / name).write_text("{}")
    (tmp_path / "tables/report.html").write_text('<meta name="generator" content="pfg_jax">')
    data = dataset(tmp_path)
    assert sum(split.frame_count for split in (data.train, data.val, data.test)) == 40
    with refused("run folder"):
        dataset(tmp_path / "runs/a")
