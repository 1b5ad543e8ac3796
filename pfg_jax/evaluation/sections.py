"""An evaluation's results as tables and curves."""

from typing import Any

import numpy as np

from pfg_jax.evaluation import paper
from pfg_jax.forecasting.baselines import BASELINES
from pfg_jax.forecasting.scoring import MODEL, OTHER
from pfg_jax.reporting.drawing import curves
from pfg_jax.reporting.report import Section
from pfg_jax.reporting.tables import Cell, Table

MOST_SEQUENCES_PLOTTED, MOST_CHANNELS_PLOTTED = 12, 8
UNITS = ((86400, "days"), (3600, "hours"), (60, "minutes"))
LABELS = {MODEL: "model", OTHER: "given forecast"} | {
    name: baseline.label for name, baseline in BASELINES.items()
}


def _forecasters(result: dict[str, Any]) -> dict[str, Any]:
    return {LABELS[who]: scores for who, scores in {"model": result, **result["baselines"]}.items()}


def scores(result: dict[str, Any]) -> Section:
    columns = _forecasters(result) | ({"paper": result["paper"]} if result.get("paper") else {})
    rows = [[name, *(column.get(name) for column in columns.values())] for name in result["per_lead"]]
    if "channels" in result:
        rows = [[f"{name}, all channels", *cells] for name, *cells in rows] + [
            [f"{name}, {channel}", *(each["channels"][channel][name] for each in columns.values())]
            for channel, own in result["channels"].items()
            for name in own["per_lead"]
        ]
    about = "Step {step:,}, on {windows:,} window(s) of {horizon} forecast frame(s).".format_map(result)
    notes = [f"Note: {note}" for note in result["notes"]]
    return Section("Scores", [about, *notes], Table(["score", *columns], rows))


def lead_times(result: dict[str, Any], names: list[str], seconds: float | None) -> Section:
    """`seconds` lie between two frames."""
    size, unit = next((s, u) for s, u in (*UNITS, (0, "frames")) if (seconds or 0) >= s)
    leads = [lead * ((seconds or 0) / size if size else 1) for lead in range(1, result["horizon"] + 1)]
    forecasters = _forecasters(result)
    panels = {
        name: {who: (leads, each["per_lead"][name]) for who, each in forecasters.items()} for name in names
    }
    if "channels" in result:
        panels = {
            f"{name}, {channel}": {
                who: (leads, each["channels"][channel]["per_lead"][name]) for who, each in forecasters.items()
            }
            for channel, own in list(result["channels"].items())[:MOST_CHANNELS_PLOTTED]
            for name in names
            if name in own
        } | {
            name: panel
            for name, panel in panels.items()
            if name not in next(iter(result["channels"].values()))
        }
    return Section("By lead time", pictures={"scores.png": curves(panels, f"{unit} ahead")})


def spectra(result: dict[str, Any], channel: str) -> Section:
    """Of the first channel, at the first and the last lead."""
    found = result["spectrum"]
    lines = {LABELS[who]: power for who, power in found["forecasts"].items() if who != "training_mean"}
    panels = {
        f"{channel}, frame {lead + 1}": {
            who: (found["wavelengths"][1:], np.add(power[lead][0][1:], 1e-30))
            for who, power in (lines | {"observed": found["observed"]}).items()
        }
        for lead in sorted({0, result["horizon"] - 1})
    }
    picture = curves(panels, "wavelength in pixels", log_x=True, log_y=True)
    about = "A forecast that lies below the observed power at short wavelengths is smoother than the truth."
    return Section("Power spectrum", [about], pictures={"spectrum.png": picture})


def sequences(result: dict[str, Any]) -> Section:
    header = ["sequence", "frames", "psnr", "ssim", "repeat psnr", "repeat ssim"]
    rows: list[list[Cell]] = []
    panels = {}
    for name, each in result["sequences"].items():
        frames = each["psnr_per_frame"]
        ours = (each[who][score] for who in ("model", "repeat_last") for score in ("psnr", "ssim"))
        theirs = (paper.sequence_scores(name) or (None, None)) if "paper" in result else ()
        rows.append([name, len(frames["frame"]), *ours, *theirs])
        panels[name] = {LABELS[who]: (frames["frame"], frames[who]) for who in ("model", "repeat_last")}
    header += ["paper psnr", "paper ssim"] if "paper" in result else []
    plotted = dict(list(panels.items())[:MOST_SEQUENCES_PLOTTED])
    lines = [f"The plot shows PSNR in dB for each frame of {len(plotted)} of {len(panels)} sequence(s)."]
    return Section(
        "By sequence", lines, Table(header, rows), {"psnr_per_frame.png": curves(plotted, "frame")}
    )
