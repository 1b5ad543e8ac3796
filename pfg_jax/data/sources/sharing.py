"""Finds the frames that undated clips share, by their content."""

import collections
import itertools
import math
from collections.abc import Hashable, Sequence

import numpy as np
from tqdm import tqdm

from pfg_jax.data.clips import Clip
from pfg_jax.data.prefetching import prefetch
from pfg_jax.data.spans import Span

PIECE_VALUES = 2**21
FEW_VALUES = 8  # A frame with no more distinct values than this, as a dry one under a mask, recurs by chance.
Hashes = dict[Span, list[int]]


class SharedFrames:
    """Dry and constant frames recur in clips that have nothing to do with one another, and do not count."""

    def __init__(self, spans: Sequence[Span]) -> None:
        """Reads every frame once."""
        self._marks: dict[Clip, list[tuple[int, Hashable]]] = collections.defaultdict(list)
        if len({span.clip for span in spans}) > 1:
            self._mark(_hashes(spans))

    def _mark(self, hashes: Hashes) -> None:
        """Gives each frame that tells something a mark, which its copies get too."""
        variety = _variety_of_recurring(hashes)
        telling = _telling_alone(hashes, variety)
        for span, own in hashes.items() if variety else ():
            marks = self._marks[span.clip]
            marks += [(frame, each) for frame, each in zip(span.frames, own, strict=True) if each in telling]
            # Plain frames count three at a time, if they change.
            for start, run in enumerate(zip(own, own[1:], own[2:], strict=False)):
                if len(set(run)) == 3 and all(variety.get(each, 0) > 1 for each in run):
                    marks += [(span.frames[start + place], (run, place)) for place in range(3)]

    def without(self, spans: Sequence[Span], held: Sequence[Span]) -> list[Span]:
        """What is left of `spans` without the frames that `held` has in another clip."""
        holders = collections.defaultdict(set)
        for span in held:
            for frame, mark in self._marks.get(span.clip, ()):
                if frame in span.frames:
                    holders[mark].add(span.clip)
        left = []
        for span in spans:
            marks = self._marks.get(span.clip, ())
            shared = [
                f for f, mark in marks if f in span.frames and holders.get(mark, {span.clip}) != {span.clip}
            ]
            if not shared:
                left.append(span)
            elif "N" not in span.clip.axes:  # The clips of one array stay whole or go.
                left += span.where(~np.isin(span.frames, shared))
        return left

    def in_order(self, spans: Sequence[Span]) -> list[Span]:
        """Windows that were slid over one recording, and then shuffled, go back into its order."""
        users = collections.defaultdict(list)
        for clip, marks in self._marks.items():
            for frame, mark in marks:
                users[mark].append((clip, frame))
        places: dict[Clip, tuple[int, int]] = {}  # A recording's rank, and the clip's first frame in it.
        for rank, span in reversed(list(enumerate(spans))):
            waiting = [] if span.clip in places else [span.clip]
            places.setdefault(span.clip, (rank, 0))
            for clip in waiting:
                for frame, mark in self._marks.get(clip, ()):
                    for other, other_frame in users.pop(mark, ()):
                        if other not in places:
                            places[other] = rank, places[clip][1] + frame - other_frame
                            waiting.append(other)
        return sorted(spans, key=lambda span: places[span.clip])


def _hashes(spans: Sequence[Span]) -> Hashes:
    pieces = []
    for span in spans:
        size = max(1, PIECE_VALUES // math.prod(span.clip.frame_shape))
        pieces += [(span, span.frames[start : start + size]) for start in range(0, len(span.frames), size)]

    def hashed(piece: tuple[Span, range]) -> list[int]:
        return [hash(frame.tobytes()) for frame in piece[0].clip.read(piece[1])]

    hashes: Hashes = {span: [] for span in spans}
    results = tqdm(
        prefetch(hashed, pieces), "comparing clips", len(pieces), delay=2, leave=False, disable=None
    )
    for (span, _), result in zip(pieces, results, strict=True):
        hashes[span] += result
    return hashes


def _variety_of_recurring(hashes: Hashes) -> dict[int, int]:
    """The number of distinct values in each frame that more than one clip has."""
    first_in, variety = dict[int, Clip](), {}
    for span, own in hashes.items():
        for frame, each in zip(span.frames, own, strict=True):
            if first_in.setdefault(each, span.clip) is not span.clip and each not in variety:
                values = span.clip.read(range(frame, frame + 1))[0]
                variety[each] = max(
                    len(np.unique(plane[plane == plane])) for plane in np.moveaxis(values, -1, 0)
                )
    return variety


def _telling_alone(hashes: Hashes, variety: dict[int, int]) -> set[int]:
    """Varied frames, except a fixed background: that lasts, or has other neighbours wherever it stands."""
    before, after, lasting = collections.defaultdict(set), collections.defaultdict(set), set[int]()
    for own in hashes.values() if variety else ():
        runs = [(each, len(list(copies))) for each, copies in itertools.groupby(own)]
        lasting.update(each for each, length in runs if length > 2)
        for (earlier, _), (later, _) in itertools.pairwise(runs):
            after[earlier].add(later)
            before[later].add(earlier)

    def has_one_place(each: int) -> bool:
        neighbours = before[each] | after[each]
        at_another_stride = len(neighbours) <= 4 and any(other in variety for other in neighbours)
        return max(len(before[each]), len(after[each])) <= 1 or at_another_stride

    return {
        each
        for each, count in variety.items()
        if count > FEW_VALUES and each not in lasting and has_one_place(each)
    }
