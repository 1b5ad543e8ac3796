"""Training and import keep a user's files in a run directory."""

import shutil

import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.cli.main import main
from pfg_jax.runs import files, storage
from pfg_jax.runs.checkpoints import Checkpoints
from pfg_jax.runs.logs import Log
from pfg_jax.staging import staged
from tests.models.test_pfgnet import golden
from tests.ownership.support import (
    USER_CONTENT,
    assert_refused_without_changes,
    write_user_file,
)
from tests.support import SAVED_RUNS, saved_run, tiny_config, waves


def train_run(workdir, step_count=2):
    return pfg.train(tiny_config(None, train__steps=step_count), workdir, data=waves())


def save_checkpoints(directory):
    checkpoints = Checkpoints(directory)
    for step in (1, 2, 3):
        checkpoints.save(step, {"weights": {"kernel": np.ones(2)}})
    return checkpoints


@pytest.mark.parametrize("name", ["config.json", "data.json", "parameters.txt", "maps.npy"])
def test_unrelated_lock_does_not_expose_user_files(output_directory, tmp_path, name):
    write_user_file(output_directory / name)
    (output_directory / ".lock").write_bytes(b"")
    with assert_refused_without_changes(tmp_path, name):
        train_run(output_directory)


def test_user_lock_is_not_replaced(output_directory, tmp_path):
    write_user_file(output_directory / ".lock")
    with assert_refused_without_changes(tmp_path, ".lock"):
        train_run(output_directory)


@pytest.mark.parametrize("name", ["parameters.txt", "metrics.jsonl"])
def test_resuming_does_not_replace_user_file(tmp_path, name):
    workdir, _ = saved_run(tmp_path)
    (workdir / ".lock").touch()
    write_user_file(workdir / name)
    config = pfg.load(workdir).run.options.to_config()
    config.train.steps = 42
    with assert_refused_without_changes(workdir, name):
        pfg.train(config, workdir, data=SAVED_RUNS / "kelvin.npy")


def test_resuming_keeps_user_files(output_directory):
    train_run(output_directory)
    names = [
        "notes.txt",
        ".partial-download/archive.zip",
        ".partial-2020",
        "2020/notes.txt",
        "checkpoints/.partial-best",
        "checkpoints/best/notes.txt",
        "checkpoints/2/notes.txt",
        "tensorboard/notes.txt",
        "tensorboard/plugins/profile/trace.json",
        "tensorboard/events.out.tfevents.1700000000",
        "tensorboard/events.out.tfevents.1700000000.host",
    ]
    paths = [write_user_file(output_directory / name) for name in names]
    assert train_run(output_directory, 10).step == 10
    assert [path.read_bytes() for path in paths] == [USER_CONTENT] * len(paths)


def test_log_replaces_only_its_own_event_file(tmp_path):
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(tmp_path / "tensorboard")) as writer:
        writer.add_scalar("train/loss", 1.0, 1)
    (user_events,) = (tmp_path / "tensorboard").iterdir()
    user_events = user_events.rename(user_events.with_name("events.out.tfevents.1"))
    Log(tmp_path, None).write(1, {"train/loss": 1.0})
    (own_events,) = set(user_events.parent.iterdir()) - {user_events}
    own_events = own_events.rename(own_events.with_name("events.out.tfevents.2"))
    Log(tmp_path, 1)
    assert user_events.exists()
    assert not own_events.exists()


@pytest.mark.parametrize("is_legacy", [False, True])
def test_pruning_skips_checkpoint_with_user_file(output_directory, is_legacy):
    checkpoints = save_checkpoints(output_directory)
    for step in checkpoints.steps() if is_legacy else ():
        (checkpoints.path(step) / ".pfg_jax-checkpoint.json").unlink(missing_ok=True)
    write_user_file(checkpoints.path(1) / "weights" / "notes.txt")
    checkpoints.prune(1)
    assert checkpoints.steps() == [1, 3]


@pytest.mark.parametrize("run", ["format_1/pfgnet", "format_2/tau", "format_3/pfgcast"])
def test_released_checkpoints_are_pruned(tmp_path, run):
    checkpoints = Checkpoints(shutil.copytree(SAVED_RUNS / run / "checkpoints", tmp_path / "checkpoints"))
    checkpoints.save(60, {"weights": {"kernel": np.ones(2)}}, val_loss=0.0)
    checkpoints.prune(1)
    assert checkpoints.steps() == [60]


def test_abandoned_staging_directory_is_removed(tmp_path):
    with staged(tmp_path / "first" / "file") as partial:
        partial.touch()
        shutil.copytree(tmp_path / "first", tmp_path / "second")
    storage.remove_partial(tmp_path / "second")
    assert not list((tmp_path / "second").iterdir())


@pytest.mark.parametrize("interrupted_name", ["data.json", "run.json", "progress.json"])
def test_interrupted_import_does_not_block_rerun(output_directory, tmp_path, monkeypatch, interrupted_name):
    def write_or_interrupt(path, content):
        if path.name == interrupted_name:
            raise KeyboardInterrupt
        storage.write_bytes(path, content)

    np.savez(tmp_path / "weights.npz", **golden("b")["weights"])
    arguments = ["import", f"--input={tmp_path / 'weights.npz'}", f"--workdir={output_directory}"]
    with monkeypatch.context() as patch:
        patch.setattr(files, "write_bytes", write_or_interrupt)
        assert main(arguments) == 130
    assert main(arguments) == 0
    assert main(arguments) == 2
