"""Read captions in any layout of docs/captions.md."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import xxhash

from vg_assets.captions.delimited import SCEPTER_DELIMITER, read_delimited
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.records import read_json, read_parquet
from vg_assets.captions.rows import join_rows, make_rows
from vg_assets.captions.table import Table
from vg_assets.captions.text_files import (
    PROMPT_LISTS,
    VIDEO_LISTS,
    find_pair,
    open_text,
    pair_lines,
    read_sidecars,
    sidecar_names,
)
from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.sources.files import Folder, is_folder, open_local, stamp
from vg_assets.sources.locations import base_name, parent, plain, redact
from vg_assets.sources.patterns import expand

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')


def read_captions(
    locations: str | Sequence[str], options: CaptionOptions, cache: Path | None = None
) -> pd.DataFrame:
    """One row for each caption, in file order. A location is a file, a folder of lists or sidecars, or a glob.

    The columns are `id`, `caption`, `file`, `split`, `start`, `end` (seconds, or NaN), `reason` and `detail`
    (empty for a good row), `caption_file` (redacted), `line` (or the record's number, or 0), and the files'
    other columns as `extra.NAME`. Those that start with `_` are for `match_media`, and must not be stored.
    Remote files are kept in `cache`, if there is one.
    """
    parts, folders = [], []
    for location in expand(locations):
        table, caption_file, folder = _read_table(location, options, cache)
        parts.append(make_rows(table, redact(caption_file)))
        folders.append(plain(folder))
    return join_rows(parts, folders, options)


def describe(locations: str | Sequence[str], options: CaptionOptions) -> str:
    """Each file's layout, and which column has which role."""
    tables = ((location, _read_table(location, options, None)[0]) for location in expand(locations))
    return "\n".join(f"{base_name(location)}: {table.layout}\n{table.roles}" for location, table in tables)


def captions_stamp(locations: str | Sequence[str]) -> str:
    """A stamp that covers every file that `read_captions` would read."""
    stamps = []
    for location in expand(locations):
        folder, names, _ = _find_files(location)
        stamps.append((redact(location), folder.digest(names) if names else stamp(location)))
    return xxhash.xxh3_128_hexdigest(ascii(stamps).encode())


def _find_files(location: str) -> tuple[Folder, list[str], bool]:
    """The captions' folder; their files, unless `location` is the only one; and whether those are a pair."""
    if is_folder(location):
        folder = Folder(location)
        pair = find_pair(folder)
        if names := pair or sidecar_names(folder):
            return folder, names, pair is not None
        raise VgAssetsError(f"{redact(location)} is a folder with no .txt captions. Name the caption file.")
    folder, name = Folder(parent(location)), base_name(location)
    pair = find_pair(folder, name) if name in PROMPT_LISTS + VIDEO_LISTS else None
    return folder, pair or [], pair is not None


def _read_table(location: str, options: CaptionOptions, cache: Path | None) -> tuple[Table, str, str]:
    """The table, the file that its captions are in, and the folder that its names may count from."""
    folder, names, is_pair = _find_files(location)
    with tempfile.TemporaryDirectory() as scratch:
        cache = cache or Path(scratch)
        if is_pair:
            lists = []
            for name in names:
                with _opened(folder.locate(name), cache) as path, open_text(path) as file:
                    lists.append([line.rstrip("\r\n") for line in file])
            with _naming(location):
                table = pair_lines(*lists)
        elif names:
            table = read_sidecars(folder, names, cache)
        else:
            with _opened(location, cache) as path:
                table = _read_file(path, options)
    return table, folder.locate(names[0]) if is_pair else location, folder.location


def _read_file(path: Path, options: CaptionOptions) -> Table:
    """Text goes by its content, since scepter's index is often named .jsonl."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, options)
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise VgAssetsError("a spreadsheet cannot be read as it is. Save it as CSV UTF-8.")
    with open_text(path) as file:
        start = file.read(2**16)
        file.seek(0)
        is_delimited = options.delimiter or options.fields or SCEPTER_DELIMITER in start or not start.strip()
        if _JSON_START.match(start) or (suffix in (".json", ".jsonl") and not is_delimited):
            return read_json(file, options)
        return read_delimited(file, options)


@contextmanager
def _opened(location: str, cache: Path) -> Iterator[Path]:
    current = stamp(location)
    with _naming(location), open_local(location, current, cache) as path:
        yield path


@contextmanager
def _naming(location: str) -> Iterator[None]:
    """Put the file's name on what goes wrong."""
    try:
        yield
    except Rejection as rejection:
        raise VgAssetsError(f"{redact(location)}: {rejection.detail}.") from None
    except RecursionError:
        raise VgAssetsError(f"{redact(location)}: its JSON is nested too deeply.") from None
    except VgAssetsError as error:
        raise VgAssetsError(f"{redact(location)}: {error}") from None
