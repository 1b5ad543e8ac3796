"""Limits well above real use. Past them, a mistake or a crafted file would only exhaust the machine."""

from pfg_jax.errors import InputError

FRAMES = 10_000  # in or out of a forecast, and between two frames of a window
BATCH = 65_536
DEPTH = 256
STAGES = 16
WIDTH = 8_192
KERNEL = 1_023
CHANNELS = 1_024
THRESHOLDS = 32
STEPS_PER_CALL = 1_000
CLIPS = 1_000_000  # in one array, or generated for a held-out split
LENGTH = 100_000_000  # of any axis in a file; and the windows of a split
PIXELS = 4096 * 4096
FRAME_VALUES = 2**27  # with its channels; twice that as stored, before `resize`
VALUES_AT_ONCE = 2**31  # in a batch of windows, or in a forecast


def at_most(value: int, limit: int, what: str) -> None:
    if value > limit:
        raise InputError(f"{what} is {value:,}, beyond the limit of {limit:,}")


def check_horizon(horizon: int) -> None:
    if horizon < 1:
        raise InputError(f"the horizon must be at least 1, not {horizon}")
    at_most(horizon, FRAMES, "the horizon")
