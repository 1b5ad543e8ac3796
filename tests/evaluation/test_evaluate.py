import csv
import json
import re

import numpy as np
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import pfg_jax as pfg
from pfg_jax.evaluation.compare import compare
from pfg_jax.reporting.tables import Table
from tests.data.files import save_images
from tests.support import saved_run, tiny_config, waves

HOSTILE = "=1+1 <b onclick=x>$\\frac$ a|b"


def test_scores_equal_those_of_the_forecasts_and_nothing_is_overwritten(tmp_path):
    workdir, data = saved_run(tmp_path)
    result, forecast = pfg.evaluate(workdir, data=data, thresholds=[288]), pfg.load(workdir)
    windows = np.moveaxis(np.lib.stride_tricks.sliding_window_view(np.load(data), 4, 0), -1, 1)
    past, truth = windows[:, :2], windows[:, 2:].astype(float)
    forecasts = {
        "repeat_last": past[:, 1:],
        "training_mean": forecast.run.info.mean_frame,
        "model": forecast(past),
    }
    for who, future in forecasts.items():
        scores, errors = result["baselines"].get(who, result), future - truth
        np.testing.assert_allclose(scores["per_lead"]["mse"], (errors**2).mean((0, 2, 3, 4)), rtol=1e-4)
        np.testing.assert_allclose(scores["rmse"], np.sqrt((errors**2).mean()), rtol=1e-4)
        np.testing.assert_allclose(scores["mae_frame"], 64 * abs(errors).mean(), rtol=1e-4)
        either, both = (future >= 288) | (truth >= 288), (future >= 288) & (truth >= 288)
        np.testing.assert_allclose(scores["csi_288"], both.sum() / either.sum(), rtol=1e-3)
    assert "psnr_published" not in result

    pfg.evaluate(workdir, data=data, step=20, thresholds=[288])
    stored = sorted(json.loads(file.read_text())["step"] for file in workdir.glob("eval/*/metrics.json"))
    assert stored == [20, 40]
    assert Image.open(next(workdir.glob("eval/*/forecast.gif"))).n_frames == 4


def test_the_sequence_protocol_rounds_to_8_bits_and_counts_each_sequence_once(tmp_path):
    sequences = {"foreman_cif": waves(9, 10, 12), HOSTILE: waves(4, 9, 9) ** 3}
    sequences = {name: (255 * frames).astype(np.uint8) for name, frames in sequences.items()}
    for name, frames in (sequences | {"../train": (255 * waves(30)).astype(np.uint8)}).items():
        save_images((tmp_path / "mpeg" / name).resolve(), frames[..., 0])
    protocol = {
        "eval__per_sequence": True,
        "eval__paper": "mpeg",
        "data__out_frames": 1,
        "train__batch_size": 1,
    }
    pfg.train(tiny_config(tmp_path / "train", "fgdfpn", train__steps=3, **protocol), tmp_path / "run")
    result, forecast = pfg.evaluate(tmp_path / "run", data=tmp_path / "mpeg"), pfg.load(tmp_path / "run")

    expected = []
    for frames in sequences.values():
        futures = (
            forecast(np.stack([frames[:-2], frames[1:-1]], 1))[:, 0].clip(0, 255).round().astype(np.uint8)
        )
        pairs = list(zip(frames[2:, ..., 0], futures[..., 0], strict=True))
        expected.append(
            [np.mean([f(*pair) for pair in pairs]) for f in (peak_signal_noise_ratio, structural_similarity)]
        )
    np.testing.assert_allclose([result["psnr"], result["ssim"]], np.mean(expected, 0), rtol=1e-4)

    (folder,) = (tmp_path / "run" / "eval").iterdir()
    rows = {
        row["sequence"]: row for row in csv.DictReader((folder / "sequences.csv").read_text().splitlines())
    }
    assert set(rows) == {"foreman_cif", "'" + HOSTILE}
    assert rows["foreman_cif"]["paper psnr"] == "33.07"
    page = (folder / "report.html").read_text()
    assert "<b " not in page and "&lt;b onclick" in page
    assert {address[:11] for address in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}


def test_a_benchmark_run_lays_the_paper_beside_its_scores(tmp_path, capsys):
    digits = {
        "data__name": "drawn_digits",
        "data__scaling": "unit",
        "data__val_clips": 2,
        "data__test_clips": 2,
    }
    pfg.train(tiny_config(None, train__steps=0, eval__paper="mmnist", model__depth=0, **digits), tmp_path)
    result = pfg.evaluate(tmp_path)
    assert json.loads((tmp_path / "eval" / "metrics.json").read_text())["mse_frame"] == result["mse_frame"]
    assert result["psnr_published"] > 24 and result["ssim_published"] > result["ssim"]
    assert not result["comparable"]
    assert re.search(r"mse_frame .* 15\.2\n", capsys.readouterr().out)


def test_compare_shows_only_the_settings_that_differ(tmp_path):
    first, second = saved_run(tmp_path)[0], saved_run(tmp_path / HOSTILE)[0]
    config = json.loads((second / "config.json").read_text())
    config["model"]["gating"]["fixed_beta"] = -1.0
    (second / "config.json").write_text(json.dumps(config))
    (first / "eval").mkdir()
    (first / "eval" / "metrics.json").write_text('{"mse": 0.25}')
    compare([first, second], tmp_path / "out")
    header, *rows = csv.reader((tmp_path / "out" / "compare.csv").read_text().splitlines())
    assert header == ["run", "model.gating.fixed_beta", "best val/loss", "mse"]
    assert [(row[1], row[3]) for row in rows] == [("None", "0.25"), ("-1.0", "")]
    assert Image.open(tmp_path / "out" / "curves.png").width > 500


def test_text_stays_text_in_markdown_and_in_a_terminal():
    table = Table(["run_name"], [["*a*|<i>\n\x1b[2J"]])
    assert table.markdown().splitlines()[2].strip("| ") == r"\*a\*\|\<i\>\\n\\x1b\[2J"
    assert "\x1b" not in table.terminal()
