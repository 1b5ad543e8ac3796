"""Weights in from PyTorch, and models out."""

import subprocess
import sys

import numpy as np
import pytest

import pfg_jax as pfg
from pfg_jax.cli.main import main
from pfg_jax.models.state_dicts import reverse_channels
from pfg_jax.serving.exporting import export
from tests.models import test_simvp
from tests.models.test_pfgnet import golden
from tests.support import assert_close, saved, saved_run

WITHOUT_THIS_PACKAGE = """
import sys
sys.modules.update(pfg_jax=None, flax=None)
import jax, numpy as np
model = jax.export.deserialize(bytearray(open("model.jax", "rb").read()))
past = np.load("past.npy")
np.save("future.npy", np.concatenate([model.call(past[:1]), model.call(past[1:])]))
"""


@pytest.mark.parametrize("model", ["pfgnet", "fgdfpn"])
def test_an_artefact_gives_the_run_s_forecast_at_any_batch_size_without_this_package(tmp_path, model):
    workdir, data = saved_run(tmp_path, model)
    past = np.tile(np.load(data)[:8].reshape(4, 2, 8, 8, 1), (1, 1, 1, 2, 1))  # Wider than PFGNet's tile.
    past[0, 0, 0, 0] = np.nan
    np.save(tmp_path / "past.npy", past)
    export(workdir, tmp_path / "model.jax", horizon=3, size=(8, 16))
    subprocess.run([sys.executable, "-c", WITHOUT_THIS_PACKAGE], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "future.npy") - 285, pfg.load(workdir)(past, horizon=3) - 285, 1e-4)


def import_flags(source, workdir, *more):
    return ["import", f"--input={source}", f"--workdir={workdir}", *more]


def test_imported_weights_forecast_as_the_authors_and_export_unchanged(tmp_path):
    reference = golden("b")
    np.savez(tmp_path / "in.npz", **reference["weights"])
    assert main(import_flags(tmp_path / "in.npz", tmp_path / "run")) == 0
    forecast = pfg.load(tmp_path / "run")
    assert_close(forecast.forecast_checked(reference["input"], 7), reference["output"])
    as_bytes = np.random.default_rng(0).integers(0, 256, reference["input"].shape, np.uint8)
    assert_close(forecast(as_bytes, 7), 255 * forecast(as_bytes / 255, 7))
    result = pfg.evaluate(
        tmp_path / "run", data=saved(tmp_path / "clips.npy", np.tile(as_bytes[0], (2, 1, 1, 1)))
    )
    assert set(result["baselines"]) == {"repeat_last", "advection"}

    export(tmp_path / "run", tmp_path / "out.npz")
    np.testing.assert_equal(dict(np.load(tmp_path / "out.npz")), reference["weights"])
    assert main(import_flags(tmp_path / "in.npz", tmp_path / "run")) == 2


def test_weights_for_bgr_frames_are_turned_for_rgb():
    reference = golden("a")
    turned = pfg.from_torch(reverse_channels(reference["weights"]))
    assert_close(pfg.rollout(*turned, reference["input"][..., ::-1], 4), reference["output"][..., ::-1])


def test_a_lightning_checkpoint_goes_in_and_a_pth_comes_out(tmp_path):
    torch, weights = pytest.importorskip("torch"), golden("a")["weights"]
    tensors = {f"model.{name}": torch.tensor(value) for name, value in weights.items()}
    torch.save({"epoch": 3, "state_dict": tensors}, tmp_path / "best.ckpt")
    assert main(import_flags(tmp_path / "best.ckpt", tmp_path / "run", "--config=pfgnet_taxibj")) == 0
    export(tmp_path / "run", tmp_path / "out.pth")
    np.testing.assert_equal({k: v.numpy() for k, v in torch.load(tmp_path / "out.pth").items()}, weights)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def test_pickled_objects_are_never_loaded_and_damage_is_named(tmp_path, capsys):
    torch = pytest.importorskip("torch")
    torch.save({"state_dict": {}, "scheduler": Touch(tmp_path / "ran")}, tmp_path / "last.ckpt")
    assert main(import_flags(tmp_path / "last.ckpt", tmp_path / "run")) == 2
    assert "save the bare weights" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists() and not (tmp_path / "run").exists()
    (tmp_path / "cut.pth").write_bytes((tmp_path / "last.ckpt").read_bytes()[:300])
    assert main(import_flags(tmp_path / "cut.pth", tmp_path / "run")) == 2
    assert "cut.pth: is damaged" in capsys.readouterr().err


def test_openstl_s_tau_goes_in_forecasts_as_there_and_comes_out(tmp_path):
    reference = test_simvp.golden("tau")
    np.savez(tmp_path / "in.npz", **reference["weights"])
    assert main(import_flags(tmp_path / "in.npz", tmp_path / "run")) == 0
    assert_close(
        pfg.load(tmp_path / "run").forecast_checked(reference["input"], reference["output"].shape[1]),
        reference["output"],
    )
    export(tmp_path / "run", tmp_path / "out.npz")
    np.testing.assert_equal(
        dict(np.load(tmp_path / "out.npz")), pfg.to_torch(*pfg.from_torch(reference["weights"]))
    )
