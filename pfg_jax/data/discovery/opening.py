"""Opens files as clips."""

import collections
import dataclasses
from pathlib import Path

from tqdm import tqdm

from pfg_jax.data.clips import Clip, NoFrames
from pfg_jax.data.discovery.joining import join, name_of
from pfg_jax.data.discovery.listing import Listing
from pfg_jax.data.discovery.numbering import check_numbers, find_series
from pfg_jax.data.discovery.quantities import check_complete, recordings_of
from pfg_jax.data.matching import turned
from pfg_jax.data.meaning import Meaning, fullest
from pfg_jax.data.options import flag
from pfg_jax.data.readers import images
from pfg_jax.data.readers.axes import MOST_CHANNELS
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.transforms import transformed, without_colour
from pfg_jax.errors import InputError


def open_clips(listing: Listing, request: Request, like: Meaning | None = None) -> list[Clip]:
    """The listed files' clips, with single frames and dated files joined into recordings.

    They are turned to lie as `like` does, or else as the request's run, or else as the first of them.
    """
    root, clips, stills = listing.root, list[Clip](), dict[Path, Clip]()
    opened, pictures = _opened(listing, request)
    like = like or _reference([each[0] for each in opened.values()], request)
    for file, own in opened.items():
        if _is_still(own):
            stills[file] = turned(own[0], like)
        else:
            clips += own
    folders = collections.defaultdict(list)
    for file in listing.files:
        if file in stills or file in pictures:
            folders[file.parent, file in pictures].append(file)
    for (folder, are_pictures), members in folders.items():
        found = find_series(members, request)
        for series in found:
            check_numbers(series, request.options.allow_gaps)
            path = root if root in members else folder
            member = series.files[0].stem if len(found) > 1 else ""
            name = name_of(path, root) + (f"#{member}" if member else "")
            if are_pictures:
                frames = images.ImageFrames(series.files[0], request)
                clip = request.spool.cached(frames.clip(name, folder, [file.name for file in series.files]))
            else:
                _check_bands([stills[file] for file in series.files], request)
                clip = join([stills[file] for file in series.files], name, path)
            clips.append(
                dataclasses.replace(clip, path=path, member=member, times=series.times, gaps=series.gaps)
            )
    return finished(clips, root, request, like)


def _opened(listing: Listing, request: Request) -> tuple[dict[Path, list[Clip]], set[Path]]:
    """Each file's clips; and the pictures of one frame, which stay closed until they are read."""
    root, opened, pictures, without = listing.root, {}, set(), dict[Path, NoFrames]()
    files = tqdm(
        listing.files.items(), f"opening {root.name}", unit="file", delay=2, leave=False, disable=None
    )
    for file, read in files:
        if read is images.open_image and not images.is_animation(file):
            pictures.add(file)
            continue
        try:
            opened[file] = read(file, name_of(file, root), request)
        except NoFrames as error:
            without[file] = error
    if not opened and not pictures:
        raise next(iter(without.values()))
    # A forecast that was written among the observations is not one of them.
    forecasts = [file for file, clips in opened.items() if clips[0].is_forecast]
    forecasts = forecasts if pictures or len(forecasts) < len(opened) else []
    for file in forecasts:
        del opened[file]
    request.skipped.extend(name_of(file, root) for file in (*without, *forecasts))
    return opened, pictures


def _reference(clips: list[Clip], request: Request) -> Meaning:
    if request.run and request.run.meaning:
        return request.run.meaning
    return fullest(clip.meaning for clip in clips)


def finished(clips: list[Clip], root: Path, request: Request, like: Meaning | None = None) -> list[Clip]:
    """Dated clips joined into recordings, and all resized and made grey as the options and the run ask."""
    like = like or _reference(clips, request)
    clips = [turned(clip, like) for clip in clips]
    dated = recordings_of([clip for clip in clips if clip.times is not None], root, request)
    if request.run and request.run.meaning:  # Only now do variables from several files have an order.
        dated = [turned(clip, like) for clip in dated]
    clips = [clip for clip in clips if clip.times is None] + dated
    for clip in clips:
        check_complete(clip, request.options.variable)
    clips = [transformed(clip, request.options, request.spool) for clip in clips]
    return [without_colour(clip) for clip in clips] if request.channels == 1 else clips


def _is_still(opened: list[Clip]) -> bool:
    """Whether a file is one undated frame. Videos are not decoded just to find out."""
    first = opened[0]
    return len(opened) == 1 and first.times is None and first.playback is None and len(first) == 1


def _check_bands(stills: list[Clip], request: Request) -> None:
    """The many bands of a file that stands alone are as often times as channels."""
    bands = stills[0].frame_shape[2]
    if (
        len(stills) == 1
        and bands > MOST_CHANNELS
        and not (request.options.axes or request.is_static)
        and request.channels != bands
    ):
        raise InputError(
            f"{stills[0].path}: its {bands} bands are ambiguous; set {flag('axes')}=THW if they are times, "
            "or HWC if they are channels"
        )
