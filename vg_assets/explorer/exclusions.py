"""Adds an id to a dataset's `exclude` file, and takes it out again. Every other line stays as it is."""

import re
import shutil
import threading
from collections.abc import Callable

import pandas as pd

from vg_assets.errors import VgAssetsError
from vg_assets.stages.select.stage import excluded_ids, ids_in
from vg_assets.stages.split import Split
from vg_assets.store.disk import is_writable, replacing
from vg_assets.store.published import tsv_bytes

BOM = "\ufeff"
_editing = threading.Lock()


def current(split: Split) -> tuple[set[str], str]:
    """The ids that the file names now, or why it cannot be read. Browsing goes on without it."""
    try:
        return excluded_ids(split), ""
    except (VgAssetsError, OSError) as error:
        return set(), str(error)


def exclude(split: Split, row_id: str) -> None:
    def add(text: str) -> str:
        end = "\r\n" if "\r\n" in text else "\n"
        is_open = text and not text.endswith(("\n", "\r"))
        return text + (end if is_open else "") + _line(row_id) + end

    _edit(split, row_id, add, is_wanted=True)


def include(split: Split, row_id: str) -> None:
    def remove(text: str) -> str:
        # An id with a line break takes several lines.
        text = re.sub(rf"(?m)^{re.escape(_line(row_id))}(\r\n|\r|\n|\Z)", "", text)
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|\Z)", text)
        return "".join(line for line in lines if row_id not in ids_in(line))

    _edit(split, row_id, remove, is_wanted=False)


def _line(row_id: str) -> str:
    """As `index.tsv` has it. Quotes also keep the spaces at its ends, without which it may be another id."""
    cell = tsv_bytes(pd.DataFrame({"": [row_id]})).decode()[1:-1]
    return f'"{cell}"' if cell != cell.strip() or cell.startswith(BOM) else cell


def _edit(split: Split, row_id: str, change: Callable[[str], str], *, is_wanted: bool) -> None:
    file = split.exclude_file.resolve()
    with _editing:
        if (file.exists() and row_id in excluded_ids(split)) == is_wanted:
            return
        if not (is_writable(file) and is_writable(file.parent)):
            raise VgAssetsError(f"You may not write to {file}. Name another file with `exclude:`.")
        old = file.read_bytes().decode() if file.exists() else ""
        new = change(old.removeprefix(BOM))
        if (row_id in ids_in(new)) != is_wanted:
            raise VgAssetsError(f"The id {row_id!r} cannot be told apart in {file}. Edit that file by hand.")
        with replacing(file) as temporary:
            temporary.write_bytes((BOM * old.startswith(BOM) + new).encode())
            if file.exists():
                shutil.copymode(file, temporary)
