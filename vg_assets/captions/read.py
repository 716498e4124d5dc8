"""Read captions in any layout of docs/captions.md."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import xxhash

from vg_assets.captions.delimited import SCEPTER_DELIMITER, read_delimited
from vg_assets.captions.discover import TABLES
from vg_assets.captions.lookup import Kind
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.records import MSRVTT, read_json, read_parquet
from vg_assets.captions.rows import join_rows, make_rows
from vg_assets.captions.sidecars import find_sidecars, find_uncaptioned, read_sidecars
from vg_assets.captions.table import Table
from vg_assets.captions.text_files import (
    PROMPT_LISTS,
    VIDEO_LISTS,
    find_pair,
    open_text,
    pair_lines,
)
from vg_assets.captions.times import find_times
from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.sources.files import Folder, is_folder, open_local, stamp
from vg_assets.sources.locations import base_name, parent, plain, redact
from vg_assets.sources.patterns import expand
from vg_assets.sources.shards import is_shard
from vg_assets.sources.suffixes import split_media_suffix

_PACKED = (".gz", ".tgz", ".zip", ".zst", ".xz", ".bz2")
_UNPACK = "Unpack it: only a plain .tar file can be read in place."
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')


def read_captions(
    locations: str | Sequence[str],
    options: CaptionOptions,
    cache: Path | None = None,
    kind: Kind = "video",
    media: str = "",
) -> pd.DataFrame:
    """One row for each caption, in file order. A location is a file, a folder, a tar shard or a glob.

    The columns are `id`, `caption`, `file`, `split`, `start`, `end` (seconds, or NaN), `reason` and `detail`
    (empty for a good row), `caption_file` (redacted), `line` (or the record's number, or 0), and the files'
    other columns as `extra.NAME`. Those that start with `_` are for `match_media`, and must not be stored.
    Remote files are kept in `cache`, if there is one.

    Among sidecars, each clip of this `kind` that has none gets a row too. So does each clip in `media`,
    where the sidecars are in a folder of their own: give it only if no other split has clips there.
    """
    parts, folders = [], []
    found = expand(locations)
    with tempfile.TemporaryDirectory() as scratch:
        for location in found:
            table, caption_file, folder = _read_table(
                location, options, cache or Path(scratch), kind, media if len(found) == 1 else ""
            )
            parts.append(make_rows(table, redact(caption_file), options))
            folders.append(plain(folder))
            del table
    return join_rows(parts, folders, options)


def describe(locations: str | Sequence[str], options: CaptionOptions, kind: Kind = "video") -> str:
    """Each file's layout, and which column has which role."""
    with tempfile.TemporaryDirectory() as scratch:
        tables = ((each, _read_table(each, options, Path(scratch), kind)[0]) for each in expand(locations))
        return "\n".join(f"{base_name(each)}: {table.layout}\n{table.roles}" for each, table in tables)


def captions_stamp(locations: str | Sequence[str]) -> str:
    """A stamp that covers every file that `read_captions` would read. Clips are `listing_stamp`'s to cover."""
    stamps = []
    for location in expand(locations):
        folder, is_the_folder, pair = _find_files(location, None, opens_shards=False)
        if pair or is_the_folder:
            found = folder.digest(pair or [*find_sidecars(folder), *filter(is_shard, folder.names())])
        else:
            found = stamp(location)
        stamps.append((redact(location), found))
    return xxhash.xxh3_128_hexdigest(ascii(stamps).encode())


def _find_files(
    location: str, cache: Path | None, *, opens_shards: bool = True
) -> tuple[Folder, bool, list[str]]:
    """The captions' folder; whether `location` is that folder; and its two lists, if those are the captions."""
    if is_folder(location):
        folder = Folder(location, cache, opens_shards=opens_shards)
        return folder, True, find_pair(folder) or []
    folder, name = Folder(parent(location)), base_name(location)
    return folder, False, (name in PROMPT_LISTS + VIDEO_LISTS and find_pair(folder, name)) or []


def _read_table(
    location: str, options: CaptionOptions, cache: Path, kind: Kind, media: str = ""
) -> tuple[Table, str, str]:
    """The table, the file that its captions are in, and the folder that its names may count from."""
    folder, is_the_folder, pair = _find_files(location, cache)
    if pair:
        lists = []
        for name in pair:
            with _opened(folder.locate(name), cache) as path, open_text(path) as file:
                lists.append([line.rstrip("\r\n") for line in file])
        with _naming(location):
            return pair_lines(*lists), folder.locate(pair[0]), folder.location
    if is_the_folder:
        table = _read_folder(folder, options, cache, kind, media)
    elif is_shard(location):
        table = _read_folder(Folder(location, cache), options, cache, kind, "")
        table.cells["file"] = f"{base_name(location)}/" + table.cells["file"]  # as its folder would name them
    else:
        with _opened(location, cache) as path:
            table = _read_file(path, options)
            if table.layout == MSRVTT and not options.columns.keys() & {"start", "end"}:
                table.roles = replace(table.roles, start=None, end=None)  # its files are cut to its times
            else:
                table.roles = find_times(table.cells, table.roles, options)
    return table, location, folder.location


def _read_folder(folder: Folder, options: CaptionOptions, cache: Path, kind: Kind, media: str) -> Table:
    sidecars, names, shown = find_sidecars(folder), folder.names(), redact(folder.location)
    if media and not options.path_prefix and not any(split_media_suffix(name)[1] for name in names):
        names = Folder(media, cache).names()
    uncaptioned = find_uncaptioned(names, list(sidecars.values()), kind)
    if sidecars:
        return read_sidecars(folder, sidecars, uncaptioned, options, cache)
    if tables := [name for name in folder.names() if name in TABLES]:
        raise VgAssetsError(f"{shown} is a folder with no .txt captions. Name the caption file: {tables[0]}.")
    if packed := [name for name in names if name.endswith(_PACKED) and not uncaptioned]:
        raise VgAssetsError(f"{shown}: {packed[0]} is compressed. {_UNPACK}")
    if not options.default_caption:
        raise VgAssetsError(
            f"{shown} is a folder with no .txt captions. "
            "Name the caption file, or set `default_caption` or `captioner`."
        )
    if not uncaptioned:
        raise VgAssetsError(f"{shown} has no clips of a kind that the recipe can use.")
    return read_sidecars(folder, sidecars, uncaptioned, options, cache)


def _read_file(path: Path, options: CaptionOptions) -> Table:
    """Text goes by its content, since scepter's index is often named .jsonl."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, options)
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise VgAssetsError("a spreadsheet cannot be read as it is. Save it as CSV UTF-8.")
    if suffix in _PACKED:
        raise VgAssetsError(f"it is compressed. {_UNPACK}")
    with open_text(path) as file:
        start = file.read(2**16)
        file.seek(0)
        is_delimited = options.delimiter or options.fields or SCEPTER_DELIMITER in start or not start.strip()
        if _JSON_START.match(start) or (suffix in (".json", ".jsonl") and not is_delimited):
            return read_json(file, options)
        try:
            return read_delimited(file, options)
        except VgAssetsError as error:
            hint = " If it is one clip's caption, give its folder instead." if suffix == ".txt" else ""
            raise VgAssetsError(f"{error}{hint}") from None


@contextmanager
def _opened(location: str, cache: Path) -> Iterator[Path]:
    current = stamp(location)
    with _naming(location), open_local(location, current, cache, is_text=True) as path:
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
