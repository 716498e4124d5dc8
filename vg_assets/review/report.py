"""One page about a version, with everything that it shows inside it."""

import base64
from pathlib import Path

from vg_assets.review.choice import Preview
from vg_assets.review.figures import duration, latent_figures, spread_plots, time_figures
from vg_assets.review.footage import measure_footage
from vg_assets.review.plots import TEMPLATES, bar_plot
from vg_assets.stages.split import Split
from vg_assets.store.published import PublishedRows
from vg_assets.store.store import size_text

EXAMPLES_A_REASON = 3
MEDIA_TYPES = {".mp4": "video/mp4", ".flac": "audio/flac", ".jpg": "image/jpeg", ".svg": "image/svg+xml"}


def data_url(content: bytes, suffix: str) -> str:
    return f"data:{MEDIA_TYPES[suffix]};base64,{base64.b64encode(content).decode()}"


def make_report(
    split: Split, published: PublishedRows, previews: list[Preview], outliers: list[Preview], folder: Path
) -> tuple[str, dict[str, str]]:
    """The page, and its plots by title. `folder` has the files of `previews` and `outliers`."""
    manifest = published.version.manifest
    counts = {"kept": manifest.rows, **manifest.rejected_by_reason}
    rows = {"Rows": bar_plot("Rows kept and rejected", counts)}
    spreads, time = spread_plots(published), time_figures(manifest)
    latents = latent_figures(split.folder, published)
    page = TEMPLATES.get_template("report.html").render(
        manifest=manifest,
        size=size_text(published.version.size_bytes),
        rows=rows,
        rejected=published.rejected[["id", "reason", "detail"]]
        .groupby("reason")
        .head(EXAMPLES_A_REASON)
        .to_dict("records"),
        spreads=spreads,
        footage=measure_footage(split.store, published),
        duration=duration,
        latents=latents,
        outliers=outliers,
        time=time,
        previews=sorted(previews, key=lambda preview: preview.line),
        beside=sorted(file.name for file in folder.iterdir() if file.is_file()),
        embed=lambda name: data_url((folder / name).read_bytes(), Path(name).suffix),
    )
    return page, (latents["plots"] if latents else {}) | rows | spreads | time["plots"]
