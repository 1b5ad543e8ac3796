"""Kills training at random moments, and checks that it goes on to the unbroken result.

python -m tests.training.kills FOLDER local|bucket KILLS [SEED]

Half of the kills come at a random time, and half just before a random change to the run's files.
"""

import os
import random
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np

import pfg_jax as pfg
from pfg_jax.cli.main import main
from pfg_jax.runs.logs import read_log
from pfg_jax.runs.storage import located, names_in
from pfg_jax.training.stepper import Stepper
from tests import bucket
from tests.support import newest_arrays, saved, train_flags, waves

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def arm(rng, workdir):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    if rng.random() < 0.5:
        countdown = iter(range(rng.randrange(60), -1, -1))
        bucket.before_change[0] = lambda: next(countdown, 1) or die()
        sys.addaudithook(
            lambda event, about: event in CHANGES and workdir in str(about) and bucket.before_change[0]()
        )
        return
    take_steps, timer = Stepper.__call__, threading.Timer(rng.uniform(0, 0.5), die)

    def stepping(*arguments):
        result = take_steps(*arguments)
        if timer.ident is None:  # Counted from the first step, since compiling changes nothing.
            timer.start()
        time.sleep(0.02)
        return result

    Stepper.__call__ = stepping


def in_a_child(function):
    """Forked before JAX has started any thread, which saves importing it each time."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        os._exit(function() or 0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def kill_again_and_again(folder, kind, wanted, rng):
    os.environ["BUCKET_ROOT"] = str(folder / "objects")
    (folder / "objects").mkdir(parents=True)
    bucket.register()
    data, reference, kills, runs = saved(folder / "waves.npy", waves()), folder / "unbroken", 0, 0
    assert in_a_child(lambda: main(train_flags(data, reference))) == 0
    while kills < wanted:
        runs += 1
        workdir = f"gs://a-bucket/run{runs}" if kind == "bucket" else str(folder / f"run{runs}")

        def attempt(seed, workdir=workdir):
            if seed is not None:
                arm(random.Random(seed), workdir)
            return main(train_flags(data, workdir))

        def check(workdir=workdir):
            np.testing.assert_equal(newest_arrays(workdir), newest_arrays(reference))
            assert read_log(located(workdir)) == read_log(reference)
            assert pfg.load(workdir).step == pfg.load(reference).step
            assert not [name for name in names_in(located(workdir) / "checkpoints") if "damaged" in name]

        while status := in_a_child(lambda seed=rng.random() if kills < wanted else None: attempt(seed)):  # noqa: B008
            assert status == -signal.SIGKILL, status
            kills += 1
        assert in_a_child(check) == 0
    print(f"{kills} kills in {runs} run(s), each of which ended as the unbroken one")


if __name__ == "__main__":
    _ = pfg.train, pfg.load
    seed = int(sys.argv[4]) if sys.argv[4:] else 0
    kill_again_and_again(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), random.Random(seed))
