"""Runs the command line with a fault at an exact place: `python -m tests.training.faults FAULT STEP ...`."""

import os
import resource
import signal
import sys
from pathlib import Path

from pfg_jax.cli.main import main
from pfg_jax.runs import checkpoints
from pfg_jax.training.stepper import Stepper

fault, step, *arguments = sys.argv[1:]
take_steps, write_progress = Stepper.__call__, checkpoints.write_json


def stepping(self, state, batches):
    now = int(state.step) + 1
    if fault == "memory" and now in (int(step), 10 * int(step)):
        print(
            "peak",
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        )
    if now == int(step) and fault.startswith("SIG"):
        os.kill(os.getpid(), getattr(signal, fault))
    if now == int(step) and fault == "full-disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return take_steps(self, state, batches)


def saving(path: Path, progress):
    if fault == "kill-in-save" and progress["step"] == int(step):
        os.kill(os.getpid(), signal.SIGKILL)
    write_progress(path, progress)


Stepper.__call__, checkpoints.write_json = stepping, saving
sys.exit(main(arguments))
