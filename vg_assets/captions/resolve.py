"""From a name in a caption file to its one media file, or the reason that it has none."""

from collections.abc import Callable

import pandas as pd

from vg_assets.captions.names import SOUGHT_SEPARATOR
from vg_assets.captions.table import BATCH_ROWS
from vg_assets.errors import Reason, Rejection
from vg_assets.sources.credentials import quoted, redact, redact_text
from vg_assets.sources.files import Described, Folder
from vg_assets.sources.locations import is_remote

UNMATCHED = {"location": "", "size": 0, "stamp": ""}
_SHOWN = 5


def resolve(sought: pd.Index, look: Callable[[str], list[str]], folder: Folder) -> pd.DataFrame:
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
        frames.append(pd.DataFrame(outcomes, columns=[*UNMATCHED, "reason", "detail"]))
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
        detail = f"{redact_text(redact(names[0]))}: {faults[0][1].detail}"
    elif is_remote(wanted):
        detail = f"{redact(wanted)} is not in the media folder, and no other address is fetched"
    else:
        detail = f"no media file for {quoted(wanted)}"
    return "", 0, "", Reason.MISSING_FILE.value, detail
