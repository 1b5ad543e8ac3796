"""Human3.6M, as OpenSTL lists it. Frames are RGB; OpenSTL feeds its models BGR."""

import re
from pathlib import Path

import numpy as np

from pfg_jax.data.calibration import BYTES
from pfg_jax.data.clips import Clip
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.images import read_image
from pfg_jax.data.sources.benchmarks.benchmark import Benchmark
from pfg_jax.data.sources.benchmarks.folders import benchmark_folder, file_names, find_folder, list_lines
from pfg_jax.data.sources.benchmarks.held_out import last_groups, own_test
from pfg_jax.data.sources.benchmarks.resampling import resample
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.spans import Span, Starts
from pfg_jax.data.windows import Split, windows_of
from pfg_jax.errors import InputError

LISTS = ("train.txt", "test.txt")
LINE = re.compile(r"([^,]+?)\s*,\s*(\d+)\s*,\s*(\d+)[\s,]*")
SIZE, STRIDE, LISTED_FRAMES, STANDARD_TEST_LINES = (256, 256), 5, 8, 8582
OVERLAP = "with OpenSTL's lists, 67% of the test target frames also lie in training windows"
LICENSED = f"Human3.6M needs a licence from its authors and cannot be downloaded; set {flag('path')}"


def holds(path: Path) -> bool:
    return find_folder(path, "human", LISTS) is not None


def download(options: DataOptions) -> str:
    return f"{_folder(options)} holds Human3.6M"


def open_splits(options: DataOptions) -> Splits:
    file = _folder(options) / "train.txt"
    # Four cameras film each take; what follows the dot is the camera.
    groupings = (lambda span: span.clip.name.rpartition(".")[0], lambda span: span.clip.name)
    train, val = last_groups(_spans(file, options), groupings, options.val_share)
    line = f"frames {STRIDE} apart; validation: the last {len({s.clip for s in val})} whole video(s)"
    return Splits(
        windows_of(train, options, file, "training"),
        windows_of(val, options, file, "validation"),
        own_test(open_test, options),
        [line],
        True,
    )


def open_test(options: DataOptions, or_all: bool = False) -> Split:
    file = _folder(options) / "test.txt"
    spans = _spans(file, options)
    standard = len(spans) == STANDARD_TEST_LINES
    notes = [OVERLAP] + [f"{len(spans):,} test windows are not the standard 8,582"] * (not standard)
    protocol = (options.in_frames, options.out_frames, options.resize or SIZE)
    return windows_of(spans, options, file, "test", notes, standard and protocol == (4, 4, SIZE))


def _folder(options: DataOptions) -> Path:
    folder = benchmark_folder(options, "human", LISTS)
    if not holds(folder):
        raise InputError(f"{folder}: holds no train.txt or test.txt. {LICENSED}")
    return folder


def _spans(file: Path, options: DataOptions) -> list[Span]:
    clips: dict[str, Clip] = {}
    present: dict[str, set[str]] = {}
    if options.frame_step != 1:
        raise InputError(f"Human3.6M's frames are always {STRIDE} apart; leave {flag('frame_step')} at 1")
    spans = []
    for number, line in list_lines(file):
        match = LINE.fullmatch(line)
        if not match:
            raise InputError(f"{file}: line {number} is not PREFIX,FIRST,LAST: {line[:60]!r}")
        prefix, first, last = match[1].replace("\\", "/"), int(match[2]), int(match[3])
        if prefix not in clips:
            clips[prefix] = _clip(file.parent, prefix, options)
        subfolder, _, start = prefix.rpartition("/")
        if subfolder not in present:
            present[subfolder] = file_names(file.parent / subfolder)
        # The protocol reads 8 frames whatever the line's last number; longer windows must stay within it.
        stop = min(first + options.window_frames * STRIDE, max(last + 1, first + LISTED_FRAMES * STRIDE))
        for frame in range(first, stop, STRIDE):
            if _name(start, frame) not in present[subfolder]:
                missing = file.parent / _name(prefix, frame)
                raise InputError(f"{missing}: this frame is missing; line {number} of {file.name} needs it")
        spans.append(Span(clips[prefix], range(first, stop, STRIDE), Starts.FIRST_FRAME))
    return spans


def _name(prefix: str, frame: int) -> str:
    return f"{prefix}{frame:06}.jpg"


def _clip(folder: Path, prefix: str, options: DataOptions) -> Clip:
    size = options.resize or SIZE

    def read(frame: int) -> np.ndarray:
        pixels = read_image(folder / _name(prefix, frame))
        if pixels.shape[:2] != size:
            pixels = np.rint(resample(pixels[None], size, cubic=True)[0]).clip(0, 255).astype(BYTES)
        return np.broadcast_to(pixels, (*size, 3))

    return Clip(
        name=prefix.rpartition("/")[2].rstrip("_"),
        path=folder,
        frame_shape=(*size, 3),
        stored_dtype=BYTES,
        count=lambda: 10**6,  # frames go by their six-digit numbers
        load=lambda frames: [read(frame) for frame in frames],
        layout="JPEG frames",
        meaning=Meaning(white=255.0),
        exact=False,
    )


SOURCES = {"human": Benchmark(holds, download, open_splits, open_test, (*SIZE, 3))}
