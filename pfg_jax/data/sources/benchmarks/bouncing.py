"""Moving MNIST's generator: two sprites that bounce inside the frame."""

import math
from collections.abc import Iterator

import numpy as np

from pfg_jax.data.clips import Region
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.split_names import SPLITS
from pfg_jax.data.windows import Split
from pfg_jax.errors import InputError

SPEED = 0.1  # of the free space, each frame
SPRITES_IN_CLIP = 2
SAMPLED_CLIPS = 512


def trajectory(y: float, x: float, angle: float, frames: int) -> list[tuple[float, float]]:
    """Positions in the unit square. A sprite moves before each frame, and stops at a wall to turn."""
    position, velocity, path = [y, x], [SPEED * math.sin(angle), SPEED * math.cos(angle)], []
    for _ in range(frames):
        for axis in (0, 1):
            position[axis] += velocity[axis]
            if not 0 < position[axis] < 1:
                position[axis], velocity[axis] = min(max(position[axis], 0.0), 1.0), -velocity[axis]
        path.append((position[0], position[1]))
    return path


class BouncingWindows(Split):
    """Generated clips. Reading gives the same clips every time; training draws fresh ones."""

    def __init__(self, sprites: np.ndarray, side: int, split: str, count: int, options: DataOptions) -> None:
        if options.resize not in (None, (side, side)):
            raise InputError(f"{flag('resize')} does not apply to {options.name}, whose frames are generated")
        self._sprites, self._side, self._stream, self._options = sprites, side, SPLITS.index(split), options
        self.notes, self.comparable = [], False
        self.frame_shapes, self.exact, self.white = {(side, side, 1)}, True, 255.0
        self.clip_count, self.frame_count = count, count * options.window_frames

    def __len__(self) -> int:
        return self.clip_count

    def read(self, index: int) -> np.ndarray:
        seed = np.random.SeedSequence(range(len(self))[index], spawn_key=(self._stream,))
        return self._generate(np.random.default_rng(seed), 1)

    def label(self, index: int) -> tuple[str, int]:
        return f"generated#{index}", self._options.in_frames * self._options.frame_step

    def frame_shape(self, index: int) -> tuple[int, int, int]:
        return self._side, self._side, 1

    def draw(self, index: int, rng: np.random.Generator, region: Region) -> tuple[np.ndarray, None]:
        speeds = self._options.speeds
        return self._generate(rng, speeds[int(rng.random() * len(speeds))])[:, region[0], region[1]], None

    def sample(self, values: int) -> Iterator[np.ndarray]:
        fitting = max(1, values // (self._options.window_frames * self._side**2))
        return map(self.read, range(min(len(self), SAMPLED_CLIPS, fitting)))

    def _generate(self, rng: np.random.Generator, speed: int) -> np.ndarray:
        frames, step = self._options.window_frames, self._options.frame_step * speed
        size = self._sprites.shape[1]
        clip, free = np.zeros((frames, self._side, self._side), np.uint8), self._side - size
        for which, y, x, turn in rng.random((SPRITES_IN_CLIP, 4)).tolist():
            sprite = self._sprites[int(which * len(self._sprites))]
            corners = (free * np.array(trajectory(y, x, 2 * math.pi * turn, frames * step)[::step])).astype(
                int
            )
            # Each frame's patch as one element, so that a single indexing places the sprite in all frames.
            patches = np.lib.stride_tricks.sliding_window_view(clip, (size, size), (1, 2), writeable=True)
            places = np.arange(frames), corners[:, 0], corners[:, 1]
            patches[places] = np.maximum(patches[places], sprite)
        return clip[..., None]
