"""One device, four devices, and two processes on loopback."""

import json
import shutil
import signal
import socket

import jax
import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.runs.folder import Run
from pfg_jax.sharding import describe_unused_capacity
from tests.support import finish, losses, saved, start, train_flags, waves

pytestmark = pytest.mark.xdist_group("devices")
SETTINGS = {"train__batch_size": 10, "train__steps": 6, "train__log_every": 1, "train__keep_checkpoints": 9}


def on_two_hosts(arguments, second=()):
    """Two processes of two devices each. `second` is a fault for the one that does not write."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        hosts = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=2"]
    module = "tests.training.faults" if second else "pfg_jax"
    return [
        start([*arguments, *hosts, "--process-id=0"], 2, no_proxy="127.0.0.1"),
        start([*second, *arguments, *hosts, "--process-id=1"], 2, module, no_proxy="127.0.0.1"),
    ]


def run_on(layout, arguments):
    processes = on_two_hosts(arguments) if layout == "hosts" else [start(arguments, layout)]
    return [finish(process) for process in processes]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("devices"), waves()
    frames[::3, :5] = np.nan  # So that devices hold unequal shares of the loss's denominator.
    data = saved(folder / "waves.npy", frames)
    for layout, described in [(1, "1 x CPU"), (4, "4 x CPU"), ("hosts", "4 x CPU on 2 hosts")]:
        lead, *others = run_on(layout, train_flags(data, folder / str(layout), **SETTINGS))
        assert f"device: {described}," in lead
        assert "kernels: none; they need an NVIDIA GPU" in lead
        assert not any("device:" in output for output in others)
        assert ("wastes 16.7% of the device capacity: 2 of 12 batch rows" in lead) == (layout != 1)
    return data, folder


@pytest.mark.parametrize(
    ("batch_size", "used_device_count", "device_count", "expected_parts"),
    [
        (8, 32, 32, ["wastes 75%", ": 24 of 32 batch rows are padding;", "batch_size=32 "]),
        (2, 2, 8, ["wastes 75%", ": 6 of 8 devices are idle;", "batch_size=8 "]),
        (5, 3, 4, ["wastes 37.5%", "1 of 4 devices are idle and 1 of 6 batch rows", "batch_size=8 "]),
        (7, 1, 4, ["wastes 75%", ": 3 of 4 devices are idle;", "batch_size=8 "]),
    ],
)
def test_unused_capacity_is_described(batch_size, used_device_count, device_count, expected_parts):
    description = describe_unused_capacity(batch_size, used_device_count, device_count)
    for part in expected_parts:
        assert part in description


def test_divisible_batch_has_no_unused_capacity():
    assert describe_unused_capacity(16, 4, 4) is None


def assert_same_losses(ours, workdir):
    np.testing.assert_allclose(list(ours), list(losses(workdir).values()), rtol=1e-5)


@pytest.mark.parametrize("layout", [4, "hosts"])
def test_losses_do_not_depend_on_the_devices(runs, layout):
    assert_same_losses(losses(runs[1] / str(layout)).values(), runs[1] / "1")


@pytest.mark.parametrize(("source", "layout"), [("hosts", 1), (1, 4), (4, "hosts")])
def test_a_checkpoint_resumes_on_another_layout(runs, tmp_path, source, layout):
    data, folder = runs
    copy = shutil.copytree(folder / str(source), tmp_path / "run")
    shutil.rmtree(copy / "checkpoints" / "6")
    assert "resuming at step 4" in run_on(layout, train_flags(data, copy, **SETTINGS))[0]
    assert_same_losses(losses(copy).values(), folder / "1")


def test_sigterm_to_one_process_saves_and_ends_both(runs, tmp_path):
    for process in on_two_hosts(train_flags(runs[0], tmp_path, **SETTINGS), second=("SIGTERM", 3)):
        finish(process, 128 + signal.SIGTERM)
    assert Run.open(tmp_path).checkpoints.steps()[-1] == 3


def test_a_loop_written_by_hand_under_pmap_agrees(runs):
    run, devices = Run.open(runs[1] / "1"), jax.devices("cpu")[:2]
    dataset, optimizer = (
        pfg.data.open_dataset(run.options.data),
        pfg.create_optimizer(run.options.optimizer, 6),
    )
    state = pfg.create_state(run.pipeline.model, optimizer, jax.random.key(0), run.pipeline.example)
    state, ours = jax.tree.map(lambda x: np.stack([x, x]), state), []
    step = jax.pmap(lambda *arguments: pfg.train_step(*arguments, axis_name="d"), "d", devices=devices)
    for number in range(6):
        clips = pfg.data.training_batch(dataset, seed=0, step=number, batch_size=10, rows=range(10)).frames
        clips = (
            ((clips - run.info.offset) / run.info.scale).astype(np.float32).reshape(2, 5, *clips.shape[1:])
        )
        state, logged = step(state, np.nan_to_num(clips[:, :, :2]), clips[:, :, 2:])
        ours.append(np.asarray(logged["loss"])[0])
    assert_same_losses(ours, run.path)


def test_101_clips_are_each_counted_once_on_any_devices(runs, tmp_path):
    clips = np.random.default_rng(0).random((101, 4, 8, 8, 1), np.float32)
    data, results = saved(tmp_path / "clips.npy", clips), []
    for layout in (1, 4, "hosts"):
        copy = shutil.copytree(runs[1] / "1", tmp_path / str(layout))
        run_on(layout, ["eval", f"--workdir={copy}", f"--data={data}"])
        results.append(json.loads(next(copy.glob("eval/*/metrics.json")).read_text()))
    for result in results:
        assert result["windows"] == 101
        repeat_last = np.mean((clips[:, 2:] - clips[:, 1:2]) ** 2, dtype=float)
        np.testing.assert_allclose(result["baselines"]["repeat_last"]["mse"], repeat_last, rtol=1e-6)
        for name, per_lead in result["per_lead"].items():
            np.testing.assert_allclose(per_lead, results[0]["per_lead"][name], rtol=1e-5)
