"""Kernels in the frequency domain, and the centre suppression that maximises SNR (Theorem 2)."""

import numpy as np

GRID, BINS = 64, 32
FREQUENCIES = np.linspace(0, np.pi, BINS + 1)


def _radius(height: int, width: int) -> np.ndarray:
    return 2 * np.pi * np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))


def composed(horizontal: np.ndarray, vertical: np.ndarray) -> np.ndarray:
    """The [C, side, side] kernel that equals an [n, k, C] one followed by a [k, n, C] one."""
    thickness, size, channels = horizontal.shape
    kernel = np.zeros((size + thickness - 1,) * 2 + (channels,))
    for i, j in np.ndindex(size, thickness):
        kernel[i : i + thickness, j : j + size] += vertical[i, j] * horizontal
    return np.moveaxis(kernel, 2, 0)


def centred(kernel: np.ndarray, side: int) -> np.ndarray:
    """[C, k, k] kernels padded with zeros to [C, side, side]."""
    margin = (side - kernel.shape[-1]) // 2
    return np.pad(kernel, [(0, 0), (margin, margin), (margin, margin)])


def response(kernel: np.ndarray) -> np.ndarray:
    """The complex response of [..., k, k] kernels. Those of one size can be subtracted."""
    return np.fft.fft2(kernel, (max(GRID, kernel.shape[-1]),) * 2)


def radial_mean(power: np.ndarray) -> np.ndarray:
    """An [H, W] spectrum in FFT order, averaged over rings, at `FREQUENCIES`."""
    ring = np.rint(_radius(*power.shape) * BINS / np.pi).astype(int).ravel()
    counts, totals = np.bincount(ring), np.bincount(ring, power.ravel())
    (filled,) = np.nonzero(counts)
    return np.interp(np.arange(BINS + 1), filled, totals[filled] / counts[filled])


def on_grid(radial: np.ndarray, side: int) -> np.ndarray:
    """The 2-D spectrum for one given at evenly spaced frequencies from 0 to pi."""
    return np.interp(_radius(side, side), np.linspace(0, np.pi, len(radial)), radial)


def snr(beta: float, large: np.ndarray, small: np.ndarray, signal_power: np.ndarray) -> float:
    """Of the filter `large - beta * small`, against white noise of unit power."""
    gain = np.abs(small if np.isinf(beta) else large - beta * small) ** 2
    return float(np.sum(gain * signal_power) / np.sum(gain))


def optimal_beta(large: np.ndarray, small: np.ndarray, signal_power: np.ndarray) -> float:
    """The beta of highest SNR, or infinity if the small kernel alone is best.

    The cubic terms of the paper's stationary condition cancel, which leaves a quadratic whose two roots
    are the best and the worst beta.
    """
    products = np.abs(large) ** 2, np.real(large * np.conj(small)), np.abs(small) ** 2
    a, b, c = (np.sum(product * signal_power) for product in products)
    noise_a, noise_b, noise_c = (np.sum(product) for product in products)
    roots = np.roots([b * noise_c - c * noise_b, c * noise_a - a * noise_c, a * noise_b - b * noise_a])
    candidates = [0.0, *np.real(roots).tolist(), np.inf]
    return max(candidates, key=lambda beta: snr(beta, large, small, signal_power))
