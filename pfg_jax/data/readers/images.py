"""Pictures through Pillow: one frame a file, or a whole clip (GIF, animated PNG and WebP)."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pfg_jax.data.calibration import clean
from pfg_jax.data.clips import Clip, Playback, shape_text
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.readers.arrays import completed
from pfg_jax.data.readers.compressed import opening, plain_name
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.streams import stream_clip
from pfg_jax.data.readers.transforms import transform, transformed_shape
from pfg_jax.errors import InputError

if TYPE_CHECKING:
    from PIL import Image, ImageFile

# Pillow knows these, but cannot decode them, or only through another program.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "ICNS", "MPEG", "PDF", "PALM", "WMF"}
NEVER_ANIMATED = (".jpg", ".jpeg", ".mpo", ".bmp", ".pgm", ".ppm")
WHITES = {"uint8": 255.0, "uint16": 65535.0}
ORIENTATION = 0x0112  # the EXIF tag


@functools.cache
def suffixes() -> set[str]:
    from PIL import Image

    return {suffix for suffix, kind in Image.registered_extensions().items() if kind not in NOT_PICTURES}


def is_animation(path: Path) -> bool:
    if plain_name(path).suffix.lower() in NEVER_ANIMATED:
        return False
    with _opened(path) as image:
        # A camera's second picture is a preview or a depth map.
        return getattr(image, "is_animated", False) and image.format != "MPO"


def read_image(path: Path, grey: bool = False) -> np.ndarray:
    """[H,W,C] as stored, with 1 or 3 channels: palettes are looked up and transparency is dropped."""
    with _opened(path) as image:
        if _largest_value(image):
            return _netpbm_as_stored(image)
        if image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", "")):
            return _deep_colour(image)
        return _pixels(image, grey or _has_grey_scale(image))


def _has_grey_scale(image: Image.Image) -> bool:
    """A short palette of greys may be all that an optimiser kept of a colour frame's."""
    if image.mode != "P":
        return False
    palette = np.reshape(image.getpalette() or (), (-1, 3))
    return len(np.unique(palette)) > 128 and bool((palette == palette[:, :1]).all())


class ImageFrames:
    """Reads files of one frame each, which must all be like the first."""

    def __init__(self, first: Path, request: Request) -> None:
        options, suffix = request.options, plain_name(first).suffix.lower()
        with _opened(first) as image:
            transformed_shape((image.height, image.width, 1), options, first)
            largest = _largest_value(image)
        pixels = read_image(first, options.grey)
        if pixels.shape[-1] == 1 and request.run and request.run.is_colour and request.run.is_picture:
            pixels = pixels.repeat(3, -1)
        self._first, self._options, self._shape, self._dtype = first, options, pixels.shape, pixels.dtype
        self._frame_shape = transformed_shape(pixels.shape, options, first)
        self._calibration = request.calibration(first, pixels.dtype)
        self._frame_dtype = clean(pixels[:0], self._calibration).dtype
        self._layout = f"{suffix or 'picture'} frames, {pixels.dtype}"
        self._exact = suffix == ".png" and not options.resize
        meaning = Meaning(white=largest or WHITES.get(pixels.dtype.name))
        self._meaning = completed(meaning, self._frame_shape[2], pixels.dtype, self._calibration)

    def read(self, file: Path) -> np.ndarray:
        pixels = read_image(file, self._options.grey)
        if pixels.shape[-1] == 1 and self._shape[-1] == 3:
            pixels = pixels.repeat(3, -1)  # optimisers save a frame that has no colour as grey
        compared = slice(2, None) if self._options.resize else slice(None)
        if (pixels.shape[compared], pixels.dtype) != (self._shape[compared], self._dtype):
            raise InputError(
                f"{file}: is {shape_text(pixels.shape)} {pixels.dtype}, "
                f"but {self._first} is {shape_text(self._shape)} {self._dtype}"
            )
        return transform(clean(pixels[None], self._calibration), self._options)[0]

    def clip(self, name: str, folder: Path, file_names: Sequence[str]) -> Clip:
        return Clip(
            name=name,
            path=folder,
            frame_shape=self._frame_shape,
            stored_dtype=self._frame_dtype,
            count=file_names.__len__,
            load=lambda frames: [self.read(folder / file_names[index]) for index in frames],
            layout=self._layout,
            exact=self._exact,
            meaning=self._meaning,
        )


def open_image(path: Path, name: str, request: Request) -> list[Clip]:
    from PIL import ImageSequence

    if not is_animation(path):
        clip = ImageFrames(path, request).clip(name, path.parent, [path.name])
        return [request.spool.cached(dataclasses.replace(clip, path=path))]
    milliseconds: list[float] = []

    def frames() -> Iterator[np.ndarray]:
        milliseconds.clear()
        with _opened(path) as image:
            # An animated PNG may begin with a cover for viewers that cannot play it.
            cover = int(image.info.get("default_image", False))
            for frame in itertools.islice(ImageSequence.Iterator(image), cover, None):
                # Pillow gives a GIF's first frame a palette, and the later ones colour.
                pixels = _pixels(
                    frame.convert("RGB") if image.format == "GIF" else frame, request.options.grey
                )
                milliseconds.append(frame.info.get("duration") or 0)
                yield pixels

    def seconds() -> np.ndarray:
        count = len(clip)
        return np.cumsum([0, *milliseconds])[:count] / 1000

    with _opened(path) as image:
        transformed_shape((image.height, image.width, 1), request.options, path)
        kind, duration = str(image.format), image.info.get("duration")
        if kind == "GIF" and not Path(str(image.filename)).read_bytes().rstrip(b"\0\r\n").endswith(b";"):
            raise InputError(f"{path}: is truncated: the GIF's end marker is missing")
    playback = Playback(1000 / duration if duration else None, seconds, is_real_time=False)
    clip = stream_clip(frames, path, name, request, f"{kind} frames", playback)
    return [clip]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    from PIL import Image

    with opening(path, "an image") as plain, Image.open(plain) as image:
        yield image


def _pixels(image: Image.Image, grey: bool) -> np.ndarray:
    from PIL import ImageOps

    if "exif" in image.info and image.getexif().get(ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode not in ("L", "I", "F") and not image.mode.startswith("I;16"):
        mode = "L" if grey or image.mode in ("1", "LA") else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image))


def _largest_value(image: ImageFile.ImageFile) -> float | None:
    """Of a PGM or PPM file that Pillow would stretch to 8 or 16 bits."""
    if image.format == "PPM" and image.mode not in ("1", "F") and image.tile[0].codec_name.startswith("ppm"):
        return float(image.tile[0].args[-1])  # type: ignore[index]
    return None


def _netpbm_as_stored(image: ImageFile.ImageFile) -> np.ndarray:
    shape, tile = (image.height, image.width, len(image.getbands())), image.tile[0]
    dtype = np.dtype(np.uint16 if (_largest_value(image) or 0) > 255 else np.uint8)
    content = Path(str(image.filename)).read_bytes()[tile.offset :]
    if tile.codec_name == "ppm_plain":
        return np.array(content.split(), dtype).reshape(shape)
    return np.frombuffer(content, dtype.newbyteorder(">"), np.prod(shape)).astype(dtype).reshape(shape)


def _deep_colour(image: ImageFile.ImageFile) -> np.ndarray:
    """Pillow would cut 16-bit colour to 8 bits."""
    import av

    with av.open(str(image.filename)) as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb48le")
