"""The two ways in which things go wrong: the build stops, or one row is left out."""

import difflib
from collections.abc import Iterable
from enum import StrEnum


class VgAssetsError(Exception):
    """A fault that the user can fix. The message names the cause and is shown without a traceback."""


class NotComputed(VgAssetsError):
    """A command that only looks needs scans or captions that no build has made yet."""


def nearest(name: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    choices = list(choices)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"The choices: {', '.join(choices)}."


def listed(ids: Iterable[str], most: int = 10) -> str:
    ids = list(dict.fromkeys(ids))
    return ", ".join(ids[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")


class Reason(StrEnum):
    """Why a row is in `rejected.tsv`. docs/checks.md explains each."""

    BAD_ROW = "bad_row"
    DUPLICATE_ROW = "duplicate_row"
    NO_CAPTION = "no_caption"
    CAPTION_TOO_LONG = "caption_too_long"
    MISSING_FILE = "missing_file"
    READ_ERROR = "read_error"
    UNREADABLE = "unreadable"
    TRUNCATED = "truncated"
    NO_VIDEO = "no_video"
    NO_AUDIO = "no_audio"
    SILENT_AUDIO = "silent_audio"
    TOO_SHORT = "too_short"
    TOO_LONG = "too_long"
    TOO_LARGE = "too_large"
    WRONG_SHAPE = "wrong_shape"
    HDR = "hdr"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    EXCLUDED = "excluded"
    FILTERED = "filtered"


TRANSIENT_REASONS = frozenset({Reason.MISSING_FILE, Reason.READ_ERROR, Reason.TIMEOUT, Reason.CRASHED})
"""These may be the machine's fault and not the clip's, so the next build tries again."""
CHOSEN_REASONS = frozenset({Reason.EXCLUDED, Reason.FILTERED})
"""The user asked for these, so they count toward no limit."""


class Rejection(Exception):
    """One clip cannot be used; the rest go on.

    `request` is the one request that the clip cannot meet (silent sound says nothing of the picture),
    or None when the fault is the whole file's.
    """

    def __init__(self, reason: Reason, detail: str, request: object = None) -> None:
        super().__init__(reason, detail, request)
        self.reason, self.detail, self.request = reason, detail, request

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
