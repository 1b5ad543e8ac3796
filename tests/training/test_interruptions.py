"""Real processes, really killed."""

import re
import signal

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from pfg_jax.runs.folder import Run
from pfg_jax.runs.logs import read_log
from tests.support import finish, newest_arrays, saved, start, train_flags, waves

pytestmark = pytest.mark.xdist_group("interruptions")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    data = saved(folder / "waves.npy", waves())
    finish(start(train_flags(data, folder / "run")))
    return data, folder / "run"


def with_fault(fault, step, flags):
    return start([fault, step, *flags], module="tests.training.faults")


def event_steps(workdir, tag):
    steps = []
    for file in (workdir / "tensorboard").iterdir():
        rest = file.read_bytes()
        while rest:
            length = int.from_bytes(rest[:8], "little")
            event, rest = Event.FromString(rest[12 : 12 + length]), rest[16 + length :]
            steps += [event.step for value in event.summary.value if value.tag == tag]
    return steps


def assert_same_run(workdir, reference):
    np.testing.assert_equal(newest_arrays(workdir), newest_arrays(reference))
    assert read_log(workdir) == read_log(reference)
    assert Run.open(workdir).checkpoints.best() == Run.open(reference).checkpoints.best()
    assert event_steps(workdir, "train/loss") == [5, 10, 12]
    assert not list(workdir.rglob(".partial*"))


def test_a_run_killed_again_and_again_ends_bit_for_bit_like_an_unbroken_one(unbroken, tmp_path):
    data, reference = unbroken
    flags = train_flags(data, tmp_path)
    for fault, step in [("SIGKILL", 1), ("kill-in-save", 6), ("SIGKILL", 12)]:
        finish(with_fault(fault, step, flags), -signal.SIGKILL)
    assert "resuming at step" in finish(start(flags))
    assert_same_run(tmp_path, reference)


def test_sigterm_and_ctrl_c_save_the_very_step_and_resume_bit_for_bit(unbroken, tmp_path):
    data, reference = unbroken
    flags = train_flags(data, tmp_path)
    for name, step in [("SIGTERM", 3), ("SIGINT", 7)]:
        finish(with_fault(name, step, flags), 128 + getattr(signal, name))
        assert Run.open(tmp_path).checkpoints.steps()[-1] == step
    finish(start(flags))
    assert_same_run(tmp_path, reference)


def test_a_failed_save_is_an_error_and_leaves_the_earlier_checkpoints_whole(unbroken, tmp_path):
    data, _ = unbroken
    output = finish(with_fault("full-disk", 5, train_flags(data, tmp_path, train__log_every=0)), 1)
    assert "error: saving step" in output.splitlines()[-1] and "Traceback" not in output
    checkpoints = Run.open(tmp_path).checkpoints
    assert checkpoints.steps()[-1] <= 4
    assert all(checkpoints.load(step, "training")[0]["step"] == step for step in checkpoints.steps())


def test_host_memory_is_flat_over_a_run_ten_times_as_long(unbroken, tmp_path):
    flags = train_flags(
        unbroken[0], tmp_path, train__steps=2000, train__val_every=50, train__checkpoint_every=50
    )
    short, long = map(int, re.findall(r"peak (\d+)", finish(with_fault("memory", 200, flags))))
    assert long - short < 30e6


def test_a_disk_that_fills_between_checkpoints_ends_the_run_with_one_line(unbroken, tmp_path):
    rarely = {
        "train__val_every": 0,
        "train__checkpoint_every": 0,
        "train__log_every": 1,
        "train__steps": 2000,
    }
    output = finish(with_fault("full-disk", 5, train_flags(unbroken[0], tmp_path, **rarely)), 1)
    assert "error: training stops, as its log" in output.splitlines()[-1] and "Traceback" not in output
