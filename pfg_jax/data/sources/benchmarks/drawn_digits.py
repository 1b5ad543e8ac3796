"""A small Moving MNIST that needs no files: the digits are drawn from strokes."""

import functools
from pathlib import Path

import numpy as np

from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.split_names import SPLITS
from pfg_jax.data.sources.benchmarks.benchmark import Benchmark
from pfg_jax.data.sources.benchmarks.bouncing import BouncingWindows
from pfg_jax.data.sources.source import Splits

FRAME_SIDE, SPRITE_SIDE = 32, 14
STYLES = 8  # of each digit, in each split
TEST_CLIPS = 256


def _arc(x: float, y: float, width: float, height: float, start: float, end: float) -> list[complex]:
    """Part of an ellipse, clockwise in degrees from three o'clock."""
    angles = np.radians(np.linspace(start, end, 13))
    return list(x + width * np.cos(angles) + 1j * (y + height * np.sin(angles)))


# One pen stroke a digit, as x + yj in pixels from the sprite's centre, with y downwards.
STROKES = (
    _arc(0, 0, 3.4, 5.6, 0, 360),
    [-2.4 - 3.2j, 0.6 - 5.6j, 0.6 + 5.6j],
    [*_arc(0, -2.6, 3.2, 3, 190, 395), -3.4 + 5.6j, 3.6 + 5.6j],
    [*_arc(-0.2, -2.9, 3.1, 2.7, 205, 450), *_arc(-0.2, 2.7, 3.5, 2.9, 270, 515)],
    [1.8 + 5.6j, 1.8 - 5.6j, -4 + 2.4j, 4 + 2.4j],
    [3.2 - 5.6j, -2.4 - 5.6j, *_arc(-0.2, 2.1, 3.5, 3.5, 220, 510)],
    [*_arc(2, 2, 5.3, 7.6, 270, 180), *_arc(0, 2.4, 3.3, 3.2, 180, 540)],
    [-3.6 - 5.6j, 3.6 - 5.6j, -1.2 + 5.6j],
    [*_arc(0, -3, 2.8, 2.6, 90, 450), *_arc(0, 2.6, 3.4, 3, 270, 630)],
    [*_arc(-2, -2, 5.3, 7.6, 90, 0), *_arc(0, -2.4, 3.3, 3.2, 0, 360)],
)


def draw_digit(digit: int, slant: float, stretch: float, thickness: float) -> np.ndarray:
    """A uint8 sprite, shaded by each pixel's distance from the stroke."""
    points = np.array(STROKES[digit])
    points = stretch * points.real - slant * points.imag + 1j * points.imag
    start, along = points[:-1], np.diff(points)
    centres = np.arange(SPRITE_SIDE) - (SPRITE_SIDE - 1) / 2
    offsets = (centres + 1j * centres[:, None])[..., None] - start
    share = np.clip((offsets * along.conj()).real / (np.abs(along) ** 2 + 1e-9), 0, 1)
    distance = np.abs(offsets - share * along).min(-1)
    return np.rint(255 * np.clip(thickness / 2 + 0.5 - distance, 0, 1)).astype(np.uint8)


@functools.cache
def sprites(split: str) -> np.ndarray:
    styles = np.random.default_rng(SPLITS.index(split)).uniform(
        (-0.05, 0.9, 1.6), (0.2, 1.1, 2.0), (STYLES, 3)
    )
    return np.stack([draw_digit(digit, *style) for style in styles for digit in range(10)])


def holds(path: Path) -> bool:
    return False


def download(options: DataOptions) -> str:
    return "drawn_digits are drawn on the spot: there is nothing to download"


def open_splits(options: DataOptions) -> Splits:
    train = BouncingWindows(sprites("train"), FRAME_SIDE, "train", options.clips_per_epoch, options)
    val = BouncingWindows(sprites("val"), FRAME_SIDE, "val", options.val_clips, options)
    return Splits(train, val, open_test(options), ["two drawn digits a clip, fresh every epoch"], True)


def open_test(options: DataOptions, or_all: bool = False) -> BouncingWindows:
    return BouncingWindows(sprites("test"), FRAME_SIDE, "test", options.test_clips or TEST_CLIPS, options)


SOURCES = {
    "drawn_digits": Benchmark(
        holds, download, open_splits, open_test, (FRAME_SIDE, FRAME_SIDE, 1), is_generated=True
    )
}
