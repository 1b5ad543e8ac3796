"""The best simple methods: optical flow for rain, and a linear model for fields that stand still."""

import contextlib
import io

import numpy as np
import xarray as xr

from pfg_jax.data import Windows

DRY_DECIBELS, LEAST_RAIN = -15.0, 0.1
PENALTIES = 10.0 ** np.arange(-5, 1)


def pysteps_forecast(past: np.ndarray, horizon: int) -> np.ndarray:
    """Its own recipe for [T, H, W]: Lucas-Kanade on decibels, then extrapolation with zeros flowing in."""
    with contextlib.redirect_stdout(io.StringIO()):  # It announces its configuration file.
        from pysteps import extrapolation, motion

    rain = np.nan_to_num(past).astype(float)
    # Relative to the scene, so that light rain and other units are served as well as it serves storms.
    least = min(LEAST_RAIN, rain.max() / 100) or LEAST_RAIN
    decibels = np.where(
        rain >= least, 10 * np.log10(np.maximum(rain, least) * LEAST_RAIN / least), DRY_DECIBELS
    )
    decibels[np.isnan(past)] = np.nan  # pysteps detects no features in non-finite pixels.
    dataset = xr.Dataset({"precip": (("time", "y", "x"), decibels)}, attrs={"precip_var": "precip"})
    flow = motion.get_method("LK")(dataset)
    velocity = np.stack([flow["velocity_x"].values, flow["velocity_y"].values])
    return extrapolation.get_method("semilagrangian")(rain[-1], velocity, horizon, outval=0.0).astype(
        np.float32
    )


def _terms(windows: Windows, in_frames: int) -> tuple[np.ndarray, np.ndarray]:
    """For each value of a frame: [values, windows, its past and the hour] and [values, windows, leads]."""
    frames = np.nan_to_num(np.stack([windows.read(index) for index in range(len(windows))]).astype(float))
    series = np.moveaxis(frames.reshape(*frames.shape[:2], -1), 2, 0)
    spans = [windows.span(index) for index in range(len(windows))]
    hours = [int(span.times[in_frames] // 3600 % 24) if span and len(span.times) else 0 for span in spans]
    clock = np.broadcast_to(np.eye(24)[hours], (len(series), len(hours), 24))
    return np.concatenate([series[..., :in_frames], clock], -1), series[..., in_frames:]


def ridge_forecasts(train: Windows, test: Windows, in_frames: int) -> np.ndarray:
    """A regression for each pixel that knows the hour. The last tenth of `train` sets its penalty."""
    (x, y), (given, _) = _terms(train, in_frames), _terms(test, in_frames)
    centre, size = (
        x[..., :in_frames].mean((1, 2), keepdims=True),
        x[..., :in_frames].std((1, 2), keepdims=True) + 1e-6,
    )
    for each in (x, given):
        each[..., :in_frames] = (each[..., :in_frames] - centre) / size
    y, cut = y - centre, len(train) * 9 // 10

    def fitted(count: int, penalty: float) -> np.ndarray:
        known = x[:, :count]
        return np.linalg.solve(
            known.mT @ known + penalty * count * np.eye(x.shape[2]), known.mT @ y[:, :count]
        )

    best = min(
        PENALTIES, key=lambda penalty: np.square(x[:, cut:] @ fitted(cut, penalty) - y[:, cut:]).mean()
    )
    forecasts = np.moveaxis(given @ fitted(len(train), best) + centre, 0, 2)
    return forecasts.reshape(*forecasts.shape[:2], *test.frame_shape(0)).astype(np.float32)
