"""Inside FG-DFPN: flow fields, sampling points and masks."""

import numpy as np

from pfg_jax.analysis.subject import Subject
from pfg_jax.reporting.drawing import Palette, picture_grid, png
from pfg_jax.reporting.forecast_picture import time_label
from pfg_jax.reporting.report import Section
from pfg_jax.reporting.tables import Cell, Table

TAP_GRID = np.mgrid[-1:2, -1:2].reshape(2, -1).T
ARROWS_ACROSS = 16
SHOWN_QUANTILES = (0.5, 0.9, 1.0)  # Of the offsets' size.


def _panels(subject: Subject) -> tuple:
    frames = len(subject.past)
    columns = 2 if frames <= 4 else 3
    figure, axes = picture_grid(-(-frames // columns), columns, subject.past.shape[1:], 9 / columns)
    return figure, [(i, axes.flat[i], time_label(i + 1 - frames)) for i in range(frames)]


def _lattice(subject: Subject, across: int) -> np.ndarray:
    """Evenly spread (y, x) pixels, [count, 2]."""
    height, width = subject.past.shape[1:3]
    gap = max(max(height, width) // across, 1)
    return np.mgrid[min(gap, height) // 2 : height : gap, min(gap, width) // 2 : width : gap].reshape(2, -1).T


def _flows(subject: Subject) -> Section:
    flows, (y, x) = subject.intermediates["flows"][0][0], _lattice(subject, ARROWS_ACROSS).T
    lengths = subject.at_frame_size(np.hypot(flows[..., 0], flows[..., 1]), 1)
    palette, (figure, panels) = Palette.spanning(lengths, "viridis"), _panels(subject)
    for i, axes, label in panels:
        drawn = palette.show(axes, lengths[..., i], f"to frame {label}")
        axes.quiver(x, y, flows[y, x, i, 1], flows[y, x, i, 0], color="white", angles="xy")
    figure.colorbar(drawn, ax=[axes for _, axes, _ in panels], shrink=0.6, label="pixels")
    lines = [
        "From each pixel of the next frame to where it is fetched. Colour is length; arrows show direction."
    ]
    return Section("Flow", lines, pictures={"flows.png": png(figure)})


def _sampling(subject: Subject) -> Section:
    levels, pixels = subject.intermediates["offsets"], _lattice(subject, ARROWS_ACROSS)
    finest, frames = levels[0][0], len(subject.past)
    by_size = np.argsort(np.abs(finest[pixels[:, 0], pixels[:, 1]]).mean((1, 2, 3, 4)))
    figure, axes = picture_grid(len(SHOWN_QUANTILES), frames, (1, 1), min(9.6 / frames, 2.2))
    for row, quantile in zip(axes, SHOWN_QUANTILES, strict=True):
        y, x = pixels[by_size[int(quantile * (len(pixels) - 1))]]
        shifts = (finest[y, x] + TAP_GRID).reshape(frames, -1, 2)
        reach = np.abs(shifts).max() + 4
        for i, each in enumerate(row):
            subject.backdrop(each, f"frame {time_label(i + 1 - frames)}", i)
            each.scatter(x + shifts[i, :, 1], y + shifts[i, :, 0], 14, "C1", linewidths=0)
            each.scatter(x, y, 90, "C9", marker="+")
            each.set(xlim=(x - reach, x + reach), ylim=(y + reach, y - reach))
        row[0].set_ylabel(f"y {y}, x {x}")
    rows: list[list[Cell]] = [
        [f"level {i + 1}", float(np.abs(each).mean()), float(np.abs(each).max())]
        for i, each in enumerate(levels)
    ]
    table = Table(["offsets, in that level's pixels", "mean size", "largest"], rows)
    lines = [
        "Where the finest level's taps read (dots) for a pixel (cross), from typical to largest offsets."
    ]
    return Section("Sampling points", lines, table, {"sampling.png": png(figure)})


def _masks(subject: Subject) -> Section:
    masks = subject.at_frame_size(subject.intermediates["masks"][0][0].mean((-2, -1)), 1)
    palette, (figure, panels) = Palette.spanning(masks, "magma"), _panels(subject)
    for i, axes, label in panels:
        drawn = palette.show(axes, masks[..., i], f"frame {label}")
    figure.colorbar(drawn, ax=[axes for _, axes, _ in panels], shrink=0.6)
    lines = ["The weight that the finest level gives each frame, averaged over groups and taps."]
    return Section("Masks", lines, pictures={"masks.png": png(figure)})


def sections(subject: Subject) -> list[Section]:
    return [_flows(subject), _sampling(subject), *([_masks(subject)] if subject.model.mask else [])]
