"""What a reader is told."""

import dataclasses
from pathlib import Path

import numpy as np

from pfg_jax.data.calibration import Calibration
from pfg_jax.data.clips import some_of
from pfg_jax.data.info import DataInfo
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.spool import Spool
from pfg_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Request:
    options: DataOptions
    run: DataInfo | None = None  # the trained run that the frames are for
    # Its number of channels, if the files are not its own. That settles layouts which are ambiguous.
    channels: int | None = None
    is_static: bool = False  # whether single maps are wanted, and not frames
    spool: Spool = dataclasses.field(default_factory=Spool)
    skipped: list[str] = dataclasses.field(default_factory=list)  # files that hold no frames to use

    @classmethod
    def for_run(cls, options: DataOptions, run: DataInfo | None) -> "Request":
        """For other files than those that the run was trained on."""
        return cls(run.reading_as_trained(options), run, run.frame_shape[2]) if run else cls(options)

    def notes(self) -> list[str]:
        return [f"not used, as they hold other things: {some_of(self.skipped)}"] if self.skipped else []

    def calibration(
        self, path: Path, stored: np.dtype, declared: Calibration | None = None, is_scaled: bool = False
    ) -> Calibration | None:
        """What the file declares, with what the options add. `is_scaled` if its reader already did that."""
        asked = Calibration(self.options.gain, self.options.offset, self.options.fill_values)
        is_scaled = is_scaled or bool(declared and declared.rescales)
        if asked.rescales and is_scaled and self.channels is None:
            raise InputError(f"{path}: declares its own scaling; leave out {flag('gain')} and offset")
        trained_on_counts = self.channels and self.run and self.run.meaning and self.run.meaning.stored_whole
        if asked.rescales and (is_scaled or (trained_on_counts and stored.kind == "f")):
            return declared  # The options describe the training files' counts, and these are in units.
        if declared:
            scaling = asked if asked.rescales else declared
            asked = Calibration(
                scaling.gain, scaling.offset, declared.missing + asked.missing, declared.no_echo
            )
        return None if asked == Calibration() else asked
