import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.cli.main import main
from pfg_jax.cli.parser import parse
from pfg_jax.config.options import Options
from pfg_jax.config.presets import preset_names
from tests.support import ROOT, saved_run


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --config=demo --workdir=new --config.train.step=5", "did you mean train.steps?"),
        ("train --config=demo --workdir=new --config.train.steps=ten", "train.steps must be a whole number"),
        ("train --config=demo --workdir=new --config.train.batch_size=0", "batch_size must be at least 1"),
        ("train --config=demo --workdir=new --config.model.width=None", "model.width must be a whole number"),
        ("train --config=demo --workdir=new --config.model.gating.scales=9,10", "scales must be odd"),
        ("train --config=demo --workdir=new --config.model.dtype=half", "float32 or bfloat16"),
        ("train --config=demo --workdir=new --config.optimizer.learning_rate=nan", "a finite number"),
        ("train --config=dmeo --workdir=new", "neither a file nor a preset"),
        ("train --config=custom:unet --workdir=new", "'unet' is not registered; pass --plugin"),
        ("train --config=demo --workdir=new --config.train.loss=huber", "loss 'huber' is not registered"),
        ("train --config=demo --workdir=new --plugin=broken.py", "--plugin=broken.py: SyntaxError"),
        ("train --config=demo --workdir=new --plugin=absent", "No module named"),
        ("train --config=demo --workdir=new --config.data.name=mnist", "must be one of custom"),
        ("train --config=simvp_taxibj --workdir=new --config.model.depth=1", "at least 2"),
        ("train --workdir=new", "give --config"),
        ("train --workdir=pfgnet --config.seed=1", "seed was 0, now 1"),
        ("train --config=broken.py --workdir=new", "broken.py: SyntaxError"),
        ("train --config=custom --workdir=new", "--config.data.path"),
        ("train --config=custom --workdir=new --config.data.path=nowhere", "nowhere"),
        ("train --config=custom --workdir=new --config.data.path=damaged.npy", "damaged.npy"),
        ("train --config=demo --workdir=.", "not a run folder and is not empty"),
        ("train --config=demo", "--workdir"),
        ("eval --workdir=.", "is not a run folder"),
        ("eval --workdir=nowhere", "nowhere: does not exist"),
        ("eval --workdir=pfgnet --config.seed=1", "unrecognized arguments"),
        ("eval --workdir=pfgnet --data={data} --step=7", "no checkpoint of step 7; it keeps 20, 40"),
        ("predict --workdir=pfgnet --input={data} --output=broken.py", "is written as"),
        ("predict --workdir=pfgnet --input={data} --output=new.npy --horizon=0", "at least 1"),
        ("export --workdir=pfgnet --output=new.npz", "no residual option"),
        ("import --input=damaged.npy --workdir=new", "error"),
        ("analyze --workdir=pfgnet --spectrum=broken.py", "one number a line"),
    ],
)
def test_a_mistake_gives_one_line_before_any_compiling(tmp_path, monkeypatch, capsys, caplog, command, cause):
    _, data = saved_run(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.py").write_text("def get_config(:")
    (tmp_path / "damaged.npy").write_bytes(data.read_bytes()[:500])
    with jax.log_compiles():
        assert main([word.format(data=data) for word in command.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not [record for record in caplog.records if "Compiling" in record.getMessage()]
    assert not list(tmp_path.glob("new*"))


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("inspect --config=custom --config.data.path={data}", "train: 17 windows from 24 frames of 8x8x1"),
        ("summary --config=pfgnet_taxibj --config.model.depth=2", "525,946"),
        ("prepare --config=custom --config.data.path={data} --output=prepared", "prepared"),
        ("compare pfgnet", "best val/loss"),
    ],
)
def test_commands_print_their_result(tmp_path, monkeypatch, capsys, command, shown):
    _, data = saved_run(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main([word.format(data=data) for word in command.split()]) == 0
    assert shown in capsys.readouterr().out


def test_a_flag_beats_the_file_and_zero_is_a_value():
    typed = "--config.train.steps 0 --config.model.remat --config.data.path=2024 --config.data.range=-1,1"
    flags = parse(
        ["inspect", f"--config={ROOT}/configs/pfgnet_taxibj.py", *typed.split(), "--config.model.drop_path=0"]
    )
    options = Options.from_config(pfg.load_config(flags.config, flags.overrides))
    assert (options.train.steps, options.data.path, options.data.range) == (0, "2024", (-1.0, 1.0))
    assert (options.model["remat"], options.model["drop_path"]) == (True, 0.0)


def test_python_values_in_overrides_stay_what_they_are():
    values = {
        "data.path": Path("a b"),
        "data.crop": [np.int64(3), 4],
        "model.drop_path": np.float32(0.5),
        "data.range": np.array([0, 9]),
    }
    options = Options.from_config(
        pfg.load_config("custom", values | {"model.gating.cues": ["variance"], "train.steps": "7"})
    )
    assert (options.data.path, options.data.crop, options.data.range) == ("a b", (3, 4), (0, 9))
    assert (options.model["drop_path"], options.model["gating"]["cues"], options.train.steps) == (
        0.5,
        ["variance"],
        7,
    )
    with pytest.raises(pfg.InputError, match="data="):
        pfg.load_config("custom", {"data.path": np.zeros((9, 8, 8))})
    with pytest.raises(pfg.InputError, match="must be text"):
        Options.from_config(pfg.load_config("custom", {"data.variable": 5}))


@pytest.mark.parametrize("name", [*preset_names(), "custom:fgdfpn", "custom:simvp", "custom:tau"])
def test_every_preset_survives_json(name):
    options = Options.from_config(pfg.load_config(name))
    assert Options.from_config(options.to_json()) == options
    assert Options.from_config(options.to_config()) == options


@pytest.mark.parametrize("script", ["train.py", "eval.py", "predict.py"])
def test_help_loads_no_heavy_library(script):
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", script, "--help"], cwd=ROOT, capture_output=True, text=True
    )
    assert shown.returncode == 0 and "--workdir" in shown.stdout
    assert not {line.split("|")[-1].strip() for line in shown.stderr.splitlines()} & {"jax", "numpy", "flax"}
