"""Raw 8-bit YUV 4:2:0, which has no header: the size comes from the file's name or from an option."""

import re
from pathlib import Path

import numpy as np

from pfg_jax.data.calibration import BYTES
from pfg_jax.data.clips import Clip, Playback
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.options import flag
from pfg_jax.data.readers.compressed import opening
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.video import pixels
from pfg_jax.errors import InputError

NAMED_SIZES = {
    "qcif": (144, 176),
    "cif": (288, 352),
    "4cif": (576, 704),
    "sif": (240, 352),
    "720p": (720, 1280),
    "1080p": (1080, 1920),
}


def open_yuv(path: Path, name: str, request: Request) -> list[Clip]:
    import av

    words = re.split(r"[^a-z0-9]+", path.stem.lower())
    if any(re.fullmatch(r"(yuv|p)?4(00|22|44)p?|1[026]bits?|.*p1[026](le)?", word) for word in words):
        raise InputError(f"{path}: its name says it is not 8-bit 4:2:0, the only raw form read; use Y4M")
    height, width = _size(words, request.options.yuv_size, path)
    frame_bytes, grey = height * width * 3 // 2, request.options.grey
    with opening(path, "raw YUV") as plain:
        length, rest = divmod(plain.stat().st_size, frame_bytes)
    if rest or not length:
        raise InputError(
            f"{path}: is not a whole number of 4:2:0 frames {height} high and {width} wide; "
            f"it is truncated, or its size is another ({flag('yuv_size')})"
        )

    def read(index: int) -> np.ndarray:
        with opening(path, "raw YUV") as plain:
            planes = np.fromfile(plain, BYTES, frame_bytes, offset=index * frame_bytes).reshape(-1, width)
        return pixels(av.VideoFrame.from_ndarray(planes, format="yuv420p"), grey)

    clip = Clip(
        name=name,
        path=path,
        frame_shape=(height, width, 1 if grey else 3),
        stored_dtype=BYTES,
        count=lambda: length,
        load=lambda frames: np.stack([read(index) for index in frames]),
        layout=f"raw YUV 4:2:0 as {'luma' if grey else 'RGB'}, uint8",
        exact=grey,
        playback=Playback(None, lambda: np.arange(length), is_real_time=False, studio_luma=grey),
        meaning=Meaning(white=255.0, stored_whole=True),
    )
    return [clip if grey else request.spool.cached(clip)]


def _size(words: list[str], option: tuple[int, int] | None, path: Path) -> tuple[int, int]:
    """Figures in the name come first, then the option, then a format's name: SIF has two sizes."""
    figures = [match for word in words if (match := re.search(r"(\d{2,})x(\d{2,})", word))]
    named = [NAMED_SIZES[word] for word in words if word in NAMED_SIZES]
    size = (int(figures[0][2]), int(figures[0][1])) if figures else option or (named[0] if named else None)
    if size is None or size[0] % 2 or size[1] % 2 or 0 in size:
        raise InputError(
            f"{path}: raw YUV needs an even frame size; put it in the name, as in {path.stem}_352x288.yuv, "
            f"or set {flag('yuv_size')}=(height,width)"
        )
    return size
