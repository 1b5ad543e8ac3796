"""The comparison as a picture."""

from pathlib import Path

from pfg_jax.ownership import append_trailer, check_file_replaceable
from pfg_jax.reporting.drawing import grid, png
from pfg_jax.staging import staged

OURS = "pfg_jax"


def write_chart(path: Path, times: dict[str, dict[str, float]], title: str) -> None:
    """A panel for each row, with a bar for each set-up's milliseconds."""
    columns = min(len(times), 2)
    figure, axes = grid(-(-len(times) // columns), columns, (4.8, 1.9), margin=(0, 0.4))
    for each, (name, row) in zip(axes.flat, times.items(), strict=False):
        bars = each.barh(
            list(row), list(row.values()), color=["C0" if who.startswith(OURS) else "0.7" for who in row]
        )
        each.bar_label(bars, fmt=lambda value: f" {value:,.{0 if value >= 100 else 2}f} ms")
        each.set(title=name, xticks=[], xlim=(0, 1.3 * max(row.values())))
        each.spines[["top", "right", "bottom"]].set_visible(False)
        each.invert_yaxis()
    for each in axes.flat[len(times) :]:
        each.set_visible(False)
    figure.suptitle(f"{title}; shorter is faster")
    with staged(path, overwrite=True) as partial:
        partial.write_bytes(png(figure))
        append_trailer(partial)
        check_file_replaceable(path)
