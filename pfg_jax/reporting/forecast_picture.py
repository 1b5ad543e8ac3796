"""A forecast beside the past, the truth and a baseline, as a picture and as an animation."""

import dataclasses
import math
from typing import Any

import numpy as np

from pfg_jax.data.info import DataInfo
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.times import stamp_text
from pfg_jax.data.windows import spread
from pfg_jax.reporting.drawing import Palette, gif, picture_grid, png
from pfg_jax.reporting.tables import cell_text

MOST_COLUMNS, MOST_ANIMATED, MOST_CHANNELS = 10, 30, 8
PAST, TRUTH, FORECAST, ERROR = "past", "truth", "forecast", "error"


def time_label(lead: int) -> str:
    """The newest past frame is t."""
    return f"t{lead:+d}" if lead else "t"


def lead_text(seconds: float, step: float) -> str:
    """In minutes, or in hours or days if the frames are that far apart."""
    unit, size = next((u, s) for u, s in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1e-9)) if step >= s)
    return f"{seconds / max(size, 1):+.4g} {unit}"


@dataclasses.dataclass(frozen=True)
class Scene:
    rows: dict[str, np.ndarray]  # [T, H, W, targets] in units. The first is PAST, and the others follow it.
    info: DataInfo
    channels: list[int]  # The run's, that the targets are.
    meaning: Meaning
    times: np.ndarray  # Of the past and the future, or empty.

    def title(self, lead: int) -> str:
        """The newest past frame has lead 0."""
        if not len(self.times):
            return time_label(lead)
        now, step = len(self.rows[PAST]) - 1, self.times[1] - self.times[0]
        stamp = stamp_text(self.times[now + lead], self.meaning.calendar)
        valid = stamp[:-9] if step >= 86400 else stamp[-8:-3] if step >= 60 else stamp[-8:]
        return f"{valid}  ({lead_text(self.times[now + lead] - self.times[now], step)})" if lead else valid

    def north_up(self, frames: np.ndarray) -> np.ndarray:
        if self.meaning.grid is None:
            return frames
        is_turned = self.meaning.grid[0].direction == "x"
        y, x = self.meaning.grid[:: -1 if is_turned else 1]
        # Rows that are merely numbered run downwards, as in a picture.
        rises = y.step > 0 and (y.units is not None or y.values[0] != 0 or y.step != 1)
        return (frames.swapaxes(1, 2) if is_turned else frames)[
            :, :: -1 if rises else 1, :: -1 if x.step < 0 else 1
        ]


class Panels:
    """One channel of a scene, or its colours."""

    def __init__(self, scene: Scene, index: int | None) -> None:
        self.scene, shown = scene, slice(None) if index is None else slice(index, index + 1)
        self.rows = {name: scene.north_up(frames[..., shown]) for name, frames in scene.rows.items()}
        channel = scene.channels[index or 0]
        seen = np.concatenate([self.rows[PAST], self.rows.get(TRUTH, self.rows[FORECAST])])
        self.palettes = dict.fromkeys(self.rows, Palette.for_data(scene.info, seen, channel))
        if TRUTH in self.rows:
            self.rows[ERROR] = np.abs(self.rows[FORECAST] - self.rows[TRUTH]).mean(-1)
            self.palettes[ERROR] = Palette.spanning(self.rows[ERROR], "magma")
        about = (scene.info.meaning or Meaning()).channel(channel)
        self.units = cell_text(about.units or "")
        start = (
            stamp_text(scene.times[len(self.rows[PAST]) - 1], scene.meaning.calendar)
            if len(scene.times)
            else ""
        )
        name = (
            str(about)
            if about.name or about.units
            else scene.info.channel_names[channel] * (len(scene.channels) > 1 and index is not None)
        )
        self.heading = cell_text(
            ", ".join(filter(None, [name, start and f"forecast from {start.removesuffix(':00')} UTC"]))
        )

    def _grid(self, rows: int, columns: int, side: float) -> tuple[Any, Any]:
        figure, axes = picture_grid(rows, columns, self.rows[PAST].shape[1:], side)
        if self.heading:
            figure.suptitle(self.heading, parse_math=False, fontsize=12)
        return figure, axes

    def _key(self, figure: Any, drawn: Any, name: str, axes: Any) -> None:
        if not self.palettes[name].is_image:
            bar = figure.colorbar(
                drawn,
                ax=axes,
                shrink=0.8,
                aspect=12 * len(axes),
                pad=0.01,
                format="%g",
                ticks=self.palettes[name].levels or None,
            )
            bar.set_label(self.units, parse_math=False)

    def picture(self) -> bytes:
        if len(self.rows[FORECAST]) == 1:
            return self._one_frame()
        columns = min(max(map(len, self.rows.values())), MOST_COLUMNS)
        figure, axes = self._grid(len(self.rows), columns, min(max(9.6 / columns, 1.5), 2.2))
        for number, (row, (name, frames)) in enumerate(zip(axes, self.rows.items(), strict=True)):
            first = 1 - len(frames) if name == PAST else 1
            shown = np.linspace(0, len(frames) - 1, min(len(frames), columns)).round().astype(int)
            for each, index in zip(row, shown, strict=False):
                drawn = self.palettes[name].show(
                    each, frames[index], self.scene.title(first + index) * (number < 2)
                )
            row[0].set_ylabel(cell_text(name), fontsize=11, parse_math=False)
            if name == PAST:
                self._key(figure, drawn, name, axes[: len(self.rows) - (ERROR in self.rows)])
            elif name == ERROR:
                self._key(figure, drawn, name, axes[-1:])
        return png(figure)

    def _one_frame(self) -> bytes:
        """With a single forecast frame, the rows would be mostly empty."""
        figure, axes = self._grid(math.ceil(len(self.rows) / 3), 3, 3.6)
        for each, (name, frames) in zip(axes.flat, self.rows.items(), strict=False):
            drawn = self.palettes[name].show(
                each, frames[-1], f"{cell_text(name)}, {self.scene.title(int(name != PAST))}"
            )
            self._key(figure, drawn, name, [each])
        return png(figure)

    def animation(self) -> bytes:
        past, names = self.rows[PAST], [name for name in self.rows if name not in (PAST, ERROR)]
        figure, axes = self._grid(1, len(names), 2.8)
        pictures: list[bytes] = []
        for index in spread(len(past) + len(self.rows[FORECAST]), MOST_ANIMATED):
            lead = index - len(past) + 1
            for each, name in zip(axes[0], names, strict=True):
                for image in each.images:
                    image.remove()
                frame, label = (self.rows[name][lead - 1], name) if lead > 0 else (past[index], PAST)
                drawn = self.palettes[name].show(each, frame, f"{cell_text(label)}, {self.scene.title(lead)}")
            if not pictures:
                self._key(figure, drawn, PAST, axes)
            pictures.append(png(figure))
            figure.set_layout_engine("none")  # Or the panels would shift as their titles change.
        return gif(pictures)


def panels_of(scene: Scene) -> list[Panels]:
    if scene.info.is_picture and len(scene.channels) == 3:
        return [Panels(scene, None)]
    return [Panels(scene, index) for index in range(min(len(scene.channels), MOST_CHANNELS))]
