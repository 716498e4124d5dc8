"""Which columns give a cut's start and end. Columns that look like that are used or named, never ignored."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from vg_assets.captions.cells import parse_seconds, parse_spans
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.roles import Roles, column_error, fold, is_youtube_id
from vg_assets.errors import VgAssetsError

_STARTS = {"start", "starts", "begin", "beginning", "onset", "from", "in", "st", "t0"}
_ENDS = {"end", "ends", "stop", "finish", "offset", "to", "out", "ed", "et", "t1"}
_WEAK = {"from", "in", "st", "t0", "offset", "to", "out", "ed", "et", "t1"}  # ordinary words, when alone
_FILLERS = {"time", "times", "timestamp", "timestamps", "timecode", "tc", "ts", "t", "at", "point"}
_FILLERS |= {"clip", "segment", "seg", "cut", "trim"}
_UNITS = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0)
_UNITS |= dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 0.001)
_COUNTS = {"frame", "frames", "sample", "samples", "idx", "index"}
_KNOWN = _STARTS | _ENDS | _FILLERS | _UNITS.keys() | _COUNTS
_DATES = {"date", "day", "month", "year"}
_SPANS = {"time", "times", "timestamp", "timestamps", "ts", "segment", "segments", "span", "spans"}
_SPANS |= {"interval", "intervals", "window", "windows", "moment", "moments", "timerange", "timespan"}
_DOUBTFUL_SPANS = {"cut", "cuts", "clip", "clips", "range", "scene", "scenes", "shots"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d+/\d+/\d+")
_SAMPLED_CELLS = 200


def find_times(cells: pd.DataFrame, roles: Roles, options: CaptionOptions) -> Roles:
    """`roles` with the times that their names alone did not give. A column of spans is both start and end."""
    free = [name for name in cells.columns if name not in roles.used()]
    if roles.start and not roles.end and any(map(parse_spans, _sample(cells[roles.start]))):
        roles = replace(roles, end=roles.start)
    if not roles.start and not roles.end and options.columns.keys() & {"start", "end"}:
        return roles
    starts, ends = (
        [name for name in free if _is_named(name, own, other) and any(map(_is_time, _sample(cells[name])))]
        for own, other in ((_STARTS, _ENDS), (_ENDS, _STARTS))
    )
    if not (roles.start or roles.end or (starts and ends)) and (span := _find_span(cells, free)):
        return replace(roles, start=span, end=span)
    starts = [roles.start] if roles.start else [] if "start" in options.columns else starts
    ends = [roles.end] if roles.end else [] if "end" in options.columns else ends
    length = next((name for name in free if _words(name) - _FILLERS - _UNITS.keys() == {"duration"}), None)
    if not starts and length and [fold(name) for name in ends] == ["offset"]:  # NeMo's manifests
        starts, ends = ends, []
    elif not (starts and ends):
        starts, ends = ([name for name in names if _is_clear(name, roles)] for names in (starts, ends))
    chosen = [[name for name in names if name in roles.used() or _is_plain(name)] for names in (starts, ends)]
    if any(names and len(clear) != 1 for names, clear in zip((starts, ends), chosen, strict=True)):
        raise _doubt(starts, ends, cells)
    start, end = (names[0] if names else None for names in chosen)
    if any(_words(name) & _COUNTS for name in (start, end) if name):
        raise _doubt(starts, ends, cells)
    if start and not end and is_youtube_id(roles.id or "") and "start" not in options.columns:
        return replace(roles, start=None, name_start=None if roles.file else start)
    has_length = start and not end and "end" not in options.columns
    return replace(roles, start=start, end=end, duration=length if has_length else None)


def unit_seconds(column: str) -> float:
    """`start_ms` counts in 0.001 s."""
    return min((_UNITS[word] for word in _words(column) if word in _UNITS), default=1.0)


def _words(name: str) -> set[str]:
    """`clipStart (s)`, `clip_start_s` and `clipstart_s` have the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"\b(t|time|clip|frame|seg)(start|begin|end|stop)\b", r"\1 \2", spaced.replace("_", " "))
    spaced = re.sub(r"\b(start|begin|end|stop|in|out)(time\w*|ms|sec\w*|frame|point|ts)\b", r"\1 \2", spaced)
    return set(re.findall(r"[^\W_]+", re.sub(r" in (?=ms|s|milli|frames)", " ", spaced)))


def _is_named(name: str, own: set[str], other: set[str]) -> bool:
    """`action_start` is named like a start, and `to_ms` like an end, but `signal_to_noise` is not."""
    words = _words(name)
    return bool(words & (own if words <= _KNOWN else own - _WEAK)) and not words & (other - _WEAK | _DATES)


def _is_plain(name: str) -> bool:
    return _words(name) <= _KNOWN - _COUNTS


def _is_clear(name: str, roles: Roles) -> bool:
    """Whether a start without an end, or an end without a start, is still a time."""
    words = _words(name)
    return name in roles.used() or (words <= _KNOWN and bool(words & (_STARTS | _ENDS) - _WEAK))


def _sample(column: pd.Series) -> list[str]:
    filled = np.flatnonzero(column != "")
    return column.iloc[filled[:: 1 + len(filled) // _SAMPLED_CELLS]].tolist()


def _is_time(text: str) -> bool:
    """Also forms that cannot be read, such as `1m30s`: their rows are rejected, which says so."""
    return bool(re.match(r"""[\s\[('"+.-]*(PT)?\d""", text)) and not _DATE.search(text)


def _find_span(cells: pd.DataFrame, free: list[str]) -> str | None:
    clear, doubtful = [], []
    for name in free:
        texts, words = _sample(cells[name]), _words(name)
        pairs = [found[0] if isinstance(found, list) else found for found in map(parse_spans, texts) if found]
        pairs = [(start, end) for start, end in pairs if parse_seconds(start) < parse_seconds(end)]
        if not pairs or words & _DATES:
            if words & _SPANS and any(re.match(r"\s*\[\s*\[", text) for text in texts):
                doubtful.append(name)
            continue
        is_named = bool(words & _SPANS or {"start", "end"} <= words) and not words & _COUNTS
        is_clock = ":" in pairs[0][1] and 2 * len(pairs) >= len(texts)
        # Records with times of their own, such as a transcript's, need not be this caption's.
        if (is_named or is_clock) and "{" not in texts[0]:
            clear.append(name)
        elif words & (_SPANS | _DOUBTFUL_SPANS | {"frames"}):
            doubtful.append(name)
    if len(clear) > 1 or (doubtful and not clear):
        raise _doubt(clear or doubtful, clear or doubtful, cells)
    return clear[0] if clear else None


def _doubt(starts: list[str], ends: list[str], cells: pd.DataFrame) -> VgAssetsError:
    names = " and ".join(repr(name[:60]) for name in dict.fromkeys(starts + ends))
    example = ", ".join(f"{role}: {found[0]}" for role, found in (("start", starts), ("end", ends)) if found)
    use = f"If they are seconds, name them in the config, as in `columns: {{{example}}}`"
    if any(_words(name) & _COUNTS for name in starts[:1] + ends[:1]):
        use = "To cut there, give the times in seconds, as the columns `start` and `end`"
    return column_error(
        f"{names} may give a cut's start and end. {use}. "
        "To use whole files, give `columns: {start: null, end: null}`",
        list(cells.columns),
    )
