"""What is known of a run's frames at any time: the clock, each pixel's usual course, and static fields."""

import dataclasses
from typing import Any

import numpy as np

from pfg_jax.data.clips import shape_text
from pfg_jax.data.matching import same_place
from pfg_jax.data.meaning import Meaning
from pfg_jax.data.spans import Span
from pfg_jax.data.times import DAY
from pfg_jax.errors import InputError

DAYS_A_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
Wave = tuple[str, int]  # A cycle, and how many periods fit in it.


def period(cycle: str, calendar: str) -> float:
    return DAY * {"day": 1, "week": 7, "year": DAYS_A_YEAR.get(calendar, 365.2425)}[cycle]


@dataclasses.dataclass(frozen=True)
class Context:
    waves: tuple[Wave, ...] = ()
    has_usual: bool = False
    static_fields: int = 0
    # [H, W, maps]: the static fields, standardised; then for each channel its mean, and its weight on the
    # sine and the cosine of each wave, in units.
    maps: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        return {"waves": self.waves, "has_usual": self.has_usual, "static_fields": self.static_fields}

    def clock(self, times: np.ndarray, newest: int, calendar: str) -> np.ndarray | None:
        """[waves, 2]: the phase at `times[newest]` and its step a frame, in turns. NaN if unknown."""
        if not self.waves:
            return None
        if len(times) < 2:
            return np.full((len(self.waves), 2), np.nan, np.float32)
        periods = np.array([period(cycle, calendar) / order for cycle, order in self.waves])
        step = (times[-1] - times[0]) / (len(times) - 1)
        return np.stack([times[newest] / periods % 1, step / periods], -1).astype(np.float32)

    def clock_of(self, span: Span | None, newest: int) -> np.ndarray | None:
        return (
            self.clock(span.times, newest, span.clip.meaning.calendar)
            if span
            else self.clock(np.empty(0), 0, "")
        )

    def maps_for(
        self, size: tuple[int, ...], given: Meaning | None = None, trained: Meaning | None = None
    ) -> np.ndarray | None:
        """For frames of another place, the usual course is that of the training grid as a whole."""
        is_elsewhere = given is not None and trained is not None and not same_place(given, trained)
        if self.maps is None or (self.maps.shape[:2] == size and not is_elsewhere):
            return self.maps
        if self.static_fields:
            raise InputError(
                f"frames of {shape_text(size)} do not lie on the grid of the run's static fields, "
                f"which is {shape_text(self.maps.shape[:2])}{' and elsewhere' * is_elsewhere}"
            )
        return np.broadcast_to(self.maps.mean((0, 1)), (*size, self.maps.shape[2]))
