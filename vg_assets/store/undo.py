"""Takes back the rows that an unfinished publish added to files that versions share.

The note names the links in the staging folder. Publishing renames those away, so it leaves nothing to undo.
"""

import os
from contextlib import suppress
from pathlib import Path

from vg_assets.store.disk import read_json, sync, write_json

UNDO = "undo.json"


def note_growth(staging: Path, files: list[Path]) -> None:
    """Call before the files grow."""
    sync(files[0].parent)
    before = {
        str(file.relative_to(staging)): [(now := file.stat()).st_size, now.st_mtime_ns] for file in files
    }
    write_json(staging / UNDO, (read_json(staging / UNDO) or {}) | before)


def roll_back(staging: Path) -> None:
    if not (sizes := read_json(staging / UNDO)):
        return
    for name, (size, modified_ns) in sizes.items():
        if (file := staging / name).exists():
            os.truncate(file, size)
            with suppress(PermissionError):  # another user's file
                os.utime(file, ns=(modified_ns, modified_ns))
            sync(file)
    (staging / UNDO).unlink()
    sync(staging)
