"""Plans what to show of a row, and has the child processes make it."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from vg_assets.errors import CHOSEN_REASONS, Rejection, VgAssetsError
from vg_assets.explorer.catalog import Place
from vg_assets.explorer.children import Viewer, reconstruct
from vg_assets.explorer.clip_viewer import RowClip, Shown
from vg_assets.explorer.lineage import block_row
from vg_assets.explorer.rows import KEPT
from vg_assets.extract.tasks import Source
from vg_assets.media.crop import crop_shares
from vg_assets.media.requests import CODE_VERSION, FramesByStride, FramesByTime, Request
from vg_assets.review.decoder import VIDEO
from vg_assets.review.usage import kept_shares, requests_of, used_span
from vg_assets.sources.files import stamp
from vg_assets.sources.locations import is_web, join, redact
from vg_assets.stages.stats import latent_entries
from vg_assets.stages.table import cut_of
from vg_assets.store.manifest import FeatureEntry

Row = dict[str, Any]
BEFORE_SECONDS, AFTER_SECONDS, LONGEST_SOURCE_SECONDS = 2, 3, 30
"""The source is shown from a little before what is used until a little after."""


@dataclass(frozen=True)
class Use:
    """What one request takes. Times are the file's; `box` is left, top, width and height, as shares."""

    assets: list[str]
    start: float
    end: float
    box: tuple[float, float, float, float] | None


def _number(row: Row, name: str) -> float:
    """Rows that were never probed have no value."""
    value = row.get(name, 0)
    return 0 if math.isnan(value) else value


def row_clip(place: Place, row: Row) -> RowClip:
    """A file under the version's media folder is looked for under the config's, which may have moved."""
    if not (path := row.get("path")):
        raise VgAssetsError("This version names no file for the row.")
    media = place.split.dataset.media
    for folder in (redact(media), place.version.manifest.sources.get("media", "")):
        prefix = folder.partition("?")[0].rstrip("/") + "/"
        if folder and path.startswith(prefix):
            name = path.removeprefix(prefix)
            path = join(media, unquote(name.partition("?")[0]) if is_web(path) else name)
            break
    source = Source(path, stamp(path), int(_number(row, "size")))
    cut = cut_of(_number(row, "start"), row.get("end", math.nan))
    first_sample = max(int(_number(row, "first_sample")), 0)
    return RowClip(source, row.get("content", ""), cut, first_sample, row.get("crop", ""))


def row_uses(place: Place, row: Row) -> dict[Request, Use]:
    """Empty for a row that never fitted the recipe."""
    if row["status"] not in (KEPT, *CHOSEN_REASONS) or not row.get("clip_key"):
        return {}
    offset = _number(row, "start") + max(_number(row, "first_sample"), 0) / (_number(row, "sample_rate") or 1)
    uses = {}
    for request, assets in requests_of(place.version.manifest, row["bucket"]).items():
        start, end = used_span(request, int(row["frames"]), row["fps"])
        box = None
        if isinstance(request, FramesByTime | FramesByStride):
            if not row["width"]:
                return {}
            width, height = kept_shares(row["width"], row["height"], request.resize)
            left, top, wide, high = crop_shares(row.get("crop", ""))
            box = left + wide * (1 - width) / 2, top + high * (1 - height) / 2, wide * width, high * height
        uses[request] = Use(assets, offset + start, offset + end, box)
    return uses


def latent_entry(place: Place, row: Row) -> FeatureEntry | None:
    entries = latent_entries(place.version) if row["status"] == KEPT else []
    own = [entry for entry in entries if entry.bucket == row["bucket"]]
    return max(own, key=lambda entry: entry.asset == VIDEO, default=None)


class Previews:
    """The source and the encoders' input are made at the same time. A list's thumbnails hold up neither."""

    def __init__(self) -> None:
        self._source, self._seen, self._thumbnails = Viewer(8), Viewer(8), Viewer(1000)

    def thumbnail(self, place: Place, row: Row) -> bytes:
        return self._thumbnails.ask(place.split, "thumbnail", row_clip(place, row))

    def preview(self, place: Place, row: Row) -> dict[str, Any]:
        clip, uses = row_clip(place, row), row_uses(place, row)
        first = min((use.start for use in uses.values()), default=clip.cut[0] or 0.0)
        last = max((use.end for use in uses.values()), default=clip.cut[1] or math.inf)
        start = max(first - BEFORE_SECONDS, 0.0)
        end = min(last + AFTER_SECONDS, start + LONGEST_SOURCE_SECONDS)
        found: dict[str, Any] = {"source": None, "seen": [], "notes": [], "start": start, "cut": clip.cut}
        with ThreadPoolExecutor(1) as thread:
            source = thread.submit(self._source.ask, place.split, "source_view", clip, start, end)
            with _noting(found["notes"]):
                views = self._seen.ask(place.split, "encoder_views", clip, tuple(uses)) if uses else []
                found["seen"] = list(zip(uses.items(), views, strict=True))
            with _noting(found["notes"]):
                found["source"] = source.result()
        decoders = {entry.decoder_version for entry in place.version.manifest.features if entry.input}
        if found["seen"] and decoders != {CODE_VERSION}:
            found["notes"].append("An earlier release decoded this version, so its pixels may have differed.")
        return found | {"uses": list(uses.values())}

    def reconstruction(self, place: Place, number: int, row: Row) -> tuple[dict[str, Shown], list[str]]:
        if not (entry := latent_entry(place, row)):
            raise VgAssetsError("This row has no latents.")
        with place.version.hold():
            place.version.require_whole()
            mean = place.version.block(entry).read(block_row(entry, number, row))["mean"][0]
        if entry.asset == VIDEO:
            return reconstruct(place.split, "video", entry, mean, int(row["frames"]), row["fps"])
        return reconstruct(place.split, "sound", entry, mean, row_clip(place, row))


@contextmanager
def _noting(notes: list[str]) -> Iterator[None]:
    try:
        yield
    except (Rejection, VgAssetsError) as error:
        if (note := f"No preview: {str(error).rstrip('.')}.") not in notes:
            notes.append(note)
