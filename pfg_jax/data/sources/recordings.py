"""Anyone's own clips, from files or from memory, as training, validation and test windows."""

import collections
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from pfg_jax import limits
from pfg_jax.data.clips import Clip, some_of
from pfg_jax.data.info import DataInfo
from pfg_jax.data.matching import check_same
from pfg_jax.data.meaning import fullest
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.split_names import SPLIT_WORDS, SPLITS
from pfg_jax.data.sources.holding_out import Splitter
from pfg_jax.data.sources.periods import periods_of, within
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.spans import Span, frame_rate, gapless_spans
from pfg_jax.data.suitability import check_clip
from pfg_jax.data.times import duration_text, same_step, stamp_text, usual_step
from pfg_jax.data.windows import ClipWindows, windows_of
from pfg_jax.errors import InputError


def split(
    clips: dict[str, list[Clip]], labels: Mapping[str, object], options: DataOptions, understood: list[str]
) -> Splits:
    """Takes the splits that `clips` lacks from its "train". `labels` say where each split came from."""
    clips = by_variable(clips)
    every_clip = [clip for members in clips.values() for clip in members]
    cadence = usual_step(clip.times for clip in clips["train"])
    _check_cadence(every_clip, cadence)
    spans = {name: spans_of(members, cadence) for name, members in clips.items()}
    every_span = [span for members in spans.values() for span in members]
    used = [span.clip for span in every_span if len(span.frames) >= options.window_extent]
    check_alike(used)
    sources = {name: labels.get(name, labels["train"]) for name in SPLITS}
    windows = {
        name: windows_of(each, options, sources[name], SPLIT_WORDS[name]) for name, each in spans.items()
    }
    values = options.window_frames * max(math.prod(clip.frame_shape) for clip in used)
    limits.at_most(values, limits.VALUES_AT_ONCE, f"{sources['train']}: the number of values in a window")
    splitter = Splitter(spans, options, cadence)
    parts = splitter.split(sources["train"])
    lines = [*understood, *_layout_lines(every_clip, every_span, cadence), *windows["train"].notes]
    windows |= {name: ClipWindows(each, options) for name, each in parts.items()}
    positions = {
        name: [[span.clip.name, span.frames.start, span.frames.stop] for span in each]
        for name, each in parts.items()
        if name != "train" and not splitter.by_time
    }
    periods = {name: periods_of(each) for name, each in parts.items() if name not in positions}
    rates = [rate for clip in dict.fromkeys(used) if (rate := frame_rate(clip))]
    return Splits(
        windows["train"],
        windows["val"],
        windows["test"],
        understood=lines + splitter.notes,
        meaning=fullest(clip.meaning for clip in used),
        cadence=cadence,
        frame_rates=(min(rates), max(rates)) if rates else None,
        positions=positions,
        periods={name: each for name, each in periods.items() if each},
    )


def stored_test(clips: list[Clip], root: Path, options: DataOptions, info: DataInfo) -> ClipWindows:
    """The test split that a run set aside among these clips, or all of them if it was given them as that."""
    spans = _at_positions(clips, root, info) if "test" in info.split else spans_of(clips, info.cadence)
    if "test" in info.periods and not (spans := within(spans, info.periods["test"])):
        first = stamp_text(info.periods["test"][0][0], clips[0].meaning.calendar)
        raise InputError(f"{root}: no longer holds the test split, which begins at {first}")
    for clip in dict.fromkeys(span.clip for span in spans if len(span.frames) >= options.window_extent):
        check_clip(clip, info, options)
    return windows_of(spans, options, root, "test")


def _at_positions(clips: list[Clip], root: Path, info: DataInfo) -> list[Span]:
    # A clip at the top is named after the path itself, which may have been renamed since.
    named = {clip.name: clip for clip in clips}
    by_part = {clip.member: clip for clip in clips if clip.path == root}
    spans = []
    for name, start, stop in info.split["test"]:
        clip = named.get(name, by_part.get(name.rpartition("#")[2] if "#" in name else ""))
        if clip is None or len(clip) < stop:
            raise InputError(f"{root}: no longer holds the test split, {name} up to frame {stop - 1}")
        spans.append(Span(clip, range(start, stop)))
    return spans


def everything(
    clips: list[Clip], label: object, options: DataOptions, info: DataInfo | None, notes: Sequence[str] = ()
) -> ClipWindows:
    """All windows of these clips."""
    cadence = info.cadence if info and info.cadence else usual_step(clip.times for clip in clips)
    _check_cadence(clips, cadence)
    windows = windows_of(spans_of(clips, cadence), options, label, "test", notes)
    for clip in windows.clips if info else ():
        check_clip(clip, info, options)  # type: ignore[arg-type]
    check_alike(windows.clips)
    return windows


def spans_of(clips: list[Clip], cadence: float | None) -> list[Span]:
    # Counting a video's frames decodes it.
    counted = tqdm(clips, desc="decoding", unit="clip", delay=2, leave=False, disable=None)
    return [span for clip in counted for span in gapless_spans(clip, cadence)]


def by_variable(clips: dict[str, list[Clip]]) -> dict[str, list[Clip]]:
    """Moves the clips of arrays named val or test, inside a file that is not named so, to those splits."""
    moved = {name: [] if name == "train" else list(members) for name, members in clips.items()}
    for clip in clips["train"]:
        moved.setdefault(clip.split or "train", []).append(clip)
    return moved


def _check_cadence(clips: list[Clip], cadence: float | None) -> None:
    for clip in clips:
        own = usual_step([clip.times])
        if own and cadence and len(clip) > 2 and not same_step(own, cadence):
            raise InputError(
                f"{clip.path}: has a frame every {duration_text(own)}, "
                f"but the training data has one every {duration_text(cadence)}"
            )


def check_alike(clips: list[Clip]) -> None:
    """Whether they can be one data set."""
    meaning = fullest(clip.meaning for clip in clips)
    calendars = {clip.meaning.calendar: clip for clip in clips if clip.times is not None}
    if len(calendars) > 1:
        (one, first), (other, clip), *_ = calendars.items()
        raise InputError(f"{clip.path}: has the calendar {other}, but {first.path} has {one}")
    for clip in clips:
        first = clips[0]
        if clip.frame_shape[2] != first.frame_shape[2]:
            raise InputError(
                f"{clip.path}: has {clip.frame_shape[2]} channel(s), but {first.path} has "
                f"{first.frame_shape[2]}; remove one, or set {flag('grey')}=True if they are grey and colour"
            )
        if clip.dtype != first.dtype:
            deep, shallow = (clip, first) if first.dtype.itemsize == 1 else (first, clip)
            raise InputError(
                f"{shallow.path}: is 8-bit but {deep.path} is not, so their units may differ; save them alike"
            )
        check_same(clip, first.meaning, f"{first.path} has")
        check_same(clip, meaning, "other clips have")


def _layout_lines(clips: list[Clip], spans: list[Span], cadence: float | None) -> list[str]:
    layouts = collections.Counter(clip.layout for clip in clips)
    lines = [f"layout: {count:,} clip(s) of {layout}" for layout, count in layouts.items()]
    dated = [clip for clip in clips if clip.times is not None]
    if dated and cadence:
        periods = periods_of(spans)
        first, last = (
            stamp_text(time, dated[0].meaning.calendar) for time in (periods[0][0], periods[-1][1])
        )
        lines.append(f"times: {first} to {last}, every {duration_text(cadence)}")
    if rates := {f"{rate:.3g}" for clip in clips if (rate := frame_rate(clip))}:
        lines.append(f"frames a second: {some_of(sorted(rates, key=float))}")
    gaps = [
        stamp_text(span.times[0], span.clip.meaning.calendar)
        if len(span.times)
        else f"{span.clip.name} frame {start}"
        for span in spans
        if (start := span.frames.start)
    ]
    if gaps or dated:
        lines.append(f"gaps: {len(gaps):,}" + (f", before {some_of(gaps)}" if gaps else ""))
    return lines
