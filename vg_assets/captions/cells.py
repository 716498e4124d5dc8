"""What a cell's text can stand for: a list, a time, or a start with its end."""

import ast
import json
import math
import re
import warnings
from typing import Any

LIST_START = r"""\s*[\[(]\s*(?:['"\[({\])]|-?\d|null|None)"""
"""Text that does not begin like this is no list."""

_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_DECIMAL_COMMA = re.compile(r"\d+,(?!\d{3}$)\d+")  # 1,500 could be either
_RANGE = re.compile(r"\s*(\d[\d:.,]*)s?\s*(?:-+>?|\u2013|~|to)\s*(\d[\d:.,]*)s?\s*")
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|[^\s,'"\[\]()]+|[\])]""", re.DOTALL)


def parse_list(text: str) -> list[Any] | None:
    """A list as JSON, Python or NumPy prints it, or None for other text, such as `[music] a band plays`."""
    text = text.strip()
    if not re.match(LIST_START, text) or text[-1] not in "])" or (text[0] == "(" and "," not in text):
        return None
    try:
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        pass
    if "{" not in _ITEM.sub(lambda item: "" if item[0][0] in "'\"" else item[0], text):
        # NumPy prints no commas, and Python would join 'a' 'b' into one string.
        text = re.sub(rf"({_ITEM.pattern})\s*,?\s*", r"\1,", text, flags=re.DOTALL).removesuffix(",")
    try:
        with warnings.catch_warnings(action="ignore"):  # of unknown escapes
            found = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return _plain(found) if isinstance(found, list | tuple) else None


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if type(value) in (int, float) else value


def parse_seconds(text: str, unit_seconds: float = 1.0) -> float:
    """`62.5`, `62,5` or `00:01:02.5`; NaN for anything else."""
    text = text.strip()
    if clock := _CLOCK.fullmatch(text):
        return round(int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", ".")), 9)
    try:
        seconds = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return math.nan
    if unit_seconds != 1:
        seconds = round(seconds * unit_seconds, 9)
    return seconds if 0 <= seconds < math.inf else math.nan


def parse_spans(text: str) -> tuple[str, str] | list[tuple[str, str]] | None:
    """`[6, 12]` or `6-12` is one start and end, and `[[0, 6], [6, 12]]` a list of them. Else None."""
    items = parse_list(text)
    if span := _span(text if items is None else items):
        return span
    spans = [span for item in items or () if (span := _span(item))]
    return spans if items is not None and len(spans) == len(items) else None


def _span(value: Any) -> tuple[str, str] | None:
    if isinstance(value, str):
        found = _RANGE.fullmatch(value)
        return (found[1], found[2]) if found else None
    if isinstance(value, dict):
        ends = {str(name).lower().removesuffix("_time"): _plain(time) for name, time in value.items()}
        value = [ends.get("start"), ends.get("end")]
    is_pair = isinstance(value, list) and len(value) == 2
    if is_pair and all(isinstance(time, str) and not _RANGE.fullmatch(time) for time in value):
        return value[0], value[1]
    return None
