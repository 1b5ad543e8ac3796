"""Refuses what would give a trained run a wrong result without failing."""

import numpy as np

from pfg_jax.data.calibration import LARGEST_VALUE
from pfg_jax.data.clips import Clip, check_frame_size
from pfg_jax.data.info import DataInfo, Range
from pfg_jax.data.markers import check_beyond
from pfg_jax.data.matching import check_same
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions
from pfg_jax.data.spans import frame_rate
from pfg_jax.errors import InputError

RATE_TOLERANCE = 1.3  # 24, 25 and 30 frames a second suit one another.


class Incomplete(InputError):
    """Frames that a forecast needs are not there. Another start may have them."""


def check_clip(clip: Clip, info: DataInfo, options: DataOptions) -> None:
    """By what the clip declares. It must already be turned to lie as the run's data did."""
    if info.meaning is None:
        check_read_as_before(clip.meaning, info, options, clip.path)
    else:
        check_same(clip, info.meaning, "the run was trained on")
    check_channels(clip.frame_shape[2], info, clip.path)
    if info.frame_rates and (rate := frame_rate(clip)):
        low, high = info.frame_rates
        if not low / RATE_TOLERANCE <= rate <= high * RATE_TOLERANCE:
            trained = f"{low:.3g}" + (f" to {high:.3g}" if f"{high:.3g}" != f"{low:.3g}" else "")
            raise InputError(
                f"{clip.path}: has {rate:.3g} frames a second, but the run was trained on {trained}"
            )


def check_read_as_before(meaning: Meaning, info: DataInfo, options: DataOptions, source: object) -> None:
    """Earlier releases took radar files and GeoTIFFs as stored, and stretched PGM files to 16 bits."""
    (low, high), declared = info.range, meaning.declared
    markers = [each for each in declared.markers if each not in options.fill_values] if declared else []
    if declared and (declared.rescales or any(low <= marker <= high for marker in markers)):
        ignored = "calibration and missing values"
    elif meaning.white and info.range in ((0, 255), (0, 65535)) and meaning.white not in (255, 65535):
        ignored = f"largest value, {meaning.white:g}"
    else:
        return
    raise InputError(
        f"{source}: no longer suits this run. The release that trained it ignored such a file's {ignored}, "
        f"which now count; train again, or give the run arrays of values like its own ({low:g} to {high:g})"
    )


def check_channels(channels: int, info: DataInfo, source: object) -> None:
    if channels != info.frame_shape[2]:
        raise InputError(
            f"{source}: has {channels} channel(s), but the run was trained on {info.frame_shape[2]}"
        )


def check_frames(x: np.ndarray, info: DataInfo, source: object) -> None:
    """By the values of [..., H, W, C] frames."""
    if x.dtype.kind not in "buif" and x.dtype.name != "bfloat16":
        raise InputError(f"{source}: holds values of type {x.dtype}, not real numbers")
    if x.ndim < 3 or x.size == 0:
        raise InputError(f"{source}: an array of shape {x.shape} is not frames")
    check_channels(x.shape[-1], info, source)
    check_frame_size(x.shape[-3:-1], str(source))
    frames = info.in_units(x)
    frames[np.abs(frames) > LARGEST_VALUE] = np.nan
    if info.real:
        check_beyond(frames, info.real, source)
    for channel, name in enumerate(info.channel_names):
        values, (low, high) = frames[..., channel], info.ranges[channel]
        values, where = values[~np.isnan(values)], f" in {name}" if x.shape[-1] > 1 else ""
        if not values.size:
            raise Incomplete(f"{source}: every value{where} is missing")
        if advice := _unit_mistake(values, x.dtype, info.range if info.is_colour else (low, high), info):
            raise InputError(
                f"{source}: holds {x.dtype} values from {values.min():g} to {values.max():g}{where}, but the "
                f"run was trained on {low:g} to {high:g}; {advice}"
            )


def check_past(past: np.ndarray, info: DataInfo, source: object) -> None:
    """What a forecast starts from, [B, T, H, W, C]."""
    check_frames(past, info, source)
    blank = ~(np.abs(past) <= LARGEST_VALUE).any((2, 3, 4)) if past.dtype.kind not in "biu" else np.zeros(1)
    if blank.any():
        raise Incomplete(
            f"{source}: {blank.sum(-1).max()} of the newest {past.shape[1]} frames are wholly missing; "
            "a forecast needs them all"
        )


def known_frames_message(source: object, horizon: int) -> str:
    return (
        f"{source}: the run needs its known channels for the {horizon} frame(s) ahead too; add those frames, "
        "with NaN in the channels to forecast"
    )


def check_known(later: np.ndarray, info: DataInfo, options: DataOptions, source: object) -> None:
    """The frames after a forecast's start, [B, horizon, H, W, C]."""
    known = list(options.known_channels or ())
    if np.isnan(later[..., known]).all((2, 3)).any():
        raise Incomplete(known_frames_message(source, later.shape[1]))
    check_frames(
        np.where(np.isin(range(later.shape[-1]), known), later, np.array(info.mean, np.float32)), info, source
    )


def _unit_mistake(values: np.ndarray, dtype: np.dtype, trained: Range, info: DataInfo) -> str | None:
    """Only gross mistakes: weather may well be more extreme than any in training."""
    low, high = trained
    span, whole = high - low, bool((values == np.rint(values)).all())
    if low >= -1 and 0.5 < high <= 1 and values.max() > (2 if whole or info.bytes_to_unit else 32):
        return "scale them as the training data was (0..255 to 0..1: divide by 255)"
    if info.whole_numbers and high >= 32 and not whole and np.abs(values).max() <= 1:
        return "give them in the training data's units (0..1 to 0..255: multiply by 255)"
    if dtype == np.uint8 and trained == (0, 65535):
        return "give 16-bit frames"
    if not low - 2 * span <= values.mean(dtype=np.float64) <= high + 2 * span:
        return "give them in the training data's units and channel order, with missing values as NaN"
    return None
