"""A folder with a caption file beside each clip, loose or in tar shards."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from vg_assets.captions.lookup import SUFFIXES, Kind, composed
from vg_assets.captions.options import MAX_CAPTION_CHARACTERS, CaptionOptions
from vg_assets.captions.roles import Roles, candidates
from vg_assets.captions.table import Table, batches, join_batches
from vg_assets.captions.text_files import open_text
from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources.files import Folder, open_local
from vg_assets.sources.locations import redact
from vg_assets.sources.suffixes import split_media_suffix

_OTHER_SUFFIXES = (".caption", ".caption.txt", ".json")
_MAX_JSON_CHARACTERS = 2**24


def find_sidecars(folder: Folder) -> dict[str, str]:
    """For each sidecar's name, its clip's. Every .txt file counts; other kinds only beside a clip with none."""
    folder.check_listed()
    names = folder.names()
    sidecars = {name: name[: -len(".txt")] for name in names if name.lower().endswith(".txt")}
    others = {name for name in names if name.endswith(_OTHER_SUFFIXES)}
    if others:
        stems = {stem for stem, suffix in map(split_media_suffix, names) if suffix}
        for stem in stems - {split_media_suffix(clip)[0] for clip in sidecars.values()}:
            if name := next((stem + end for end in _OTHER_SUFFIXES if stem + end in others), None):
                sidecars[name] = stem
    return sidecars


def find_uncaptioned(names: list[str], captioned: list[str], kind: Kind) -> list[str]:
    """The clips among these files that have no sidecar, named as a sidecar would name them."""
    groups = SUFFIXES[kind]
    files: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        stem, suffix = split_media_suffix(name)
        if ranks := [rank for rank, group in enumerate(groups) if suffix in group]:
            files[stem].append((ranks[0], name))
    known = set(map(composed, captioned))

    def is_known(name: str) -> bool:
        stem, suffix = split_media_suffix(composed(name))
        return stem in known or stem + suffix in known or composed(name) in known

    # Sidecars at the top with their clips in subfolders are paired by their bare names.
    is_bare = bool(known) and not any(is_known(name) for found in files.values() for _, name in found)
    clips = []
    for stem, found in files.items():
        best = [name for rank, name in found if rank == min(found)[0]]
        for name in best:
            clip = stem if len(best) == 1 and not split_media_suffix(stem)[1] else name
            if not is_known(name.rpartition("/")[2] if is_bare else name):
                clips.append(clip)
    if is_bare and len(clips) < len(files):
        return [clip.rpartition("/")[2] for clip in clips]
    return clips


def read_sidecars(
    folder: Folder, sidecars: dict[str, str], uncaptioned: list[str], options: CaptionOptions, cache: Path
) -> Table:
    """A row for each sidecar and each uncaptioned clip, in the order of their names."""
    described = dict(zip(sidecars, folder.describe(list(sidecars)), strict=True))
    clips = {f"{clip}.txt": clip for clip in uncaptioned} | sidecars

    def read(name: str) -> tuple[str, str, str, str]:
        """The clip's name, its caption, what went wrong, and the sidecar's location."""
        clip = clips[name].encode(errors="replace").decode()
        if name not in sidecars:
            return clip, "", "", ""
        location, found = folder.locate(name), described[name]
        shown = redact(location).encode(errors="replace").decode()
        try:
            if isinstance(found, Rejection):
                raise found
            with open_local(location, found[1], cache, is_text=True) as path, open_text(path) as file:
                if name.endswith(".json"):
                    return clip, _from_json(file.read(_MAX_JSON_CHARACTERS), options), "", shown
                text = file.read(2 * MAX_CAPTION_CHARACTERS + 4)  # enough to see that it is too long
        except (Rejection, VgAssetsError) as error:
            if isinstance(error, Rejection) and error.reason == Reason.READ_ERROR:
                # To go on would drop the clip's stored row for a fault that may pass.
                raise VgAssetsError(f"Cannot read {shown}: {error.detail}.") from None
            return clip, "", str(error), shown
        return clip, text.replace("\r\n", "\n").strip("\r\n"), "", shown

    frames = [
        pd.DataFrame(batch, columns=["file", "caption", "fault", "sidecar"], dtype="str")
        for batch in batches(folder.map(read, sorted(clips)))
    ]
    cells = join_batches(frames)
    faults, files = cells.pop("fault"), cells.pop("sidecar")
    layout = "sidecar .txt files" if sidecars else "clips without captions"
    roles = Roles(captions=("caption",), file="file")
    return Table(
        layout, cells, roles, np.zeros(len(cells), dtype=int), "", faults[faults != ""].to_dict(), files=files
    )


def _from_json(text: str, options: CaptionOptions) -> str:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        raise VgAssetsError("its sidecar is not valid JSON") from None
    names = candidates("caption", list(record), options) if isinstance(record, dict) else []
    if len(names) > 1:
        raise VgAssetsError(f"the caption could be {' or '.join(map(repr, names))}; name one in `columns`")
    caption = record[names[0]] if names else None
    if isinstance(caption, list):
        return json.dumps(caption)
    if not isinstance(caption, str | None):
        raise VgAssetsError(f"{names[0]!r} is not text")
    return (caption or "").encode(errors="replace").decode()
