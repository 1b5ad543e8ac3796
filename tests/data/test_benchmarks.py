"""Each published set, on small files laid out like the real ones."""

import dataclasses
import math
import shutil

import numpy as np
import pytest
from PIL import Image
from skimage.transform import resize

from pfg_jax.data import DataOptions, info_without_data, open_dataset, open_test, prepare, training_batch
from pfg_jax.data.sources.benchmarks.bouncing import trajectory
from pfg_jax.data.sources.benchmarks.resampling import resample

from .files import dataset, idx_bytes, noise, refused, save_images, save_video, save_y4m, yuv_bytes


def labels(windows):
    return [windows.label(index) for index in range(len(windows))]


def untidy(lines):
    """A list file as Windows editors leave it."""
    return ("\ufeff" + "\r\n\r\n".join(f"{line} " for line in lines) + "\r\n\r\n").encode()


def assert_prepared_alike(data, folder):
    prepare(data.options, str(folder))
    again = open_dataset(dataclasses.replace(data.options, path=str(folder)), data.info)
    for ours, theirs in ((data.train, again.train), (data.test, open_test(again.options, data.info))):
        assert (labels(ours), ours.notes) == (labels(theirs), theirs.notes)
        np.testing.assert_array_equal(ours.read(len(ours) - 1), theirs.read(len(ours) - 1), strict=True)


def test_a_sprite_moves_first_and_is_clamped_at_the_wall():
    path = np.array(trajectory(0.5, 0.75, 0, 5))
    np.testing.assert_allclose(path, [(0.5, 0.85), (0.5, 0.95), (0.5, 1), (0.5, 0.9), (0.5, 0.8)])
    np.testing.assert_allclose(trajectory(0.15, 0.5, -math.pi / 2, 3), [(0.05, 0.5), (0, 0.5), (0.1, 0.5)])


@pytest.fixture
def mnist(tmp_path):
    """Each digit is a square whose brightness is its number."""
    folder = tmp_path / "moving_mnist"
    folder.mkdir()
    for name, shades in (("train", range(1, 61)), ("t10k", range(100, 110))):
        digits = np.array(shades, np.uint8)[:, None, None] * np.ones((28, 28), np.uint8)
        (folder / f"{name}-images-idx3-ubyte.gz").write_bytes(idx_bytes(digits))
    lengths = {"in_frames": 10, "out_frames": 10, "clips_per_epoch": 40, "val_clips": 9, "test_clips": 9}
    return DataOptions("moving_mnist", str(tmp_path), **lengths)


def test_moving_mnist_keeps_its_digits_apart_and_is_fresh_every_epoch(mnist):
    data = open_dataset(mnist)
    first, second = (
        training_batch(data, seed=0, step=s, batch_size=40, rows=range(40)).frames for s in (0, 1)
    )
    assert first.shape == (40, 20, 64, 64, 1) and first.dtype == np.uint8 and first.max() <= 58
    assert not {clip.tobytes() for clip in first} & {clip.tobytes() for clip in second}
    assert {data.val.read(index).max() for index in range(9)} <= {59, 60}
    assert data.test.read(0).max() >= 100
    assert not data.test.comparable and "generated" in data.test.notes[0]
    for clip in first[..., 0]:
        if len(np.unique(clip)) == 3:
            _, rows, columns = (places.reshape(20, 28 * 28) for places in np.nonzero(clip == clip.max()))
            assert np.hypot(np.diff(rows[:, 0]), np.diff(columns[:, 0])).max() <= 3.6 + math.sqrt(2)


def test_the_standard_test_file_is_time_first_and_enough_for_testing(mnist, tmp_path):
    clips = noise(20, 3, 64, 64)
    np.save(tmp_path / "moving_mnist/mnist_test_seq.npy", clips)
    info = info_without_data(mnist, (64, 64, 1))
    assert "generated" in open_test(mnist, info, horizon=11).notes[0]
    for digits in tmp_path.glob("*/*.gz"):
        digits.unlink()
    for path in (None, tmp_path / "moving_mnist", tmp_path / "moving_mnist/mnist_test_seq.npy"):
        windows = open_test(mnist, info, path and str(path), horizon=5)
        assert len(windows) == 3
        np.testing.assert_allclose(info.in_units(windows.read(2))[..., 0], clips[:15, 2] / 255, rtol=1e-6)


def test_a_damaged_digit_file_or_a_missing_folder_is_named(mnist, tmp_path):
    file = tmp_path / "moving_mnist/train-images-idx3-ubyte.gz"
    file.write_bytes(file.read_bytes()[:50])
    with refused(file):
        open_dataset(mnist)
    with refused("absent", "no such folder"):
        open_dataset(dataclasses.replace(mnist, path=str(tmp_path / "absent")))


def test_drawn_digits_need_nothing_and_repeat():
    data = open_dataset(DataOptions("drawn_digits", clips_per_epoch=20))
    clip = open_test(data.options, data.info).read(3)
    np.testing.assert_array_equal(clip, data.test.read(3))
    assert clip.shape == (8, 32, 32, 1) and clip.max() == 255 and 0.03 < data.info.mean[0] < 0.15
    assert (clip[0] != clip[1]).any()


def test_taxibj_is_mapped_to_unit_range_and_validates_on_an_unshared_tail(tmp_path):
    recording = np.random.default_rng(0).uniform(-1, 1, (120, 2, 8, 8))
    windows = np.stack([recording[start : start + 8] for start in range(110)])
    parts = {"train": windows[:100], "test": windows[107:]}
    (tmp_path / "taxibj").mkdir()
    arrays = {
        f"{x}_{name}": part[:, s : s + 4] for name, part in parts.items() for x, s in (("X", 0), ("Y", 4))
    }
    np.savez(tmp_path / "taxibj/dataset.npz", **arrays)
    data = dataset(tmp_path, name="taxibj")
    np.testing.assert_allclose(data.test.read(1), (windows[108].transpose(0, 2, 3, 1) + 1) / 2, atol=1e-7)
    assert (len(data.train), len(data.val), data.info.range) == (91, 2, (0, 1))
    assert not {f.tobytes() for f in data.train.read(90)} & {f.tobytes() for f in data.val.read(0)}
    assert_prepared_alike(data, tmp_path / "prepared")


def protocol_starts(numbers, length, hop):
    """KTH's rule, step by step: from the end backwards, a hop after a window and one frame at a gap."""
    starts, end = [], len(numbers) - 1
    while end >= length - 1:
        whole = numbers[end] - numbers[end - length + 1] == length - 1
        starts += [end - length + 1] * whole
        end -= hop if whole else 1
    return sorted(starts)


def test_kth_frame_folders(tmp_path):
    numbers = [*range(3, 20), *range(25, 28), *range(30, 44)]
    frames = noise(len(numbers), 12, 16, 3)
    for person, action in ((1, "boxing"), (1, "running"), (2, "boxing"), (17, "boxing"), (17, "running")):
        folder = tmp_path / f"kth/kth_action/{action}/person{person:02}_{action}_d1_uncomp.avi"
        for number, frame in zip(numbers, frames, strict=True):
            save_images(folder, [frame], "image_{:04}.jpg", number)
    data = dataset(tmp_path, name="kth", in_frames=2, out_frames=3)
    assert labels(data.test) == [
        (f"person17_{action}_d1", start + 2)
        for action, hop in (("boxing", 5), ("running", 3))
        for start in protocol_starts(numbers, 5, hop)
    ]
    assert {name for name, _ in labels(data.val)} == {"person02_boxing_d1"}
    red = np.asarray(Image.open(folder / "image_0043.jpg"))[..., 0] / 255
    expected = resize(red, (128, 128), order=1, mode="edge", anti_aliasing=False)
    np.testing.assert_allclose(data.test.read(len(data.test) - 1)[-1, ..., 0], expected, atol=1e-6)
    assert_prepared_alike(data, tmp_path / "prepared")


def test_kth_videos_are_cut_to_their_ranges(tmp_path):
    (tmp_path / "walking").mkdir()
    frames = np.arange(1, 31, dtype=np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    for take in (1, 2, 3):
        save_video(tmp_path / f"walking/person01_walking_d{take}_uncomp.avi", frames)
    with refused("00sequences.txt"):
        dataset(tmp_path, name="kth")
    lines = ["person01_walking_d1\tframes\t1-6, 5-9, 20-29", "person01_walking_d2\t*missing*"]
    (tmp_path / "00sequences.txt").write_bytes(untidy([*lines, "person01_walking_d3  \tframes\t2-40"]))
    data = dataset(tmp_path, name="kth")
    assert [round(255 * data.train.read(index)[0, 0, 0, 0]) for index in range(len(data.train))] == [2, 22]
    assert all(words in data.describe() for words in ("not comparable", "as missing", "lists 40"))
    with refused("persons 17 to 25"):
        open_test(data.options, data.info)
    assert len(open_test(data.options, data.info, str(tmp_path))) == 5


def test_bicubic_is_opencvs():
    impulse = np.zeros((1, 1, 6, 1), np.float32)
    impulse[0, 0, 2] = 256
    # Keys' kernel with a = -0.75, at distances of 1.75, 1.25, 0.75 and 0.25.
    half = [-9, -27, 67, 225]
    np.testing.assert_allclose(
        resample(impulse, (1, 12), cubic=True).ravel(), [0, *half, *half[::-1], 0, 0, 0]
    )


def test_human(tmp_path):
    folder, prefixes = tmp_path / "human", ["S1_Eating.1_", "S1_Photo.1_", "S1_Photo.2_"]
    for prefix in prefixes:
        for number in range(1, 47, 5):
            save_images(
                folder / "images",
                np.full((1, 20, 20, 3), (number, 0, 200), np.uint8),
                prefix + "{:06}.jpg",
                number,
            )
    lines = [f"images/{prefix},{first},{first + 70}" for prefix in prefixes for first in (1, 11)]
    (folder / "train.txt").write_bytes(untidy(lines))
    (folder / "test.txt").write_bytes(untidy(lines[1:2]))
    data = dataset(tmp_path, name="human", resize=(32, 32))
    assert labels(data.train) == [("S1_Eating.1", 21), ("S1_Eating.1", 31)] and len(data.val) == 4
    window = open_test(dataclasses.replace(data.options, resize=None), data.info).read(0)
    assert window.shape == (8, 256, 256, 3) and "67%" in data.test.notes[0]
    np.testing.assert_allclose(window[:, 9, 9], [(n, 0, 200) for n in range(11, 47, 5)], atol=2)
    assert_prepared_alike(data, tmp_path / "prepared")
    (folder / "images/S1_Photo.2_000016.jpg").unlink()
    with refused("S1_Photo.2_000016.jpg", "missing", "line 9"):
        open_dataset(data.options)
    (folder / "test.txt").write_text("images/S1_Eating.1_;1;71")
    with refused("test.txt", "line 1"):
        open_test(data.options, data.info)


@pytest.fixture
def vimeo(tmp_path):
    for name in ("00001/0001", "00001/0002", "00002/0001", "00003/0001"):
        save_images(tmp_path / "vimeo_septuplet/sequences" / name, noise(7, 10, 12, 3), "im{}.png", 1)
    return DataOptions("vimeo", str(tmp_path), out_frames=1, grey=True, crop=(8, 8), scaling="symmetric")


def test_vimeo_with_and_without_lists(vimeo, tmp_path):
    data, folder = open_dataset(vimeo), tmp_path / "vimeo_septuplet"
    assert labels(data.test) == [("00003/0001", 4), ("00003/0001", 5), ("00003/0001", 6)]
    assert "no sep_trainlist.txt" in data.describe() and len(data.train) == 6
    assert (data.info.offset, data.info.scale, data.info.frame_shape) == ((127.5,), (127.5,), (8, 8, 1))
    (folder / "sep_trainlist.txt").write_bytes(untidy(["00001/0001", "00001/0002", "00003/0001"]))
    (folder / "sep_testlist.txt").write_bytes(untidy(["00002/0001"]))
    data = open_dataset(vimeo)
    assert [split.label(0)[0] for split in (data.val, data.test)] == ["00003/0001", "00002/0001"]
    assert_prepared_alike(data, tmp_path / "prepared")
    (folder / "sequences/00001/0002/im4.png").unlink()
    with refused("0002/im4.png", "missing"):
        open_dataset(vimeo)


def test_a_vimeo_run_is_tested_on_mpeg_sequences(vimeo, tmp_path):
    luma, mpeg = noise(6, 16, 22), tmp_path / "mpeg"
    save_images(mpeg / "foreman", luma)
    save_y4m(mpeg / "garden.y4m", luma)
    (mpeg / "tennis_22x16.yuv").write_bytes(yuv_bytes(luma))
    data = open_dataset(dataclasses.replace(vimeo, test_path=str(mpeg)))
    shutil.rmtree(tmp_path / "vimeo_septuplet")
    windows = open_test(data.options, data.info)
    names = ("foreman", "garden.y4m", "tennis_22x16.yuv")
    assert sorted(labels(windows)) == [(name, frame) for name in names for frame in (4, 5)]
    for index, (_, frame) in enumerate(labels(windows)):
        np.testing.assert_array_equal(windows.read(index)[..., 0], luma[frame - 4 : frame + 1])


def test_the_standard_clips_as_openstls_generator_writes_them(tmp_path):
    clips = noise(20, 3, 64, 64)
    np.save(file := tmp_path / "fmnist_test_seq.npy", clips.astype(np.float32))
    options = DataOptions("moving_fmnist", str(file), in_frames=10, out_frames=10)
    info = info_without_data(options, (64, 64, 1))
    np.testing.assert_allclose(
        info.in_units(open_test(options, info).read(1))[..., 0], clips[:, 1] / 255, 1e-6
    )
