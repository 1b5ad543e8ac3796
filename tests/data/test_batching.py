"""Batches depend only on the seed and the step, and evaluation sees every window once."""

import itertools
import threading
import time
import tracemalloc

import numpy as np
import pytest

from pfg_jax.data import (
    Batch,
    DataOptions,
    evaluation_batches,
    open_dataset,
    open_test,
    prefetch,
    training_batch,
)

from .files import counting, dataset, noise, save_images, save_video


def batch(data, step, size, seed=0, rows=None):
    return training_batch(
        data, seed=seed, step=step, batch_size=size, rows=range(size) if rows is None else rows
    ).frames


def test_each_epoch_is_a_new_order_of_all_windows(tmp_path):
    np.save(tmp_path / "a.npy", counting(53))
    data = dataset(tmp_path)
    starts = np.concatenate([batch(data, step, 4)[:, 0, 0, 0, 0] for step in range(15)]).reshape(2, 30)
    np.testing.assert_array_equal(np.sort(starts), [range(30)] * 2)
    assert (starts[0] != starts[1]).any()
    assert (batch(data, 0, 4, seed=1) != batch(data, 0, 4)).any()


def test_rows_are_the_same_however_hosts_and_threads_share_them(tmp_path):
    save_images(tmp_path, noise(50, 9, 11))
    options = {"crop": (5, 6), "flips": True, "reverse": True, "speeds": (1, 2)}
    data, fresh = dataset(tmp_path, **options), dataset(tmp_path, **options)
    shares = (range(3), range(3, 3), range(3, 10))
    threaded = prefetch(
        lambda step: np.concatenate([batch(fresh, step, 10, rows=r) for r in shares]), range(9), 4
    )
    np.testing.assert_array_equal(list(threaded), [batch(data, step, 10) for step in range(9)])


def test_augmentations_treat_a_window_as_a_whole_and_stay_in_the_split(tmp_path):
    np.save(tmp_path / "a.npy", np.stack(np.indices((40, 9, 11)), -1))
    data = dataset(tmp_path, crop=(5, 6), flips=True, reverse=True, speeds=(1, 3, 4))
    steps, clips = set(), batch(data, 0, 400)
    for clip in clips:
        step = clip[1, 1, 1] - clip[0, 0, 0]
        np.testing.assert_array_equal(clip, clip[0, 0, 0] + step * np.stack(np.indices((8, 5, 6)), -1))
        steps.add(tuple(step))
    assert steps == set(itertools.product((-3, -1, 1, 3), (-1, 1), (-1, 1)))
    assert clips.min((0, 1, 2, 3)).tolist() == [0, 0, 0] and clips.max((0, 1, 2, 3)).tolist() == [23, 8, 10]
    assert data.val.read(0).shape == (8, 9, 11, 3)


def test_evaluation_covers_every_window_once_on_any_number_of_hosts(tmp_path):
    np.save(tmp_path / "a.npy", counting(60))
    np.save(tmp_path / "b.npy", counting(55, 12, 14, first=100))
    data = dataset(tmp_path / "a.npy")
    windows, seen = open_test(data.options, data.info, str(tmp_path)), []

    def host(number):
        return evaluation_batches(
            windows,
            lambda index: Batch(windows.read(index), index),
            lambda size: 96 // size[0],
            lambda size: range(number * size // 2, (number + 1) * size // 2),
        )

    for top, bottom in zip(host(0), host(1), strict=True):
        clips, indices = map(np.concatenate, zip(top[:2], bottom[:2], strict=True))
        assert len(clips) == len(indices) == 96 // clips.shape[2]
        for clip, index in zip(clips, indices, strict=True):
            np.testing.assert_array_equal(clip, windows.read(index) if index >= 0 else 0)
        seen += indices[indices >= 0].tolist()
    assert sorted(seen) == list(range(101))


def test_a_subset_is_spread_evenly():
    windows = open_dataset(DataOptions("drawn_digits", clips_per_epoch=4, test_clips=100)).test
    some = windows.subset(4)
    assert [some.label(index) for index in range(len(some))] == [windows.label(i) for i in (12, 37, 62, 87)]
    assert len(windows.subset(1000)) == 100


def test_prefetch_is_bounded_passes_errors_on_and_ends_its_threads():
    before, asked = set(threading.enumerate()), []
    results = prefetch(lambda item: asked.append(item) or 6 // (3 - item), range(10**9), threads=2)
    assert [next(results) for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert len(asked) <= 6
    unfinished = prefetch(time.sleep, [0.001] * 1000, threads=2)
    next(unfinished)
    unfinished.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mkv"])
def test_memory_held_stays_flat_as_the_data_grows_tenfold(tmp_path, name):
    save = {"a.npy": np.save, "a.npz": np.savez_compressed, "a.mkv": save_video}[name]
    held = []
    for frames in (30, 300):
        save(tmp_path / name, np.zeros((frames, 64, 64, 3), np.uint8))
        tracemalloc.start()
        data = dataset(tmp_path)
        for step in range(len(data.train) // 4):
            batch(data, step, 4)
        held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    added_bytes = 270 * 64 * 64 * 3
    assert held[1] - held[0] < added_bytes / 20
