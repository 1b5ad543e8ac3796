"""How much work goes to a device at a time.

A CPU core is fastest on one clip, whose activations fit its cache. An accelerator needs many to be full.
"""

import math

from pfg_jax.ops.backend import on_cpu

TILE_PIXELS_AT_ONCE = 2**19  # Enough to fill an accelerator; memory then stays flat as frames grow.
FORECAST_PIXELS_AT_ONCE = 2**21  # Fills a large accelerator, yet fits a small one's memory.
MOST_STEPS_PER_CALL, MOST_VALUES_PER_CALL = 20, 2**26


def clips_per_pass(clips: int) -> int:
    """How many of a device's clips go through the model together."""
    return 1 if on_cpu() else clips


def calls_for_tiles(tiles: int, pixels_each: int) -> int:
    return tiles if on_cpu() else min(tiles, math.ceil(tiles * pixels_each / TILE_PIXELS_AT_ONCE))


def clips_per_forecast(pixels_each: int) -> int:
    """The most clips that one device forecasts in a call."""
    return min(max(FORECAST_PIXELS_AT_ONCE // pixels_each, 1), 8 if on_cpu() else 64)


def steps_per_call(values_each: int) -> int:
    """On an accelerator, a small model's step takes less time than dispatching it."""
    return 1 if on_cpu() else min(max(MOST_VALUES_PER_CALL // values_each, 1), MOST_STEPS_PER_CALL)


def most_unrolled_passes(*, plain_gradients: bool = False) -> int:
    """Unrolled passes run faster; a loop keeps the time to compile independent of the horizon.

    Inside a loop, a CPU runs the gradients that autodiff writes for a convolution many times slower.
    """
    return 32 if plain_gradients and on_cpu() else 2
