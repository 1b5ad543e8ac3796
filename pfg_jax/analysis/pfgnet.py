"""Inside PFGNet: the paper's Figures 3, 9, 10 and 14, and Theorem 2."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from pfg_jax.analysis import spectra
from pfg_jax.analysis.subject import Subject
from pfg_jax.errors import InputError
from pfg_jax.reporting.drawing import Palette, curves, grid, picture_grid, png
from pfg_jax.reporting.report import Section
from pfg_jax.reporting.tables import Table


class Branch(NamedTuple):
    """One scale of one block. Kernels are [C, side, side]."""

    large: np.ndarray
    small: np.ndarray
    suppression: np.ndarray

    @property
    def effective(self) -> np.ndarray:
        return self.large - self.suppression[:, None, None] * self.small


def branches(subject: Subject, block: int) -> dict[int, Branch]:
    gating, found = subject.model.gating, {}
    for i, size in enumerate(gating.scales):
        weights = subject.params[f"block_{block}"]["gating"][f"scale_{i}"]
        large, small = (
            spectra.composed(weights["horizontal"], weights["vertical"]),
            np.moveaxis(weights["center"], 2, 0),
        )
        side = max(large.shape[-1], small.shape[-1])
        suppression = np.broadcast_to(gating.suppression(weights.get("beta")), len(large))
        found[size] = Branch(spectra.centred(large, side), spectra.centred(small, side), suppression)
    return found


def _map(subject: Subject, block: int, name: str) -> np.ndarray:
    return subject.intermediates[f"block_{block}"]["gating"][name][0][0]


def _enlarged(subject: Subject, block: int, name: str) -> np.ndarray:
    halvings = getattr(subject.model, "halvings", subject.model.stages // 2)
    return subject.at_frame_size(_map(subject, block, name), 2**halvings)


def _chosen_scales(subject: Subject) -> Section:
    depth, scales = subject.model.depth, subject.model.gating.scales
    colours, columns = to_rgba_array([f"C{i}" for i in range(len(scales))], 0.45), min(depth, 4)
    figure, axes = picture_grid(math.ceil(depth / columns), columns, subject.past.shape[1:], 2.3)
    for block, each in zip(range(depth), axes.flat, strict=False):
        subject.backdrop(each, f"block {block}")
        each.imshow(colours[_enlarged(subject, block, "alpha").argmax(-1)], interpolation="nearest")
    handles = [Patch(color=colour, label=f"k = {size}") for size, colour in zip(scales, colours, strict=True)]
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    lines = ["The scale with the largest gate weight at each pixel, over the newest input frame."]
    return Section("Chosen scale", lines, pictures={"scales.png": png(figure)})


def _cues(subject: Subject) -> Section:
    names = subject.model.gating.cues
    figure, axes = picture_grid(1, 1 + len(names), subject.past.shape[1:], 2.3)
    subject.palette.show(axes[0, 0], subject.past[-1], "newest input frame")
    for each, name, cue in zip(
        axes[0, 1:], names, np.moveaxis(_enlarged(subject, 0, "cues"), 2, 0), strict=True
    ):
        Palette.spanning(cue, "magma").show(each, cue, name)
    return Section(
        "Frequency cues",
        ["What the first block's gate sees; bright is high."],
        pictures={"cues.png": png(figure)},
    )


def _suppression(subject: Subject, blocks: list[dict[int, Branch]]) -> Section:
    label = f"{subject.model.gating.beta_activation}(beta)"
    figure, axes = grid(1, len(blocks[0]), (3.6, 2.6))
    for i, (each, size) in enumerate(zip(axes[0], blocks[0], strict=True)):
        each.hist(np.concatenate([block[size].suppression for block in blocks]), 40, color=f"C{i}")
        each.set(title=f"k = {size}", xlabel=label, ylabel="channels")
    lines = [f"{label} over all channels and blocks. Above zero it subtracts the centre; below, it adds."]
    return Section("Centre suppression", lines, pictures={"beta.png": png(figure)})


def _kernels(last: dict[int, Branch]) -> Section:
    def power(kernels: np.ndarray) -> np.ndarray:
        return spectra.radial_mean(np.mean(np.abs(spectra.response(kernels)) ** 2, 0))

    figure, axes = picture_grid(1, len(last), (1, 1), 3.0)
    gains, changes = {}, {}
    for each, (size, branch) in zip(axes[0], last.items(), strict=True):
        median = np.median(branch.effective, 0)
        limit = float(np.abs(median).max()) or 1.0
        figure.colorbar(
            Palette(-limit, limit, "RdBu_r").show(each, median, f"k = {size}"), ax=each, shrink=0.7
        )
        full, unsuppressed = (10 * np.log10(power(kernels)) for kernels in (branch.effective, branch.large))
        gains[f"k = {size}"] = (spectra.FREQUENCIES, full)
        changes[f"k = {size}"] = (spectra.FREQUENCIES, full - unsuppressed)
    panels = {"power gain, dB": gains, "change from beta = 0, dB": changes}
    pictures = {"kernels.png": png(figure), "response.png": curves(panels, "radial frequency", whole_x=False)}
    lines = [
        "The last block's periphery minus its suppressed centre: the median channel, and the mean response."
    ]
    return Section("Effective kernels", lines, pictures=pictures)


def _optimal_beta(subject: Subject, last: dict[int, Branch]) -> Section:
    spectrum, source = subject.spectrum, "the given spectrum"
    if spectrum is None:
        features = _map(subject, subject.model.depth - 1, "input")
        spectrum = spectra.radial_mean(np.mean(np.abs(np.fft.fft2(features, axes=(0, 1))) ** 2, 2))
        source = "the spectrum of that block's input on this clip"
    rows = []
    for size, branch in last.items():
        large, small = spectra.response(branch.large), spectra.response(branch.small)
        signal, channels = spectra.on_grid(spectrum, large.shape[-1]), []
        for learned, *filters in zip(branch.suppression, large, small, strict=True):
            best = spectra.optimal_beta(filters[0], filters[1], signal)
            plain, *others = (
                spectra.snr(beta, filters[0], filters[1], signal) for beta in (0, learned, best)
            )
            channels.append([abs(learned), abs(best), *(10 * np.log10(other / plain) for other in others)])
        rows.append([f"k = {size}", *(np.median(channels, 0).round(3) + 0.0).tolist()])
    header = ["scale", "|learned|", "|optimal|", "SNR gain as learned, dB", "SNR gain at the optimum, dB"]
    lines = [f"Theorem 2 for the last block, with white noise and {source}. Medians over channels."]
    return Section("SNR-optimal suppression", lines, Table(header, rows))


def sections(subject: Subject) -> list[Section]:
    if not subject.model.depth:
        raise InputError("this model has no PFG block to analyse")
    blocks = [branches(subject, block) for block in range(subject.model.depth)]
    weights = [_suppression(subject, blocks), _kernels(blocks[-1]), _optimal_beta(subject, blocks[-1])]
    return [_chosen_scales(subject), _cues(subject), *weights]
