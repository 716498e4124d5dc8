"""Join rows to their media files."""

import posixpath
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from vg_assets.captions.cut_files import CutFiles, is_named_for
from vg_assets.captions.lookup import Kind, Lookup
from vg_assets.captions.names import SOUGHT, SOUGHT_SEPARATOR
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.resolve import UNMATCHED, resolve
from vg_assets.captions.rows import FOLDER, reject_repeats
from vg_assets.errors import Reason, VgAssetsError
from vg_assets.sources.files import Folder
from vg_assets.sources.locations import is_remote, is_web, join, plain, redact
from vg_assets.sources.suffixes import split_media_suffix

_SHOWN = 5


def match_media(
    rows: pd.DataFrame, media: str, kind: Kind, options: CaptionOptions, cache: Path | None = None
) -> pd.DataFrame:
    """`rows` with each good row's `location`, `size` and `stamp`, or with the reason that it has none.

    A `no_caption` row gets them too, and a `read_error` row keeps its location. A row whose file is named
    for its cut loses its times. A location may contain a credential: show and store only `redact(location)`.
    """
    folder = Folder(_root(media, options.path_prefix), cache)
    if not is_web(folder.location):
        folder.names()  # a missing folder is an error even where every path is absolute
    good = (rows["reason"] == "").to_numpy()
    wanted = good | (rows["reason"] == Reason.NO_CAPTION.value).to_numpy()
    if not wanted.any():
        raise _nothing_usable(rows)
    sought = rows["file"].where(rows["file"] != "", rows["id"])
    if SOUGHT in rows:
        sought = rows[SOUGHT].fillna(sought)
    origins = rows[FOLDER] if FOLDER in rows else pd.Series("", index=rows.index)

    lookup = Lookup(folder, kind)
    parts: list[pd.DataFrame] = []
    places = np.zeros(len(rows), dtype=np.int64)
    for origin in origins[wanted].unique():
        chosen = wanted & (origins == origin).to_numpy()
        codes, names = pd.factorize(sought if chosen.all() else sought[chosen])
        places[chosen] = codes + sum(map(len, parts))
        found = resolve(names, partial(lookup.at_path, captions_folder=origin), folder)
        # Where some paths are right as given, one that is not is missing: a namesake elsewhere is another clip.
        missing = _is_missing(found)
        if missing.any() and (missing[codes[good[chosen]]].all() or (rows["file"][chosen] == "").all()):
            again = resolve(names[missing], lookup.elsewhere, folder).set_axis(found.index[missing])
            again = again[~_is_missing(again)]
            found = pd.concat([found.drop(again.index), again]).sort_index()
        if folder.is_partly_listed:
            for name in names[_is_missing(found)]:
                if not split_media_suffix(name)[1]:
                    folder.check_listed(name)
        parts.append(found)
    del lookup
    files = pd.concat(parts, ignore_index=True).iloc[places].set_axis(rows.index)
    if (is_cut := wanted & rows["start"].notna() & rows["end"].notna()).any():
        rows, files = _use_cut_files(rows, files, sought[is_cut], Lookup(folder, kind), folder)

    is_found = wanted & (files["reason"] == "").to_numpy()
    if not is_found[good if good.any() else wanted].any():
        raise _nothing_matched(rows[good], files[good], folder) if good.any() else _nothing_usable(rows)
    if not good.all():
        files = files.assign(
            **{name: files[name].where(good, rows[name]) for name in ("reason", "detail")},
            **{name: files[name].where(wanted, blank) for name, blank in UNMATCHED.items()},
        )
    rows = rows.assign(**{name: files[name] for name in files.columns})
    if origins.nunique() > 1:  # only now is it known whether equal names in two folders' tables are one file
        reject_repeats(rows, apart_from=(FOLDER,))
    return rows


def _is_missing(files: pd.DataFrame) -> np.ndarray:
    return (files["reason"] == Reason.MISSING_FILE.value).to_numpy()


def _use_cut_files(
    rows: pd.DataFrame, files: pd.DataFrame, sought: pd.Series, lookup: Lookup, folder: Folder
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of the `sought` cuts, those whose whole video is missing take a file that is named for the cut."""
    cut_files, times, stems = CutFiles(folder), rows[["start", "end"]].copy(), {}
    whole: list[int] = []
    shifted: list[int] = []
    cuts = times.loc[sought.index].assign(name=sought, location=files["location"], reason=files["reason"])
    for row, start, end, name, location, reason in cuts.itertuples():
        if reason == Reason.MISSING_FILE and (found := cut_files.find(name, start, end)):
            stems[row] = SOUGHT_SEPARATOR.join(found)
            (whole if is_named_for(found[0], start, end) else shifted).append(row)
        elif location and start > 0 and is_named_for(plain(location), start, end):
            whole.append(row)
    if stems:
        files = files.copy()
        named = resolve(pd.Index(stems.values()), partial(lookup.at_path, captions_folder=""), folder)
        for column in files.columns:
            files.loc[list(stems), column] = named[column].array
    # A file that is named for its start alone begins there, but may go on past the end.
    times.loc[shifted] = times.loc[shifted].sub(times["start"][shifted], axis=0).round(9)
    times.loc[whole] = np.nan
    return rows.assign(start=times["start"], end=times["end"]), files


def _root(media: str, prefix: str) -> str:
    root = prefix if is_remote(prefix) or prefix.startswith("/") else media
    if root is media and prefix:
        root = join(media, posixpath.normpath(prefix))
    return root if is_remote(root) else posixpath.normpath(root)


def _nothing_usable(rows: pd.DataFrame) -> VgAssetsError:
    examples = "".join(f" {detail}." for detail in rows["detail"].head(_SHOWN))
    return VgAssetsError(f"None of the {len(rows):,} caption rows can be used.{examples}")


def _nothing_matched(rows: pd.DataFrame, files: pd.DataFrame, folder: Folder) -> VgAssetsError:
    if len(failed := files["detail"][files["reason"] == Reason.READ_ERROR.value]):
        return VgAssetsError(f"Cannot read any clip in {redact(folder.location)} ({failed.iloc[0]}).")
    detail = files["detail"].iloc[0]
    sought = rows["file"].where(rows["file"] != "", rows["id"]).drop_duplicates().head(_SHOWN)
    names = folder.names()
    shown = sorted([name for name in names if split_media_suffix(name)[1]] or names)[:_SHOWN]
    return VgAssetsError(
        f"None of the {len(rows):,} rows matches a file in {redact(folder.location)} ({detail}).\n"
        f"Sought: {', '.join(repr(name[:200]) for name in sought)}\n"
        f"Found: {', '.join(map(repr, shown)) or 'no files'}"
    )
