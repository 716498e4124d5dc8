"""Layouts made of plain text files: CogVideo's two lists, and one sidecar file a clip."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import TextIO

import pandas as pd

from vg_assets.captions.roles import Roles
from vg_assets.captions.table import MAX_CAPTION_CHARACTERS, Table, batches, join_batches
from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources.files import Folder, open_local
from vg_assets.sources.locations import redact

PROMPT_LISTS = ("prompts.txt", "prompt.txt", "captions.txt")
VIDEO_LISTS = ("videos.txt", "video.txt")
_ROLES = Roles(captions=("caption",), file="file")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file as UTF-8, with or without a byte-order mark, and its line ends as they are."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise VgAssetsError(f"not UTF-8 text, near {near!r}. Save it as UTF-8.") from None


def find_pair(folder: Folder, given: str | None = None) -> list[str] | None:
    """The names of the prompt list and the video list, if the folder has both."""
    pair = []
    for known in (PROMPT_LISTS, VIDEO_LISTS):
        names = [given] if given and given in known else known
        found = folder.present(names)
        if not found:
            return None
        pair.append(found)
    for found in pair:
        if len(found) > 1:
            raise VgAssetsError(f"found both {' and '.join(found)}. Name the one to read.")
    return [found[0] for found in pair]


def pair_lines(prompts: list[str], videos: list[str]) -> Table:
    """Pair by line. Blank lines are dropped only where that cannot give a clip another's caption."""
    filled = [[number for number, line in enumerate(lines, 1) if line.strip()] for lines in (prompts, videos)]
    in_prompts, in_videos = filled
    has_gaps = [bool(numbers) and numbers[-1] > len(numbers) for numbers in filled]
    if len(in_prompts) == len(in_videos):
        if all(has_gaps) and in_prompts != in_videos:
            line = next(min(pair) for pair in zip(*filled, strict=True) if pair[0] != pair[1])
            raise VgAssetsError(
                f"the two lists have blank lines in different places, first at line {line}, so the pairs "
                "are in doubt. Remove the blank lines."
            )
        rows = {v: (videos[v - 1], prompts[p - 1]) for p, v in zip(*filled, strict=True)}
    elif max(in_prompts + in_videos) <= min(len(prompts), len(videos)):
        pairs = enumerate(zip_longest(videos, prompts, fillvalue=""), 1)
        rows = {number: pair for number, pair in pairs if "".join(pair).strip()}
    else:
        raise VgAssetsError(
            f"there are {len(in_prompts):,} prompts for {len(in_videos):,} videos. Each needs one line."
        )
    if not rows:
        raise VgAssetsError("it has no rows.")
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=["file", "caption"], dtype="str")
    return Table("CogVideo's two lists", cells, _ROLES)


def sidecar_names(folder: Folder) -> list[str]:
    folder.check_listed()
    return sorted(name for name in folder.names() if name.lower().endswith(".txt"))


def read_sidecars(folder: Folder, names: list[str], cache: Path) -> Table:
    described = dict(zip(names, folder.describe(names), strict=True))

    def read(name: str) -> tuple[str, str, str]:
        """The clip's name, its caption, and what went wrong."""
        stem, found = name[: -len(".txt")].encode(errors="replace").decode(), described[name]
        try:
            if isinstance(found, Rejection):
                raise found
            with open_local(folder.locate(name), found[1], cache) as path, open_text(path) as file:
                text = file.read(2 * MAX_CAPTION_CHARACTERS + 4)  # enough to see that it is too long
        except (Rejection, VgAssetsError) as error:
            if isinstance(error, Rejection) and error.reason == Reason.READ_ERROR:
                # To go on would drop the clip's stored row for a fault that may pass.
                raise VgAssetsError(f"Cannot read {redact(folder.locate(name))}: {error.detail}.") from None
            return stem, "", str(error)
        return stem, text.replace("\r\n", "\n").strip("\r\n"), ""

    frames = [
        pd.DataFrame(batch, columns=["file", "caption", "fault"], dtype="str")
        for batch in batches(folder.map(read, names))
    ]
    cells = join_batches(frames).set_axis(range(1, len(names) + 1))
    faults = cells.pop("fault")
    files = [redact(folder.locate(name)).encode(errors="replace").decode() for name in names]
    table = Table("sidecar .txt files", cells, _ROLES, "sidecar", faults[faults != ""].to_dict())
    table.files = pd.Series(files, index=cells.index, dtype="str")
    return table
