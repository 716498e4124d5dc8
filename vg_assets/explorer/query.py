"""The search, filters and order of a list of rows. A request gives names and values, and never an expression."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from vg_assets.errors import nearest
from vg_assets.explorer.rows import KEPT, VersionRows, cell_text

PAGE_ROWS = 50
REJECTED = "rejected"
MOST_TERMS, MOST_CHARACTERS = 20, 2000


def _contains(column: pd.Series, text: str) -> pd.Series:
    return column.astype(str).str.contains(text, case=False, regex=False)


TESTS: dict[str, Callable[[pd.Series, Any], pd.Series]] = {
    "is": operator.eq,
    "is not": operator.ne,
    "at least": operator.ge,
    "at most": operator.le,
    "contains": _contains,
}


class Filter(NamedTuple):
    column: str
    test: str
    value: str


@dataclass(frozen=True)
class Query:
    search: str = ""
    status: str = ""
    bucket: str = ""
    filters: tuple[Filter, ...] = ()
    sort: str = ""
    descending: bool = False
    all_columns: bool = False

    @classmethod
    def of(cls, given: QueryParams) -> "Query":
        """A filter without a column is the form's empty one."""
        parts = zip(*map(given.getlist, Filter._fields), strict=False)
        filters = tuple(dict.fromkeys(Filter(*each) for each in parts if each[0]))
        search = given.get("search", "")
        longest = max(len(value) for value in ["", *(value for _, value in given.multi_items())])
        if longest > MOST_CHARACTERS or max(len(filters), len(search.split())) > MOST_TERMS:
            limits = f"{MOST_TERMS} words, {MOST_TERMS} filters and {MOST_CHARACTERS:,} characters in each"
            raise HTTPException(400, f"A search takes at most {limits}.")
        status, bucket, sort = (given.get(name, "") for name in ("status", "bucket", "sort"))
        return cls(search, status, bucket, filters, sort, "descending" in given, "all_columns" in given)

    def link(self, page: int = 1, **changes: Any) -> str:
        """The end of the address of this query, with these changes."""
        fields: dict[str, Any] = vars(replace(self, **changes)) | {"page": page if page > 1 else ""}
        filters = [pair for each in fields.pop("filters") for pair in each._asdict().items()]
        pairs = [(name, 1 if value is True else value) for name, value in fields.items() if value] + filters
        return f"?{urlencode(pairs)}" if pairs else ""

    def without(self, dropped: Filter) -> str:
        return self.link(filters=tuple(each for each in self.filters if each != dropped))


def select(rows: VersionRows, query: Query) -> np.ndarray:
    """The numbers of the matching rows, in order. Each word must be in the id or the caption."""
    table, chosen = rows.table, np.ones(len(rows.table), bool)
    if query.status:
        status = table["status"]
        chosen &= (status != KEPT if query.status == REJECTED else status == query.status).to_numpy()
    if query.bucket:
        chosen &= (table["bucket"] == query.bucket).to_numpy()
    for each in query.filters:
        chosen &= _matches(rows, each).to_numpy()
    for word in query.search.split():
        texts = table.loc[chosen, ["id", "caption"]]
        chosen[chosen] = _contains(texts["id"], word) | _contains(texts["caption"], word)
    if not query.sort:
        return np.flatnonzero(chosen)
    values = _column(rows, query.sort)[chosen]
    return values.sort_values(ascending=not query.descending, kind="stable").index.to_numpy()


def _column(rows: VersionRows, name: str) -> pd.Series:
    if name not in rows.table:
        raise HTTPException(400, f"This version has no column {name!r}. {nearest(name, rows.table)}")
    return rows.table[name]


def _matches(rows: VersionRows, wanted: Filter) -> pd.Series:
    column = _column(rows, wanted.column)
    if wanted.test not in TESTS:
        raise HTTPException(400, f"There is no test {wanted.test!r}. {nearest(wanted.test, TESTS)}")
    if wanted.test == "contains" or not rows.is_number(wanted.column):
        return TESTS[wanted.test](column, wanted.value)
    try:
        if wanted.test in ("is", "is not"):
            return TESTS[wanted.test](_is_shown_as(column, float(wanted.value.strip() or "nan")), True)
        return TESTS[wanted.test](column, float(wanted.value))
    except ValueError:
        problem = f"{wanted.column} has numbers, such as 4.5, and {wanted.value!r} is not one."
        raise HTTPException(400, problem) from None


def _is_shown_as(column: pd.Series, number: float) -> pd.Series:
    """Users type what they see: 29.97 finds 30000/1001. NaN finds empty cells."""
    if np.isnan(number):
        return column.isna()
    near = column[np.isclose(column, number, rtol=1e-3, atol=0)].unique().tolist()
    return column.isin([number, *(value for value in near if float(cell_text(float(value))) == number)])
