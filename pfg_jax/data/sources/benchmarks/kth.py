"""KTH actions, from OpenSTL's folders of frames or from the original AVI files."""

import dataclasses
import itertools
import re
from pathlib import Path

import numpy as np

from pfg_jax.data.calibration import FLOATS
from pfg_jax.data.clips import Clip, some_of
from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.images import ImageFrames
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.streams import stream_clip
from pfg_jax.data.readers.video import decode
from pfg_jax.data.sources.benchmarks.benchmark import Benchmark
from pfg_jax.data.sources.benchmarks.downloads import Download, fetch
from pfg_jax.data.sources.benchmarks.folders import (
    OPENSTL_RELEASE,
    benchmark_folder,
    file_names,
    find_folder,
    list_lines,
)
from pfg_jax.data.sources.benchmarks.held_out import last_groups
from pfg_jax.data.sources.benchmarks.resampling import resample
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.spans import Span, Starts
from pfg_jax.data.windows import ClipWindows, Split, windows_of
from pfg_jax.errors import InputError

ARCHIVE = Download(OPENSTL_RELEASE + "kth_action.zip")
PATTERNS = ("*/person[0-9][0-9]_*", "kth_action/*/person[0-9][0-9]_*", "kth_action/*/*/person[0-9][0-9]_*")
VIDEO = re.compile(r"(person(\d\d)_([a-z]+)_d\d)(_uncomp)?(\.avi)?", re.IGNORECASE)
FRAME = re.compile(r"image\D*(\d+)\.(jpe?g|png)", re.IGNORECASE)
RANGES = "00sequences.txt"
SIZE = (128, 128)
LAST_TRAINING_PERSON, TEST_PERSONS, ACTIONS = 16, 9, 6
FAST_ACTIONS = ("jogging", "running")


@dataclasses.dataclass(frozen=True)
class Video:
    name: str
    person: int
    action: str
    path: Path


def holds(path: Path) -> bool:
    return find_folder(path, "kth", PATTERNS) is not None


def download(options: DataOptions) -> str:
    folder = benchmark_folder(options, "kth", PATTERNS)
    if not holds(folder):
        fetch(ARCHIVE, folder / "kth_action", ".")
    return f"{folder} holds KTH"


def open_splits(options: DataOptions) -> Splits:
    folder, videos = _videos(options)
    seen = [video for video in videos if video.person <= LAST_TRAINING_PERSON]
    train, val = last_groups(seen, (lambda v: f"{v.person:02}", lambda v: v.name), options.val_share)
    # A part of the set still trains; the lack of a test set is an error only when it is asked for.
    test: Split = ClipWindows([], options, ["there are no videos of the test persons, 17 to 25"])
    if len(seen) < len(videos) and not options.test_path:
        test = open_test(options)
    line = f"validation: {some_of([video.name for video in val])}"
    return Splits(
        _windows(train, folder, options, "training"),
        _windows(val, folder, options, "validation"),
        test,
        [line],
        True,
    )


def open_test(options: DataOptions, or_all: bool = False) -> Split:
    folder, videos = _videos(options)
    unseen = [video for video in videos if video.person > LAST_TRAINING_PERSON]
    if not (unseen or or_all):
        raise InputError(f"{folder}: the test split is empty: there are no videos of persons 17 to 25")
    windows = _windows(unseen or videos, folder, options, "test")
    complete = len({(video.person, video.action) for video in unseen}) == TEST_PERSONS * ACTIONS
    if not complete:
        lack = "some of test persons 17 to 25 or their actions are absent"
        windows.notes.append(lack if unseen else "these videos are of training persons, not of 17 to 25")
    standard = options.in_frames == 10 and options.out_frames in (20, 40) and options.frame_step == 1
    from_frames = all(video.path.is_dir() for video in unseen)
    windows.comparable = complete and standard and from_frames and options.resize in (None, SIZE)
    return windows


def _videos(options: DataOptions) -> tuple[Path, list[Video]]:
    folder = benchmark_folder(options, "kth", PATTERNS)
    videos = {}
    # Folders come last, so that extracted frames replace the AVI beside them.
    for path in sorted((path for pattern in PATTERNS for path in folder.glob(pattern)), key=Path.is_dir):
        if match := VIDEO.fullmatch(path.name):
            videos[match[1].lower()] = Video(match[1].lower(), int(match[2]), match[3].lower(), path)
    if not videos:
        raise InputError(f"{folder}: holds no ACTION/personNN_ACTION_dK_uncomp; `pfg prepare` downloads KTH")
    return folder, [videos[name] for name in sorted(videos)]


def _windows(videos: list[Video], folder: Path, options: DataOptions, split: str) -> ClipWindows:
    # The protocol has its own way to one channel and to its size, so readers must leave frames as they are.
    request, spans, notes = Request(DataOptions()), [], []
    ranges = {} if all(video.path.is_dir() for video in videos) else _action_ranges(folder)
    if ranges:
        notes.append("the original AVI files give other windows than OpenSTL's frames: not comparable")
    for video in videos:
        if video.path.is_dir():
            red, numbers = _frame_folder(video, request)
            places = np.arange(len(numbers))
        else:
            red, places = _avi(video, ranges, request, notes)
            numbers = places
        clip = _resized(red, options.resize or SIZE)
        starts = Starts.EVERY_THIRD_FROM_END if video.action in FAST_ACTIONS else Starts.END_TO_END_FROM_END
        runs = np.split(places, np.flatnonzero(np.diff(numbers) != 1) + 1)
        spans += [Span(clip, range(run[0], run[-1] + 1), starts) for run in runs if len(run)]
    return windows_of(spans, options, folder, split, notes)


def _frame_folder(video: Video, request: Request) -> tuple[Clip, np.ndarray]:
    numbered = sorted((int(m[1]), name) for name in file_names(video.path) if (m := FRAME.fullmatch(name)))
    if not numbered:
        raise InputError(f"{video.path}: holds no frames named like image_0001.jpg")
    numbers, names = zip(*numbered, strict=True)
    whole = ImageFrames(video.path / names[0], request).clip(video.name, video.path, names)
    shape = (*whole.frame_shape[:2], 1)
    red = dataclasses.replace(whole, frame_shape=shape, load=lambda frames: whole.read(frames)[..., :1])
    return request.spool.cached(red), np.array(numbers)


def _avi(
    video: Video, ranges: dict[str, set[int]], request: Request, notes: list[str]
) -> tuple[Clip, np.ndarray]:
    if video.name not in ranges:
        raise InputError(f"{video.path}: is not listed in {RANGES}")
    clip = stream_clip(
        lambda: (frame[..., :1] for frame in decode(video.path, grey=False)),
        video.path,
        video.name,
        request,
        "KTH video",
        None,
    )
    wanted = np.array(sorted(ranges[video.name]), int)
    if not len(wanted):
        notes.append(f"{video.name} is left out: {RANGES} marks it as missing")
    elif wanted[-1] >= len(clip):
        notes.append(f"{video.name} has {len(clip)} frames, though {RANGES} lists {wanted[-1] + 1}")
    return clip, wanted[wanted < len(clip)]


def _action_ranges(folder: Path) -> dict[str, set[int]]:
    """Each video's frames, counted from 0, in which the action is seen."""
    file = next(itertools.chain(folder.glob(RANGES), folder.glob(f"*/{RANGES}")), None)
    if file is None:
        raise InputError(f"{folder / RANGES}: no such file; KTH publishes it beside the videos")
    ranges = {}
    for _, line in list_lines(file):
        if match := VIDEO.match(line):
            pairs = re.findall(r"(\d+)\s*-\s*(\d+)", line[match.end() :])
            ranges[match[1].lower()] = {i for first, last in pairs for i in range(int(first) - 1, int(last))}
    return ranges


def _resized(red: Clip, size: tuple[int, int]) -> Clip:
    def load(frames: range) -> np.ndarray:
        return resample(red.read(frames), size) / np.float32(255)

    return dataclasses.replace(red, frame_shape=(*size, 1), stored_dtype=FLOATS, load=load, exact=False)


SOURCES = {"kth": Benchmark(holds, download, open_splits, open_test, (*SIZE, 1))}
