"""One row for each caption, where a table has several in a cell or in a row."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.captions.cells import LIST_START, parse_list, parse_spans
from vg_assets.captions.table import Table

COLUMNS = ["caption", "start", "end", "item"]
NO_ITEM = -1


def is_blank(texts: pd.Series) -> pd.Series:
    return (texts == "") | texts.str.isspace()


def spread(table: Table) -> pd.DataFrame:
    """`caption`, and as text `start` and `end` where the table has them; indexed as the cells are.

    Every row of cells gives at least one. Where a row lists several cuts, `item` says which one this is.
    A row that cannot be spread is added to `table.faults`.
    """
    names = table.roles.captions
    parts = [_spread_column(table, table.cells[name]) for name in names]
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return _spread_column(table, pd.Series("", index=table.cells.index, dtype="str"))
    rows = pd.concat(parts).sort_index(kind="stable")
    # With caption_1 to caption_5, a clip that has only three lacks nothing.
    filled = ~is_blank(rows["caption"]) & ~rows.index.isin(list(table.faults))
    return rows[filled | (~rows.index.isin(rows.index[filled]) & ~rows.index.duplicated())]


def items_of(column: pd.Series, items: np.ndarray) -> pd.Series:
    """Where a row lists its cuts, a list in another column, such as their scores, has an item for each."""
    chosen = (items != NO_ITEM) & column.str.match(LIST_START).to_numpy()
    if not chosen.any():
        return column
    counts = pd.Series(items, index=column.index).groupby(level=0).transform("max").to_numpy() + 1
    texts, last, values = column[chosen].tolist(), None, None
    for place, (text, item, count) in enumerate(zip(texts, items[chosen], counts[chosen], strict=True)):
        if text != last:
            last, values = text, parse_list(text)
        if values and len(values) == count:
            value = values[item]
            texts[place] = value if isinstance(value, str) else json.dumps(value, default=str)
    column = column.copy()
    column[chosen] = texts
    return column


def _spread_column(table: Table, captions: pd.Series) -> pd.DataFrame:
    roles = table.roles
    rows = captions.to_frame("caption")
    for role, name in (("start", roles.start), ("end", roles.end)):
        if name:
            rows[role] = table.cells[name]
    is_span = bool(roles.start) and roles.start == roles.end
    listed = np.full(len(rows), is_span)
    for name in rows.columns:
        listed |= rows[name].str.match(LIST_START).to_numpy()
    if table.faults:
        listed &= ~rows.index.isin(list(table.faults))
    if not listed.any():
        return rows
    numbers, found = [], []
    for number, *cells in rows[listed].reindex(columns=COLUMNS[:3], fill_value="").itertuples():
        try:
            parts = _spread_row(cells[0], _cuts(cells[1], cells[2], is_span))
        except ValueError as error:
            table.faults[number], parts = str(error), [(cells[0], "", "", NO_ITEM)]
        numbers += [number] * len(parts)
        found += parts
    spread = pd.DataFrame(found, index=numbers, columns=COLUMNS)[[*rows.columns, "item"]]
    return pd.concat([rows[~listed].assign(item=NO_ITEM), spread]).sort_index(kind="stable")


def _cuts(start: str, end: str, is_span: bool) -> tuple[str, str] | list[tuple[str, str]]:
    if is_span:
        spans = parse_spans(start) if start.strip() else ("", "")
        if spans is None:
            raise ValueError("its times are not a start and an end, or a list of those")
        return spans
    starts, ends = parse_list(start), parse_list(end)
    if starts is None or ends is None:
        return start, end
    if len(starts) != len(ends):
        raise ValueError(f"it lists {len(starts)} starts and {len(ends)} ends")
    return [(_text(one), _text(other)) for one, other in zip(starts, ends, strict=True)]


def _spread_row(cell: str, cuts: tuple[str, str] | list[tuple[str, str]]) -> list[tuple[str, str, str, int]]:
    listed = parse_list(cell)
    if listed is None and _is_broken_list(cell.strip()):
        raise ValueError("its list of captions has a wrong quote mark, or is cut off")
    captions = [cell] if listed is None else list(map(_text, listed)) or [""]
    if isinstance(cuts, tuple):
        return [(caption, *cuts, NO_ITEM) for caption in captions]
    if len(cuts) == 1:
        return [(caption, *cuts[0], 0) for caption in captions]
    if not cuts:
        raise ValueError("its list of cuts is empty")
    if not listed:
        captions *= len(cuts)
    if len(captions) != len(cuts):
        raise ValueError(f"it lists {len(cuts)} cuts, and captions for {len(captions)}")
    return [(caption, *cut, item) for item, (caption, cut) in enumerate(zip(captions, cuts, strict=True))]


def _is_broken_list(text: str) -> bool:
    return bool(re.match(r"""\[\s*['"]""", text)) and (text.endswith(("']", '"]')) or "]" not in text)


def _text(item: Any) -> str:
    if item is not None and not isinstance(item, str):
        raise ValueError("an item of its list is not text")
    if item and not item.isascii() and item.encode(errors="replace").decode() != item:
        raise ValueError("its list contains half of a Unicode surrogate pair")
    return item or ""
