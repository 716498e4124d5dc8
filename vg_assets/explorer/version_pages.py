"""The pages about datasets and versions: the start page, a split's history, a list of rows and a report."""

import difflib
import math
from functools import lru_cache
from pathlib import Path
from typing import Any

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response

from vg_assets.explorer import exclusions
from vg_assets.explorer.catalog import Place, all_splits, find_split, find_version, report_file
from vg_assets.explorer.html import page
from vg_assets.explorer.query import PAGE_ROWS, TESTS, Query, select
from vg_assets.explorer.rows import read_ahead
from vg_assets.pipeline.diff import compare_versions
from vg_assets.sources.locations import is_remote
from vg_assets.store.version import CONFIG, Version

USUAL_COLUMNS = ("bucket", "start", "video_seconds", "width", "height")
SOUND_COLUMNS = ("start", "audio_seconds", "sample_rate")
MOST_ADDED_COLUMNS = 6


def start(request: Request) -> Response:
    splits = [(split, split.folder.current()) for split in all_splits(request)]
    response = page("start.html", splits=splits)
    response.background = BackgroundTask(read_ahead, [version for _, version in splits if version])
    return response


def history(request: Request) -> Response:
    split, given = find_split(request), request.query_params
    versions, current = split.folder.versions()[::-1], split.folder.current()
    pair = [find_version(split, given[side]) for side in ("old", "new") if side in given]
    response = page(
        "history.html",
        split=split,
        versions=versions,
        current=current.name if current else "",
        pair=pair if len(pair) == 2 else [],
        comparison=_compare(*((each.path, each.manifest.digest) for each in pair))
        if len(pair) == 2
        else None,
        config_of=_config_text,
    )
    response.background = BackgroundTask(read_ahead, [current] if current else [])
    return response


def _config_text(version: Version) -> str:
    file = version.path / CONFIG
    return file.read_text(encoding="utf-8") if file.is_file() else ""


@lru_cache(maxsize=4)
def _compare(*pair: tuple[Path, str]) -> dict[str, Any]:
    old, new = (Version.open(path) for path, _ in pair)
    before, after = (_config_text(each).splitlines() for each in (old, new))
    changed = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:] if before and after else []
    return {"lines": compare_versions(old, new).lines(), "config": changed}


def rows(request: Request) -> Response:
    place, query = Place.of(request), Query.of(request.query_params)
    table, found = place.rows.table, select(place.rows, query)
    pages = max(1, math.ceil(len(found) / PAGE_ROWS))
    asked = request.query_params.get("page", "")
    number = min(max(int(asked[:12]), 1), pages) if asked.isdecimal() else 1
    shown = table.iloc[found[(number - 1) * PAGE_ROWS : number * PAGE_ROWS]]
    has_pictures = bool((table["width"] > 0).any())
    usual = shown[list(USUAL_COLUMNS if has_pictures else SOUND_COLUMNS)]
    usual = usual.columns[(usual.notna() & (usual != "") & (usual != 0)).any()]
    asked_for = [query.sort, *(each.column for each in query.filters)]
    columns = table if query.all_columns else [*usual, *place.rows.added[:MOST_ADDED_COLUMNS], *asked_for]
    return page(
        "rows.html",
        place=place,
        query=query,
        tests=TESTS,
        found=len(found),
        number=number,
        pages=pages,
        shown=shown.to_dict("index"),
        columns=[name for name in dict.fromkeys(columns) if name not in ("", "id", "caption", "status")],
        # Looking at a list should not download fifty files.
        has_thumbnails=has_pictures and not is_remote(place.split.dataset.media),
        excluded=exclusions.current(place.split)[0],
    )


def report(request: Request) -> Response:
    place = Place.of(request)
    if not (file := report_file(place.split, place.version)).is_file():
        advice = "The asset `previews` writes one for the current version, and `gc` deletes old ones."
        raise HTTPException(404, f"{place.version.name} has no report. {advice}")
    name = f"{place.split.dataset_name}-{place.split.name}-{place.version.name}.html"
    return FileResponse(
        file, headers={"Cache-Control": "no-cache"}, filename=name, content_disposition_type="inline"
    )
