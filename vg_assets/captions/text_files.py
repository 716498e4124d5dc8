"""Opening text files, and CogVideo's two lists."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from vg_assets.captions.roles import Roles
from vg_assets.captions.table import Table
from vg_assets.errors import VgAssetsError
from vg_assets.sources.files import Folder

PROMPT_LISTS = ("prompts.txt", "prompt.txt", "captions.txt")
VIDEO_LISTS = ("videos.txt", "video.txt")
_ROLES = Roles(captions=("caption",), file="file")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file as UTF-8, with or without a byte-order mark, and its line ends as they are."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        # The text around it is not shown: it could be part of a signed address.
        with path.open(encoding="utf-8", errors="surrogateescape") as file:
            line = next((n for n, text in enumerate(file, 1) if re.search("[\udc80-\udcff]", text)), 1)
        raise VgAssetsError(f"line {line} is not UTF-8 text. Save it as UTF-8.") from None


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
    cells = pd.DataFrame(list(rows.values()), columns=["file", "caption"], dtype="str")
    return Table("CogVideo's two lists", cells, _ROLES, np.array(list(rows)))
