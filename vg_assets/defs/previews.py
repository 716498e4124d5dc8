"""The `previews` asset, and what Dagster itself shows of it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from vg_assets.defs import markdown, metadata
from vg_assets.defs.assets import asset_spec, current_version, define
from vg_assets.defs.scope import GPU_POOL, Scope, explorer_url
from vg_assets.pipeline.build import Build
from vg_assets.review.previews import CODE_VERSION, Review, review_version
from vg_assets.review.report import data_url
from vg_assets.store.keys import digest

SHOWN_ROWS = 4
SHOWN_CHARACTERS = 200
COLUMNS = [
    dg.TableColumn("id", "str", metadata.COLUMNS["id"]),
    dg.TableColumn("caption", "str", metadata.COLUMNS["caption"]),
    dg.TableColumn("files", "list[str]", "What the encoders were given, and the reconstructions."),
    dg.TableColumn("notes", "list[str]", "What could not be shown, and why."),
]


def previews_asset(scope: Scope) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        with build.split.store.in_use():
            version = current_version(build)
            review = review_version(build, version)
            thumbnails = _thumbnails(review)
        plots = (_image(title, svg.encode(), ".svg") for title, svg in review.plots.items())
        shown: dict[str, Any] = metadata.counts(len(review.previews), review.folder) | {
            "dagster/column_schema": dg.TableSchema(COLUMNS),
            "version": version.name,
            "report": explorer_url(scope.name, build.split.name, version.name, "report"),
            "report path": dg.MetadataValue.path(review.report),
            **({"thumbnails": dg.MetadataValue.md(thumbnails)} if thumbnails else {}),
            "plots": dg.MetadataValue.md(" ".join(plots)),
        }
        content = digest(version.name, [(preview.key, preview.files) for preview in review.previews])
        yield dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(content))

    description = (
        "One row is a sampled clip as the encoders saw it, beside its reconstruction from the stored latents. "
        "The version's report lies next to them."
    )
    version = digest(CODE_VERSION, scope.dataset.preview_rows, scope.dataset.preview_latents_only)
    spec = asset_spec(scope, "previews", description, ["training_set"], version)
    return define(scope, "previews", [spec], body, pool=GPU_POOL)


def _thumbnails(review: Review) -> str:
    """Every materialization stores these in Dagster's database, so they are few and small."""
    parts = []
    for preview in sorted(review.previews[:SHOWN_ROWS], key=lambda preview: preview.line):
        parts.append(f"**{_literal(preview.id)}** &mdash; {_literal(preview.caption)}")
        if name := preview.file_of("strip") or preview.file_of("mel"):
            parts.append(_image("preview", (review.folder / name).read_bytes(), ".jpg"))
        parts += map(_literal, preview.notes)
    return "\n\n".join(parts)


def _image(title: str, content: bytes, suffix: str) -> str:
    return f"![{title}]({data_url(content, suffix)})"


def _literal(text: str) -> str:
    text = " ".join(text.split())
    return markdown.literal(text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "...")
