"""Figures in one style, made without pyplot, so that no window opens and no global state changes."""

import dataclasses
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from pfg_jax.data import DataInfo
from pfg_jax.reporting.tables import cell_text

MISSING = "#8a93a6"
FRAME_MILLISECONDS = 300
Values = Sequence[float] | np.ndarray
Curve = tuple[Values, Values]


def grid(
    rows: int, columns: int, cell: tuple[float, float], margin: tuple[float, float] = (0, 0)
) -> tuple[Figure, Any]:
    """A figure and its [rows, columns] axes. Sizes are (width, height) in inches."""
    size = columns * cell[0] + margin[0], rows * cell[1] + margin[1]
    figure = Figure(size, dpi=100, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def picture_grid(rows: int, columns: int, shape: Sequence[int], side: float) -> tuple[Figure, Any]:
    """For frames of this (height, width), whose longer side takes `side` inches."""
    height, width = (max(side * length / max(shape[:2]), side / 3) for length in shape[:2])
    figure, axes = grid(rows, columns, (width, height + 0.3), margin=(1.1, 0.1))
    for each in axes.flat:
        each.set(xticks=[], yticks=[], frame_on=False)
    return figure, axes


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def gif(pictures: Sequence[bytes]) -> bytes:
    first, *rest = (Image.open(io.BytesIO(picture)).convert("RGB") for picture in pictures)
    first.save(
        buffer := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0
    )
    return buffer.getvalue()


@dataclasses.dataclass(frozen=True)
class Palette:
    """How values become colours: images as they are, anything else as one channel through a colour map."""

    low: float
    high: float
    colours: str
    is_image: bool = False
    levels: tuple[float, ...] = ()  # Between classes of colour. Below the first is white.

    @classmethod
    def for_data(cls, info: DataInfo, frames: np.ndarray, channel: int = 0) -> "Palette":
        if info.is_picture and frames.shape[-1] in (1, 3):
            return cls(*info.range, "gray", is_image=True)
        if info.is_patchy(channel) and info.floors[channel] == 0 and (frames > 0).any():
            return cls.by_factors(frames[frames > 0])
        return cls.spanning(frames[..., 0], "viridis")

    @classmethod
    def by_factors(cls, positive: np.ndarray) -> "Palette":
        """Steps of 1, 2, 5 over up to three powers of ten, so that drizzle shows beside a storm."""
        steps = np.outer(10.0 ** np.arange(-30, 30), [1, 2, 5]).ravel()
        least, most = steps.searchsorted(np.quantile(positive, (0, 0.999)) * 1.001)
        levels = steps[min(max(least - 1, most - 9), most - 3) : most + 1]
        return cls(levels[0], levels[-1], "turbo", levels=tuple(levels))

    @classmethod
    def spanning(cls, values: np.ndarray, colours: str) -> "Palette":
        """A few extreme pixels do not set the scale."""
        low, high = np.nanpercentile(values, (0, 99.8)) if np.isfinite(values).any() else (0, 1)
        return cls(float(low), float(high if high > low else low + 1), colours)

    def show(self, axes: Axes, frame: np.ndarray, title: str = "") -> Any:
        """Draws an [H, W] map or an [H, W, C] frame."""
        axes.set_title(title, fontsize=9, parse_math=False)
        smoothing = "nearest" if max(frame.shape[:2]) <= 128 else "antialiased"
        if self.is_image and frame.shape[2:] == (3,):
            shares = np.clip(np.nan_to_num((frame - self.low) / (self.high - self.low), nan=0.5), 0, 1)
            return axes.imshow(shares, interpolation=smoothing)
        colours = matplotlib.colormaps[self.colours].with_extremes(bad=MISSING)
        first = frame if frame.ndim == 2 else frame[..., 0]
        if self.levels:
            classes = ListedColormap(colours(np.linspace(0.12, 1, len(self.levels))))
            norm = BoundaryNorm(np.multiply(self.levels, 0.999), len(self.levels), extend="max")
            axes.set_frame_on(True)
            return axes.imshow(
                first, classes.with_extremes(bad=MISSING, under="white"), norm, interpolation="nearest"
            )
        return axes.imshow(first, cmap=colours, vmin=self.low, vmax=self.high, interpolation=smoothing)


def curves(
    panels: Mapping[str, Mapping[str, Curve]],
    x_label: str,
    *,
    whole_x: bool = True,
    log_y: bool = False,
    log_x: bool = False,
) -> bytes:
    """A panel per title, each with the same named curves, which share one legend."""
    columns = min(len(panels), 3)
    figure, axes = grid(
        math.ceil(len(panels) / columns), columns, (3.6 if columns > 1 else 6.5, 2.8), margin=(0, 0.5)
    )
    names = list(dict.fromkeys(name for lines in panels.values() for name in lines))
    handles = {}
    for each, (title, lines) in zip(axes.flat, panels.items(), strict=False):
        for name, (x, y) in lines.items():
            style = {"color": f"C{names.index(name)}", "marker": "o" if len(x) <= 24 else "", "markersize": 4}
            (handles[name],) = each.plot(x, np.array(y, float), **style)
        each.set_title(cell_text(title), parse_math=False, fontsize=11)
        each.set(xlabel=x_label, yscale="log" if log_y else "linear")
        each.xaxis.set_major_locator(MaxNLocator(6, integer=whole_x, min_n_ticks=1))
        if log_x:
            each.set_xscale("log")
        each.spines[["top", "right"]].set_visible(False)
        each.grid(alpha=0.25)
    for each in axes.flat[len(panels) :]:
        each.set_visible(False)
    legend = figure.legend(
        handles.values(), map(cell_text, handles), loc="outside lower center", ncols=5, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return png(figure)
