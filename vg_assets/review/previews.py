"""A version's `previews/` and `report.html`: kept if they are there, else linked from earlier ones or made."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vg_assets.pipeline.build import Build
from vg_assets.recipes.video import VIDEO
from vg_assets.review.choice import Preview, choose_outliers, choose_previews
from vg_assets.review.files import GRID, LATENTS, OUTLIER, write_captions
from vg_assets.review.pictures import MEL, STRIP
from vg_assets.review.report import make_report
from vg_assets.store.disk import commit_folder, link_or_copy, read_json, replacing, write_json
from vg_assets.store.keys import digest
from vg_assets.store.published import PublishedRows
from vg_assets.store.splits import PREVIEWS, REPORT
from vg_assets.store.version import Version

log = logging.getLogger(__name__)

CODE_VERSION = 2
"""Raise it when previews or reports that exist should be made again."""
CONTENTS = "contents.json"


@dataclass(frozen=True)
class Review:
    """What lies in a version's `previews/`. `plots` maps a title to its SVG."""

    folder: Path
    settings: list[Any]
    previews: list[Preview]
    outliers: list[Preview]
    plots: dict[str, str]

    @classmethod
    def open(cls, folder: Path) -> "Review | None":
        """None unless it is whole, and of this release's making."""
        found = read_json(folder / CONTENTS)
        if not found or found["code_version"] != CODE_VERSION:
            return None
        if not all((folder / name).is_file() for name in found["files"]):
            return None
        previews, outliers = ([Preview(**row) for row in found[name]] for name in ("previews", "outliers"))
        return cls(folder, found["settings"], previews, outliers, found["plots"])

    def save(self) -> None:
        files = sorted(
            str(file.relative_to(self.folder)) for file in self.folder.rglob("*") if file.is_file()
        )
        contents = {"code_version": CODE_VERSION, "settings": self.settings, "files": files}
        rows = {"previews": list(map(asdict, self.previews)), "outliers": list(map(asdict, self.outliers))}
        write_json(self.folder / CONTENTS, contents | rows | {"plots": self.plots})

    @property
    def report(self) -> Path:
        return self.folder.with_name(REPORT)


def review_version(build: Build, version: Version) -> Review:
    """Call inside `store.in_use()`. The report is written last, so it stands for the whole."""
    target = build.split.folder.reports(version) / PREVIEWS
    settings = [build.split.dataset.preview_rows, build.split.dataset.preview_latents_only]
    with build.split.folder.reporting():
        kept = Review.open(target)
        is_whole = kept and not any(each.try_again for each in [*kept.previews, *kept.outliers])
        if kept and is_whole and kept.report.exists() and kept.settings == settings:
            return kept

        with build.split.store.staging() as staging:
            (folder := staging / PREVIEWS).mkdir()
            published = PublishedRows(version)
            previews, outliers = _write_previews(build, published, folder)
            page, plots = make_report(build.split, published, previews, outliers, folder)
            Review(folder, settings, previews, outliers, plots).save()
            review = Review(target, settings, previews, outliers, plots)
            review.report.unlink(missing_ok=True)
            if target.exists():
                target.rename(staging / "replaced")
            commit_folder(folder, target)
        with replacing(review.report) as temporary:
            temporary.write_text(page, encoding="utf-8")
    return review


def _write_previews(
    build: Build, published: PublishedRows, folder: Path
) -> tuple[list[Preview], list[Preview]]:
    """The sampled rows, and the outliers."""
    dataset = build.split.dataset
    previews = choose_previews(published, dataset.preview_rows)
    # One file holds all the rows then, so they are reused together or not at all.
    together = dataset.preview_latents_only or VIDEO in dataset.assets
    if together:
        others = digest(dataset.preview_latents_only, [preview.key for preview in previews])
        for preview in previews:
            preview.key = digest(preview.key, others)
    outliers = choose_outliers(build.split.folder, published)
    shows_clips = dataset.preview_rows and not dataset.preview_latents_only
    sampled = {preview.clip_key: preview for preview in previews}
    unsampled = [outlier for outlier in outliers if shows_clips and outlier.clip_key not in sampled]
    if missing := _link_earlier(build, previews + unsampled, folder):
        from vg_assets.review.render import Renderer

        log.info("%s previews: %d rows to go", build.split, len(missing))
        Renderer(build, published, folder).render(missing)
        failed = any(preview.try_again for preview in previews)
        for preview in previews:
            preview.try_again |= together and failed
        for note in dict.fromkeys(note for preview in missing for note in preview.notes):
            ids = ", ".join(preview.id for preview in missing if note in preview.notes)
            log.warning("%s previews of %s. %s", build.split, ids, note)
    for outlier in outliers:
        same = sampled.get(outlier.clip_key)
        if same and (name := same.file_of(STRIP) or same.file_of(MEL)):
            link_or_copy(folder / name, folder / outlier.add_file(OUTLIER, ".jpg"))
    write_captions(folder, (preview.caption for preview in previews))
    return previews, outliers


def _link_earlier(build: Build, previews: list[Preview], folder: Path) -> list[Preview]:
    """Returns the previews that no version of the split has."""
    missing = {preview.key: preview for preview in previews}
    for source in sorted(build.split.folder.path.glob(f"reports/*/{PREVIEWS}"), reverse=True):
        earlier = Review.open(source) if missing else None
        rows = [*earlier.previews, *(each for each in earlier.outliers if each.files)] if earlier else []
        found = [old for old in rows if old.key in missing and not old.try_again]
        for old in found:
            preview = missing.pop(old.key)
            preview.notes = old.notes
            for name in map(Path, old.files):
                link_or_copy(source / name, folder / preview.add_file(name.parent.name, name.suffix))
        for shared in (GRID, LATENTS) if any(old.distance is None for old in found) else ():
            if (source / shared).exists():
                link_or_copy(source / shared, folder / shared)
    return list(missing.values())
