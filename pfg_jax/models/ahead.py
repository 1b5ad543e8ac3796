"""What a model may know beyond the past frames: inputs known ahead, and the traits of its data."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


class Ahead(NamedTuple):
    """On the model's scale. Time runs over the past frames and then over those to forecast."""

    # Sines and cosines of the time of day, week and year. Zero where a cycle is unknown.
    clock: Float[Array, "B time clock"] | None = None
    usual: Float[Array, "B time H W C"] | None = None  # Each pixel's usual value at that time.
    static: Float[Array, "B H W fields"] | None = None
    known: Float[Array, "B time H W known"] | None = None  # The channels whose future is given.


@dataclasses.dataclass(frozen=True)
class Channel:
    """On the model's scale."""

    floor: float | None = None  # A bound that its values never pass, such as zero for rain or kelvin.
    is_patchy: bool = False  # Whether it lies mostly near that floor, as rain and traffic do.
    change: float = 1.0  # The usual size of its change from one frame to the next.


@dataclasses.dataclass(frozen=True)
class Traits:
    """What the training data is like."""

    channels: tuple[Channel, ...] = ()
    moves: bool = True  # Whether advection forecasts it better than persistence does.
    size: tuple[int, int] = (256, 256)  # Of the frames that are trained on.
    has_places: bool = False  # Whether a pixel is the same place in all of them, and has its own ways.
    # How many of each input known ahead there are:
    clock: int = 0
    usual: int = 0
    static: int = 0
    known: int = 0

    def completed(self, ahead: Ahead | None, past: Array, out_frames: int) -> Ahead:
        """With zeros for whatever the data has and was not given."""
        batch, count, *size, _ = past.shape
        timed = batch, count + out_frames
        shapes = timed, (*timed, *size), (batch, *size), (*timed, *size)
        fields = zip(ahead or Ahead(), shapes, (self.clock, self.usual, self.static, self.known), strict=True)
        return Ahead(
            *(jnp.zeros((*shape, n)) if given is None and n else given for given, shape, n in fields)
        )

    def channel(self, index: int) -> Channel:
        return self.channels[index] if self.channels else Channel()
