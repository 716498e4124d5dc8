"""Join rows to their media files."""

import posixpath
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from vg_assets.captions.lookup import Kind, Lookup
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.rows import FOLDER, SOUGHT, SOUGHT_SEPARATOR, reject_repeats
from vg_assets.captions.table import BATCH_ROWS
from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources.files import Described, Folder
from vg_assets.sources.locations import is_remote, is_web, join, redact
from vg_assets.sources.suffixes import split_media_suffix

_UNMATCHED = {"location": "", "size": 0, "stamp": ""}
_SHOWN = 5


def match_media(rows: pd.DataFrame, media: str, kind: Kind, options: CaptionOptions) -> pd.DataFrame:
    """`rows` with each good row's `location`, `size` and `stamp`, or with the reason that it has none.

    A `read_error` row keeps its location, since its file may be back by the next build.
    A location may hold a credential: keep it in memory, and show only `redact(location)`.
    """
    folder = Folder(_root(media, options.path_prefix))
    if not is_web(folder.location):
        folder.names()  # a missing folder is an error even where every path is absolute
    good = (rows["reason"] == "").to_numpy()
    if not good.any():
        examples = "".join(f" {detail}." for detail in rows["detail"].head(_SHOWN))
        raise VgAssetsError(f"None of the {len(rows):,} caption rows can be used.{examples}")
    sought = rows["file"].where(rows["file"] != "", rows["id"])
    if SOUGHT in rows:
        sought = rows[SOUGHT].fillna(sought)
    origins = rows[FOLDER] if FOLDER in rows else pd.Series("", index=rows.index)

    lookup = Lookup(folder, kind)
    parts: list[pd.DataFrame] = []
    places = np.zeros(len(rows), dtype=np.int64)
    for origin in origins[good].unique():
        chosen = good & (origins == origin).to_numpy()
        codes, names = pd.factorize(sought[chosen])
        places[chosen] = codes + sum(map(len, parts))
        found = _resolve(names, partial(lookup.at_path, captions_folder=origin), folder)
        # Where some paths hold as given, one that does not is missing: a namesake elsewhere is another clip.
        missing = (found["reason"] == Reason.MISSING_FILE.value).to_numpy()
        if missing.all() or (missing.any() and (rows["file"][chosen] == "").all()):
            again = _resolve(names[missing], lookup.elsewhere, folder).set_axis(found.index[missing])
            again = again[again["reason"] != Reason.MISSING_FILE.value]
            found = pd.concat([found.drop(again.index), again]).sort_index()
        if folder.is_partly_listed:
            for name in names[(found["reason"] == Reason.MISSING_FILE.value).to_numpy()]:
                if not split_media_suffix(name)[1]:
                    folder.check_listed(name)
        parts.append(found)
    del lookup

    files = pd.concat(parts, ignore_index=True)
    if (files["reason"] != "").all():
        if len(failed := files["detail"][files["reason"] == Reason.READ_ERROR.value]):
            raise VgAssetsError(f"Cannot read any clip in {redact(folder.location)} ({failed.iloc[0]}).")
        raise _nothing_matched(rows[good], files["detail"].iloc[0], folder)
    files = files.iloc[places].set_axis(rows.index)
    rows = rows.assign(
        **{name: files[name].where(good, rows[name]) for name in ("reason", "detail")},
        **{name: files[name].where(good, blank) for name, blank in _UNMATCHED.items()},
    )
    if origins.nunique() > 1:  # only now is it known whether equal names in two folders' tables are one file
        reject_repeats(rows, apart_from=(FOLDER,))
    return rows


def _root(media: str, prefix: str) -> str:
    root = prefix if is_remote(prefix) or prefix.startswith("/") else media
    if root is media and prefix:
        root = join(media, posixpath.normpath(prefix))
    return root if is_remote(root) else posixpath.normpath(root)


def _resolve(sought: pd.Index, look: Callable[[str], list[str]], folder: Folder) -> pd.DataFrame:
    """For each entry of `sought`, its one file or the reason that it has none."""

    def candidates(entry: str) -> list[str]:
        found: list[str] = []
        for name in entry.split(SOUGHT_SEPARATOR):
            found += look(name)
            if (tidy := name.strip().replace("\\", "/")) != name:  # typed with a blank, or on Windows
                found += look(tidy)
        return found if len(found) < 2 else sorted(set(found))

    frames = []
    for first in range(0, len(sought), BATCH_ROWS):
        entries = sought[first : first + BATCH_ROWS].tolist()
        choices = [candidates(entry) for entry in entries]
        names = [name for choice in choices for name in choice]
        described = dict(zip(names, folder.describe(names), strict=True))
        outcomes = [_outcome(*pair, described, folder) for pair in zip(entries, choices, strict=True)]
        frames.append(pd.DataFrame(outcomes, columns=[*_UNMATCHED, "reason", "detail"]))
    return pd.concat(frames, ignore_index=True)


def _outcome(
    entry: str, names: list[str], described: dict[str, Described], folder: Folder
) -> tuple[str, int, str, str, str]:
    present = [(name, found) for name in names if isinstance(found := described[name], tuple)]
    if len(present) == 1:
        name, (size, stamp) = present[0]
        return folder.locate(name), size, stamp, "", ""
    if present:
        shown = " or ".join(redact(name) for name, _ in present[:_SHOWN])
        return (
            "",
            0,
            "",
            Reason.BAD_ROW.value,
            f"could mean {shown}; remove one, or give the file's whole name",
        )
    faults = [(name, found) for name in names if isinstance(found := described[name], Rejection)]
    for name, fault in faults:
        if fault.reason == Reason.READ_ERROR:
            return folder.locate(name), 0, "", fault.reason.value, f"{redact(name)}: {fault.detail}"
    wanted = entry.partition(SOUGHT_SEPARATOR)[0].strip()
    if names:
        detail = f"{redact(names[0])}: {faults[0][1].detail}"
    elif is_remote(wanted):
        detail = f"{redact(wanted)} is not in the media folder, and no other address is fetched"
    else:
        detail = f"no media file for {wanted[:200]!r}"
    return "", 0, "", Reason.MISSING_FILE.value, detail


def _nothing_matched(rows: pd.DataFrame, detail: str, folder: Folder) -> VgAssetsError:
    sought = rows["file"].where(rows["file"] != "", rows["id"]).drop_duplicates().head(_SHOWN)
    names = folder.names()
    shown = sorted([name for name in names if split_media_suffix(name)[1]] or names)[:_SHOWN]
    return VgAssetsError(
        f"None of the {len(rows):,} rows matches a file in {redact(folder.location)} ({detail}).\n"
        f"Sought: {', '.join(repr(name[:200]) for name in sought)}\n"
        f"Found: {', '.join(map(repr, shown)) or 'no files'}"
    )
