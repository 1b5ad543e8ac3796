"""Buckets, damaged and vanishing checkpoints, and runs that cannot be written to."""

import os
import shutil

import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.cli.main import main
from pfg_jax.runs import checkpoints, folder
from pfg_jax.runs.storage import located, names_in
from pfg_jax.serving import forecaster
from tests import bucket
from tests.data.files import refused
from tests.support import assert_close, finish, saved_run, start, tiny_config, waves

RUN = "gs://a-bucket/runs/a"


@pytest.fixture
def objects(tmp_path, monkeypatch):
    (tmp_path / "objects").mkdir()
    monkeypatch.setenv("BUCKET_ROOT", str(tmp_path / "objects"))
    monkeypatch.chdir(tmp_path)
    bucket.register()


def test_a_run_lives_in_a_bucket(objects, tmp_path):
    pfg.train(tiny_config(None), RUN, data=waves())
    assert os.listdir(tmp_path) == ["objects"] and len(names_in(located(RUN) / "checkpoints")) <= 3
    assert pfg.evaluate(RUN, data=waves())["step"] == pfg.load(RUN).step
    assert (located(RUN) / "eval" / "report.html").exists() and "val/loss" in pfg.compare([RUN])
    pfg.train(tiny_config(None, train__steps=0, train__init_from=RUN), "next", data=waves())
    assert_close(pfg.load("next").variables, pfg.load(RUN).variables, 0)
    (located(RUN) / "checkpoints/12/training/manifest.ocdbt").write_bytes(b"?")
    assert pfg.train(None, RUN, data=waves()).step == 12
    assert (
        len([name for name in names_in(located(RUN) / "checkpoints") if name.startswith("damaged-12")]) == 1
    )


def test_in_a_bucket_the_earlier_of_two_writers_stops(objects):
    def take_over(_):
        (located(RUN) / folder.LOCK).write_bytes(b"another process")

    with pytest.raises(pfg.TrainingError, match="taken this run over"):
        pfg.train(tiny_config(None), RUN, data=waves(), callbacks=[take_over])
    assert folder.Run.open(RUN).checkpoints.steps() == [2]


@pytest.mark.parametrize(
    "command",
    [
        "train --config=demo --workdir=ftp://host/run",
        "predict --workdir={run} --input={data} --output=gs://a-bucket/next.nc",
        "predict --workdir={run} --input=gs://a-bucket/radar --output=next.nc",
        "export --workdir={run} --output=gs://a-bucket/model.jax",
    ],
)
def test_no_address_becomes_a_local_folder(objects, tmp_path, command, capsys):
    run, data = saved_run(tmp_path)
    assert main(command.format(run=run, data=data).split()) == 2
    assert "local" in capsys.readouterr().err and sorted(os.listdir()) == ["objects", "pfgnet"]


@pytest.mark.parametrize("kind", ["local", "bucket"])
def test_random_kills_lose_nothing(tmp_path, kind):
    assert "2 kills" in finish(start([tmp_path, kind, 2, 1], module="tests.training.kills"))


@pytest.mark.parametrize(("broken", "used"), [("20/progress.json", 40), ("40/weights/manifest.ocdbt", 20)])
def test_one_damaged_checkpoint_does_not_block_a_forecast(tmp_path, broken, used, caplog):
    workdir, data = saved_run(tmp_path)
    (workdir / "checkpoints" / broken).write_text("{")
    assert f"from step {used}" in pfg.predict(workdir, data, tmp_path / "next.npy")[-1]
    assert "is damaged" in caplog.text and f"using step {used}" in caplog.text
    shutil.rmtree(workdir / "checkpoints" / str(used))
    with refused("is damaged"):
        pfg.load(workdir)


def test_a_checkpoint_that_is_pruned_while_it_is_read_is_not_called_damaged(tmp_path, monkeypatch, caplog):
    workdir, original = saved_run(tmp_path)[0], checkpoints._checkpointer

    def pruning():
        shutil.rmtree(workdir / "checkpoints" / "40", ignore_errors=True)
        return original()

    monkeypatch.setattr(checkpoints, "_checkpointer", pruning)
    assert pfg.load(workdir).step == 20 and "damaged" not in caplog.text


def test_a_run_that_cannot_be_written_to_is_still_scored(tmp_path, capsys, caplog):
    workdir, data = saved_run(tmp_path)
    (workdir / "eval").write_text("In the way, as permissions would be for anyone but root.")
    flags = ["eval", f"--workdir={workdir}", f"--data={data}"]
    assert main(flags) == 0 and "psnr" in capsys.readouterr().out and "--output" in caplog.text
    assert (
        main([*flags, f"--output={tmp_path / 'scores'}"]) == 0 and (tmp_path / "scores/metrics.json").exists()
    )
    assert main([*flags, f"--output={tmp_path}"]) == 2


def test_a_long_forecast_goes_in_legs_and_shows_its_progress(tmp_path, monkeypatch):
    workdir, data = saved_run(tmp_path)
    past, counted = np.load(data)[:2], []
    past[:, 3, 3] = np.nan
    whole = pfg.load(workdir)(past, 29)
    monkeypatch.setattr(forecaster, "LEG_PIXELS", 1)
    monkeypatch.setattr(forecaster.tqdm, "update", lambda _, frames: counted.append(frames))
    np.testing.assert_allclose(pfg.load(workdir)(past, 29), whole, atol=1e-3)
    assert counted == [12, 12, 12]


def test_an_export_says_which_jax_made_it(tmp_path, capsys):
    import jax

    assert main(["export", f"--workdir={saved_run(tmp_path)[0]}", f"--output={tmp_path / 'a.jax'}"]) == 0
    assert f"jax_{jax.__version__}".encode() in (tmp_path / "a.jax").read_bytes()
    assert f"jax {jax.__version__}" in capsys.readouterr().out
