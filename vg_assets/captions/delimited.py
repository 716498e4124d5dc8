"""CSV, TSV and their like: with a header, or in VGGSound's or scepter's layout without one."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile

import numpy as np
import pandas as pd

from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.quoting import Dialect, split_rows
from vg_assets.captions.roles import column_error, find_roles, fold, has_known_name, is_header
from vg_assets.captions.table import Table, batches, check_width, join_batches
from vg_assets.errors import VgAssetsError
from vg_assets.sources.credentials import quoted, redact_text
from vg_assets.sources.suffixes import split_media_suffix

SCEPTER_DELIMITER = "#;#"
VGGSOUND = "VGGSound's list"
_SCEPTER_FIELDS = ["video_path", "prompt"]
_VGGSOUND_FIELDS = ["youtube_id", "start_second", "label", "split"]
_VGGSOUND_ROW = re.compile(r"[^\n]+\n\d+(\.0*)?\n[^\n]*\n(train|test|val\w*)", re.IGNORECASE)
_LAYOUTS = {
    SCEPTER_DELIMITER: "scepter's index",
    "\t": "tab-separated",
    ",": "comma-separated",
    ";": "semicolon-separated",
    "|": "bar-separated",
}
_HEADER_WITHIN_LINES = 50
_COMMENT = re.compile(r"(#+|//|%)\s*((columns|fields|format|header)\s*:\s*)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Shape:
    dialect: Dialect
    names: list[str]
    header_line: int = 0
    """The rows begin after this line."""

    @property
    def layout(self) -> str:
        if self.names is _VGGSOUND_FIELDS:
            return VGGSOUND
        return _LAYOUTS.get(self.dialect.delimiter, f"separated by {self.dialect.delimiter!r}")


def read_delimited(text: Iterable[str], options: CaptionOptions) -> Table:
    """`text` gives lines with their ends."""
    lines = iter(text)
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    shape = _find_shape([(number, line) for number, line in enumerate(head, 1) if line.strip()], options)
    has_comments = any(map(_COMMENT.match, head[: shape.header_line]))
    dialect, names, width = shape.dialect, shape.names, len(shape.names)
    check_width(width)
    roles = find_roles(names, options)
    if len(set(names)) < width:
        raise column_error("two columns have the same name", names)
    ends_in_caption = roles.captions == (names[-1],)
    last_takes_rest = len(dialect.delimiter) > 1 or (ends_in_caption and options.fields is not None)
    clip_column = names.index(roles.clip)
    faults: dict[int, str] = {}
    numbers = array("q")

    def fit(cells: list[str]) -> tuple[list[str], str]:
        """Bring a row to the header's width, and say so if that loses or invents anything."""
        surplus = cells[width:]
        # "a dog, barking" typed without quote marks: in prose, a blank follows the comma.
        is_prose = ends_in_caption and dialect.delimiter != "\t" and all(c[:1] == " " for c in surplus)
        if surplus and (last_takes_rest or is_prose):
            return [*cells[: width - 1], dialect.delimiter.join(cells[width - 1 :])], ""
        fault = f"{len(cells)} fields where {width} are expected"
        if surplus:
            fault += f"; put quote marks around text that contains {dialect.delimiter!r}"
            return cells[:width], fault if "".join(surplus).strip() else ""
        return cells + [""] * (width - len(cells)), "" if width == 2 and ends_in_caption else fault

    def rows() -> Iterator[list[str]]:
        body = chain(head[shape.header_line :], lines)
        for number, cells, fault in split_rows(body, shape.header_line + 1, dialect, width, clip_column):
            if not cells or (not cells[0].strip() and not "".join(cells).strip()):
                continue
            if len(cells) != width:
                if has_comments and cells[0][:2] in ("#", "# ", "##"):
                    continue
                cells, misfit = fit(cells)
                fault = fault or misfit
            if fault or cells == names:
                faults[len(numbers)] = fault or "the header again"
            numbers.append(number)
            yield cells

    frames = []
    for batch in batches(rows()):
        columns = dict(zip(names, zip(*batch, strict=True), strict=True))
        frames.append(pd.DataFrame(columns, dtype="str"))
    return Table(shape.layout, join_batches(frames), roles, np.array(numbers), faults=faults)


def _find_shape(head: list[tuple[int, str]], options: CaptionOptions) -> _Shape:
    if not head:
        raise VgAssetsError("it has no rows.")
    delimiters = [options.delimiter] if options.delimiter else list(_LAYOUTS)
    readings = [
        (number, dialect, dialect.split(line))
        for number, line in head
        for dialect in (_dialect(line, delimiter) for delimiter in delimiters if delimiter in line)
    ]
    if not readings:
        raise VgAssetsError(
            f"found no {' or '.join(map(repr, delimiters))} between columns in {quoted(head[0][1].strip(), 80)}. "
            "It needs a column of clips and a column of captions; `delimiter` names another separator."
        )
    # The comments at the top end where the rows begin. `#1.mp4` is a row.
    remarks = list(takewhile(lambda item: re.match(r"(#+|//|%)(\s|$)", item[1]), head))
    top = remarks[-1][0] if remarks else 0
    rows = [reading for reading in readings if reading[0] > top] or readings
    if options.fields:
        names = list(options.fields)
        number, dialect, cells = next((r for r in rows if len(r[2]) >= len(names)), rows[0])
        if list(map(fold, cells)) == list(map(fold, names)):
            return _Shape(dialect, names, number)
        return _Shape(Dialect(dialect.delimiter), names, top)
    comments = [reading for reading in reversed(readings) if reading[0] <= top]
    for number, dialect, cells in rows + comments:
        if is_header(names := _column_names(cells), options):
            if number <= top:  # a comment is typed by hand, and need not be spaced or split as the rows are
                dialect = next((found for _, found, row in rows[:3] if len(row) == len(names)), dialect)
            return _Shape(dialect, names, max(number, top))
    for _, dialect, cells in rows:
        if has_known_name(cells[:2]):  # a header, over rows that only look like VGGSound's
            break
        if _VGGSOUND_ROW.fullmatch("\n".join(cells).strip()):
            return _Shape(dialect, _VGGSOUND_FIELDS, top)
    _, dialect, cells = rows[0]
    is_scepter = dialect.delimiter == SCEPTER_DELIMITER or (
        options.delimiter and split_media_suffix(cells[0])[1]
    )
    alike = [cells for _, other, cells in rows if other.delimiter == dialect.delimiter]
    has_more_fields = min(map(len, alike)) > 2 and (len(alike) > 1 or cells[1].isdecimal())
    if is_scepter and not has_more_fields:
        return _Shape(Dialect(dialect.delimiter), _SCEPTER_FIELDS, top)
    if is_scepter:
        raise VgAssetsError(
            "every line has more than a path and a prompt. Name the fields in the config, as in "
            "`fields: [video_path, width, height, prompt]`; the last one may contain the delimiter."
        )
    # No line is a known header. The message shows the likeliest: the first that names any known column.
    cells = next((cells for _, _, cells in comments + rows if has_known_name(cells)), cells)
    try:
        find_roles(_column_names(cells), options)
    except VgAssetsError as error:
        raise VgAssetsError(f"{error} If there is no header, give `fields: [file, caption]`.") from None
    raise column_error("found no header", cells)


def _dialect(line: str, delimiter: str) -> Dialect:
    unquoted = re.sub(r'"[^"]*"', '""', line.rstrip())
    return Dialect(delimiter, len(delimiter) == 1 and f"{delimiter} " in unquoted)


def _column_names(cells: list[str]) -> list[str]:
    names = [redact_text(cell.strip()) for cell in cells]
    if (mark := _COMMENT.match(names[0])) and names[0][mark.end() :]:
        names[0] = names[0][mark.end() :].strip('"')
    while names and not names[-1]:
        names.pop()
    return [name or f"column_{position}" for position, name in enumerate(names, 1)]
