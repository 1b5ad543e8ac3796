"""Moving MNIST and Moving Fashion-MNIST."""

import dataclasses
import gzip
import struct
from pathlib import Path

import numpy as np

from pfg_jax.data.clips import reading, shape_text
from pfg_jax.data.options import DataOptions
from pfg_jax.data.readers.arrays import array_clips
from pfg_jax.data.readers.numpy_files import npy_array
from pfg_jax.data.readers.request import Request
from pfg_jax.data.sources.benchmarks.benchmark import Benchmark
from pfg_jax.data.sources.benchmarks.bouncing import BouncingWindows
from pfg_jax.data.sources.benchmarks.downloads import Download, fetch
from pfg_jax.data.sources.benchmarks.folders import OPENSTL_RELEASE, benchmark_folder, find_folder
from pfg_jax.data.sources.benchmarks.held_out import own_test
from pfg_jax.data.sources.source import Splits
from pfg_jax.data.spans import Span, Starts
from pfg_jax.data.windows import Split, windows_of
from pfg_jax.errors import InputError

FRAME_SIDE, DIGIT_SIDE = 64, 28
STANDARD_SHAPE = (20, 10_000, FRAME_SIDE, FRAME_SIDE)
HELD_OUT_ONE_IN = 30  # 2,000 of the 60,000 training digits make the validation clips
IDX_IMAGES = 2051


@dataclasses.dataclass(frozen=True)
class MovingDigits:
    folder_name: str
    train_digits: Download
    test_digits: Download
    test_clips: Download

    @property
    def test_name(self) -> str:
        return self.test_clips.name.removesuffix(".tar")

    def holds(self, path: Path) -> bool:
        return path.name == self.test_name or bool(find_folder(path, self.folder_name, self._patterns))

    def download(self, options: DataOptions) -> str:
        folder = self._folder(options)
        self._digits(folder, self.train_digits)
        self._digits(folder, self.test_digits)
        archived = self.test_clips.name != self.test_name
        fetch(self.test_clips, folder / self.test_name, self.test_name if archived else None)
        return f"{folder} holds the digits and the standard test clips"

    def open_splits(self, options: DataOptions) -> Splits:
        digits = self._digits(self._folder(options), self.train_digits)
        held = max(1, len(digits) // HELD_OUT_ONE_IN)
        train = BouncingWindows(digits[:-held], FRAME_SIDE, "train", options.clips_per_epoch, options)
        val = BouncingWindows(digits[-held:], FRAME_SIDE, "val", options.val_clips, options)
        line = f"fresh clips every epoch from {len(digits) - held:,} digits; {held:,} more are for validation"
        return Splits(train, val, own_test(self.open_test, options), [line], True)

    def open_test(self, options: DataOptions, or_all: bool = False) -> Split:
        is_file = options.path and Path(options.path).is_file()
        file = Path(str(options.path)) if is_file else self._folder(options) / self.test_name
        if not file.exists():
            why = f"{file.name} is absent (`pfg prepare` downloads it)"
        elif options.window_extent > STANDARD_SHAPE[0]:
            why = f"the clips of {file.name} have only {STANDARD_SHAPE[0]} frames"
        else:
            return _standard_test(file, options)
        digits = self._digits(file.parent, self.test_digits)
        windows = BouncingWindows(
            digits, FRAME_SIDE, "test", options.test_clips or STANDARD_SHAPE[1], options
        )
        windows.notes.append(f"clips were generated from the test digits, not the standard ones: {why}")
        return windows

    def as_source(self) -> Benchmark:
        shape = (FRAME_SIDE, FRAME_SIDE, 1)
        return Benchmark(
            self.holds, self.download, self.open_splits, self.open_test, shape, is_generated=True
        )

    @property
    def _patterns(self) -> tuple[str, ...]:
        return "*-images?idx3-ubyte*", self.test_name

    def _folder(self, options: DataOptions) -> Path:
        return benchmark_folder(options, self.folder_name, self._patterns)

    def _digits(self, folder: Path, download: Download) -> np.ndarray:
        # Browsers and torchvision leave the files unpacked, some with a dot in place of the last dash.
        unpacked = download.name.removesuffix(".gz")
        files = (folder / name for name in (download.name, unpacked, unpacked.replace("-idx", ".idx")))
        return read_idx(next(filter(Path.is_file, files), None) or fetch(download, folder / download.name))


def read_idx(path: Path) -> np.ndarray:
    with reading(path, "an idx file of images"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, count, *size = struct.unpack_from(">4i", content)
        if magic != IDX_IMAGES or size != [DIGIT_SIDE, DIGIT_SIDE] or count < 2:
            raise InputError(f"{path}: is not an idx file of {DIGIT_SIDE}x{DIGIT_SIDE} images")
        return np.frombuffer(content, np.uint8, offset=16).reshape(count, *size)


def _standard_test(file: Path, options: DataOptions) -> Split:
    array = npy_array(file)
    # OpenSTL's own generator adds a channel axis.
    axes = {4: "TNHW", 5: "TNHWC" if array.shape[-1] == 1 else "TNCHW"}.get(len(array.shape))
    if axes is None or array.dtype.kind not in "uif" or not 1 < array.get((0, slice(64))).max() <= 255:
        raise InputError(
            f"{file}: holds {shape_text(array.shape)} {array.dtype}, not [time, clips, 64, 64] in 0..255"
        )
    # It also writes floats, and only bytes are divided by 255 later.
    reading_it = DataOptions(axes=axes, gain=1 if array.dtype == np.uint8 else 1 / 255)
    clips = array_clips(array, file, file.name, Request(reading_it))[: options.test_clips]
    standard = (len(clips[0]), len(clips), *clips[0].frame_shape[:2]) == STANDARD_SHAPE
    notes = [] if standard else [f"{len(clips):,} clips of {file.name} are not the standard 10,000"]
    comparable = standard and (options.in_frames, options.out_frames, options.frame_step) == (10, 10, 1)
    spans = [Span(clip, range(len(clip)), Starts.FIRST_FRAME) for clip in clips]
    return windows_of(spans, options, file, "test", notes, comparable)


# Addresses and checksums are those that tensorflow-datasets lists.
_MNIST = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_FASHION = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
_TRAIN, _TEST = "train-images-idx3-ubyte.gz", "t10k-images-idx3-ubyte.gz"

MNIST = MovingDigits(
    "moving_mnist",
    Download(_MNIST + _TRAIN, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
    Download(_MNIST + _TEST, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
    Download(
        "http://www.cs.toronto.edu/~nitish/unsupervised_video/mnist_test_seq.npy",
        "c2a3e8d3939c001ab77bf543f130157424efa486bb4d0974d2cebb773b13f8b3",
    ),
)
FASHION = MovingDigits(
    "moving_fmnist",
    Download(_FASHION + _TRAIN, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
    Download(_FASHION + _TEST, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
    Download(OPENSTL_RELEASE + "fmnist_test_seq.npy.tar"),
)
SOURCES = {digits.folder_name: digits.as_source() for digits in (MNIST, FASHION)}
