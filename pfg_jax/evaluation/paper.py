"""The papers' results, under our names for their scores."""

import re

# PFGNet, Tables 2 to 5 and 8.
SCORES: dict[str, dict[str, float]] = {
    "mmnist": {"mse_frame": 15.2, "ssim_published": 0.967},
    "mfmnist": {"mse_frame": 23.55, "mae_frame": 94.78, "ssim_published": 0.9024},
    "taxibj": {"mse_frame": 0.2881, "mae_frame": 14.75, "ssim_published": 0.9857},
    "kth20": {"psnr_published": 34.10, "ssim_published": 0.911},
    "kth40": {"psnr_published": 32.64, "ssim_published": 0.891},
    "human": {"mse_frame": 111.3, "mae_frame": 1392.4, "ssim_published": 0.9838},
    "mpeg": {"psnr": 32.09, "ssim": 0.933},
}
# What the same tables give for its baselines.
BASELINE_SCORES: dict[tuple[str, str], dict[str, float]] = {
    ("tau", "mmnist"): {"mse_frame": 19.8},
    ("simvp", "taxibj"): {"mse_frame": 0.3246},
    ("tau", "taxibj"): {"mse_frame": 0.3108},
}
# The frames in and out behind them.
LENGTHS = {
    "mmnist": (10, 10),
    "mfmnist": (10, 10),
    "taxibj": (4, 4),
    "kth20": (10, 20),
    "kth40": (10, 40),
    "human": (4, 4),
    "mpeg": (4, 1),
}
# FG-DFPN, Table I: PSNR and SSIM.
SEQUENCES = {
    "coastguard": (32.75, 0.934),
    "container": (41.99, 0.983),
    "football": (23.26, 0.804),
    "foreman": (33.07, 0.935),
    "garden": (29.15, 0.963),
    "hall": (36.44, 0.963),
    "mobile": (28.79, 0.969),
    "tennis": (31.24, 0.913),
}


def sequence_scores(name: str) -> tuple[float, float] | None:
    """Table I's row for a file such as `hall_monitor_cif.y4m`."""
    return next((SEQUENCES[word] for word in re.findall("[a-z]+", name.lower()) if word in SEQUENCES), None)


def published_scores(model: str, benchmark: str) -> dict[str, float]:
    """Empty for a model that the papers did not run on it."""
    own_model = "fgdfpn" if benchmark == "mpeg" else "pfgnet"
    return SCORES[benchmark] if model == own_model else BASELINE_SCORES.get((model, benchmark), {})
