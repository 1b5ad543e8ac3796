import jax
import numpy as np
import pytest
from scipy import ndimage

import pfg_jax as pfg
from pfg_jax.ops import pyramid
from tests.support import assert_close, normal, waves


def drifting(size, velocity, frames=7):
    """Patches that move at a steady velocity, [frames, H, W, 1]."""
    field = ndimage.gaussian_filter(normal(*size), max(size) / 50, mode="wrap")
    moved = [
        ndimage.shift(field / field.std(), np.multiply(velocity, t), mode="grid-wrap") for t in range(frames)
    ]
    return np.maximum(np.stack(moved) - 0.3, 0)[..., None].astype(np.float32)


@pytest.mark.parametrize(("size", "velocity"), [((64, 80), (1.5, -2)), ((290, 333), (-14, 9))])
def test_a_steady_drift_is_found_in_any_units_and_around_holes(size, velocity):
    frames = drifting(size, velocity)
    holed = frames[:4].copy()
    holed[:, : size[0] // 4, : size[1] // 3] = np.nan
    found = pfg.ops.motion(np.stack([frames[:4], frames[:4] / 1000, 280 + frames[:4], holed]))
    assert np.abs(found - np.float32(velocity)).mean((1, 2, 3)).max() < 0.03 * np.hypot(*velocity)
    inner = np.s_[:, size[0] // 5 : -size[0] // 5, size[1] // 5 : -size[1] // 5]
    assert_close(pfg.ops.advect(frames[None, :4], 3)[0][inner], frames[4:][inner], 0.1)


def test_extrapolation_matches_scipy_and_says_what_flows_in():
    frame = normal(1, 12, 15, 2)
    velocity = np.broadcast_to(np.float32([1.25, -2]), (1, 12, 15, 2))
    future = pfg.ops.extrapolate(frame, velocity, 3)[0]
    assert_close(future[2], ndimage.shift(frame[0], (3.75, -6, 0), order=1, mode="nearest"))
    filled = pfg.ops.extrapolate(frame, velocity, 3, fill=np.float32([7, 8]))[0, 2]
    assert (filled[:3] == np.float32([7, 8])).all() and (filled[:, -6:] == np.float32([7, 8])).all()


def test_a_rotation_keeps_its_radius():
    y, x = np.mgrid[-20:21, -20:21].astype(np.float32)
    radius = np.hypot(y, x)
    future = pfg.ops.extrapolate(radius[None, ..., None], 0.15 * np.stack([x, -y], -1)[None], 20)
    assert np.abs(future[0, -1, ..., 0] - radius)[radius < 18].max() < 0.2


@pytest.mark.parametrize("shape", [(1, 3, 1, 1, 1), (2, 1, 9, 5, 2)])
def test_nothing_to_go_by_is_no_motion(shape):
    for value in (0.0, 5.0, np.nan):
        assert not jax.jit(pfg.ops.motion)(np.full(shape, value)).any()
    with pytest.raises(ValueError, match="batch, time"):
        pfg.ops.advect(np.zeros(shape[1:]), 2)


def test_large_planes_are_filtered_as_small_ones(monkeypatch):
    x = normal(2, 13, 18)

    def all_of_them():
        return pyramid.smoothed(x), pyramid.halved(x, 2), pyramid.enlarged(x, (25, 36))

    by_matrix = all_of_them()
    assert_close(
        by_matrix[0], ndimage.correlate(x, np.outer(*[[1, 4, 6, 4, 1]] * 2)[None] / 256, mode="nearest")
    )
    monkeypatch.setattr(pyramid, "LONGEST_SIDE_BY_MATRIX", 2)
    assert_close(all_of_them(), by_matrix)


@pytest.mark.parametrize("size", [(8, 8), (12, 16)])
def test_motion_does_not_run_away_on_a_tiny_frame(size):
    frames = waves(40, *size)
    pairs = np.stack([frames[:-1], frames[1:]], 1)
    np.testing.assert_allclose(np.mean(pfg.ops.motion(pairs)[..., 1], (1, 2)), 0.5, atol=0.25)
