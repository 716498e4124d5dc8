"""Evaluates `filter`, a SQL condition. DuckDB parses it, and runs only a tree of the parts listed here."""

import json
from typing import Any, Literal

import duckdb
import numpy as np
import pandas as pd

from vg_assets.errors import VgAssetsError, nearest
from vg_assets.stages.table import CAPTION_COLUMNS, EXTRA, RowTable

Kind = Literal["number", "text", "truth", "any"]
Node = dict[str, Any]

_ARITHMETIC = (
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "abs",
    "round",
    "floor",
    "ceil",
    "sqrt",
    "least",
    "greatest",
)
_TEXT_TESTS = ("~~", "!~~", "~~*", "!~~*", "starts_with", "ends_with", "regexp_matches")  # `like` is ~~
FUNCTIONS: dict[str, tuple[Kind | None, Kind | None]] = {
    **dict.fromkeys(_ARITHMETIC, ("number", "number")),
    **dict.fromkeys(_TEXT_TESTS, ("text", "truth")),
    **dict.fromkeys(("lower", "upper", "trim"), ("text", "text")),
    "length": ("text", "number"),
    "contains": (None, "truth"),  # also `x in [1, 2]`
    "list_value": (None, None),
}
"""The kind of each function's arguments and of its result. None is whatever the arguments agree on."""
_CONSTANTS: dict[str, Kind] = {"INTEGER": "number", "NUMERIC": "number", "STRING": "text", "BOOLEAN": "truth"}
_TRUTHS = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(("false", "no", "0", "0.0"), False)
_CLOSED = {
    "enable_external_access": False,
    "autoload_known_extensions": False,
    "autoinstall_known_extensions": False,
}


def filter_details(table: RowTable, condition: str) -> pd.Series:
    """For each row, why the condition leaves it out, or "". A rejected row is left out only if it is false."""
    binder = _Binder(table)
    with duckdb.connect(config={**_CLOSED, "threads": 1}) as database:
        try:
            tree = json.loads(
                database.execute("select json_serialize_sql(?)", [f"select {condition}"]).fetchall()[0][0]
            )
            plain = json.loads(database.execute("select json_serialize_sql('select 1')").fetchall()[0][0])
            if tree["error"]:
                raise VgAssetsError(f"filter: {tree['error_message']}.")
            parts = tree["statements"][0]["node"].pop("select_list", [])
            plain["statements"][0]["node"].pop("select_list")
            if len(parts) != 1 or tree != plain or parts[0]["alias"]:
                raise VgAssetsError("filter must be one condition, such as `aesthetic >= 5 and fps > 20`.")
            if binder.bind(parts[0], "truth") != "truth":
                raise VgAssetsError("filter must be true or false for each row, such as `aesthetic >= 5`.")
            tree["statements"][0]["node"]["select_list"] = parts
            query = database.execute("select json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0]
            database.register("clips", pd.DataFrame({"line": table.rows["line"], **binder.values}))
            kept = database.execute(f"{query} from clips").df().iloc[:, 0].astype("boolean")
        except (duckdb.Error, RecursionError) as error:
            raise VgAssetsError(f"filter: {str(error).splitlines()[0]}") from None
    details = pd.Series(np.where(kept.fillna(True), "", "the filter is false"), dtype=str)
    is_open = kept.isna() & table.good
    details[is_open] = "the filter has no value"
    for alias, values in binder.values.items():
        details[is_open & values.isna()] = f"{binder.names[alias]} is empty"
    return details


def filter_columns(table: RowTable) -> dict[str, pd.Series]:
    """A column of the caption file takes its name before one of ours, which is then `clip.NAME`."""
    rows = table.rows
    own = {
        name: rows[name] for name in table.shown if name in table.columns and name not in ("reason", "detail")
    }
    own |= {
        "label": rows["caption"],
        "duration": rows["video_seconds"].where(rows["frames"] > 0, rows["audio_seconds"]),
    }
    is_probed = (rows["frames"] > 0) | (rows["sample_rate"] > 0)
    own |= {name: own[name].where(is_probed) for name in own if name not in (*CAPTION_COLUMNS, "label")}
    extras = {name.removeprefix(EXTRA): rows[name] for name in rows if name.startswith(EXTRA)}
    prefixed = {f"clip.{name}": column for name, column in own.items()}
    return own | extras | prefixed | {EXTRA + name: column for name, column in extras.items()}


class _Binder:
    """Checks a tree, and puts a column of the right type, under a name of ours, for each column that it names."""

    def __init__(self, table: RowTable) -> None:
        self._table, self._columns = table, filter_columns(table)
        self.values: dict[str, pd.Series] = {}
        self.names: dict[str, str] = {}

    def bind(self, node: Node, wanted: Kind | None) -> Kind | None:
        if node["class"] == "COLUMN_REF":
            return self._bind_column(node, wanted)
        if node["class"] == "CONSTANT":
            if wanted == "number" and _is_number(node):
                node["literal"] = {"kind": "NUMERIC", "text": repr(float(node["literal"]["text"]))}
            return _CONSTANTS.get(node["literal"]["kind"])
        children, (given, result) = _children(node), _signature(node)
        given = given or (wanted if result is None else None) or self._common_kind(node)
        for child in children:
            self.bind(child, given)
        return result or given

    def _common_kind(self, node: Node) -> Kind:
        """Text compares as numbers with a number, and by size with a column or a quoted number."""
        leaves = [
            leaf for child in _children(node) for leaf in (_children(child) if _is_list(child) else [child])
        ]
        kinds = {self._own_kind(leaf) for leaf in leaves}
        by_size = any(word in node["type"] for word in ("THAN", "BETWEEN"))
        if "number" in kinds or (by_size and any(map(_is_number, leaves))):
            return "number"
        if kinds == {None} and len(leaves) > 1:
            columns = (self._column(leaf)[1] for leaf in leaves if leaf["class"] == "COLUMN_REF")
            numeric = [_numbers(column).notna()[column.str.strip() != ""] for column in columns]
            return "number" if all(each.any() if by_size else each.all() for each in numeric) else "text"
        return "truth" if "truth" in kinds else "text"

    def _own_kind(self, node: Node) -> Kind | None:
        if node["class"] == "COLUMN_REF":
            return "number" if self._column(node)[1].dtype.kind in "if" else None
        return _CONSTANTS.get(node["literal"]["kind"]) if node["class"] == "CONSTANT" else _signature(node)[1]

    def _column(self, node: Node) -> tuple[str, pd.Series]:
        typed = ".".join(node["column_names"])
        name = (
            typed
            if typed in self._columns
            else next((n for n in self._columns if n.lower() == typed.lower()), None)
        )
        if name is None:
            choices = [name for name in self._columns if not name.startswith(("clip.", EXTRA))]
            raise VgAssetsError(
                f"filter: there is no column {typed!r}. {nearest(typed, choices)} Text goes in single quotes."
            )
        return name, self._columns[name]

    def _bind_column(self, node: Node, wanted: Kind | None) -> Kind | None:
        name, values = self._column(node)
        if values.dtype.kind in "if":
            wanted = "number"
        elif wanted == "any":
            values = values.where(values.str.strip() != "")
        elif wanted in ("number", "truth"):
            cells = values.str.strip().fillna("")
            values = (
                _numbers(cells) if wanted == "number" else cells.str.lower().map(_TRUTHS).astype("boolean")
            )
            if (wrong := values.isna() & (cells != "") & self._table.good).any():
                row, what = (
                    self._table.rows[wrong].iloc[0],
                    "a number" if wanted == "number" else "true or false",
                )
                raise VgAssetsError(
                    f"filter: {name} is {cells[wrong].iloc[0][:80]!r}, which is not {what}, at {row['id']} "
                    f"({row['caption_file']}, line {row['line']}). Correct the cell, or exclude the row."
                )
        node["column_names"] = [alias := f"c{len(self.values)}"]
        self.values[alias], self.names[alias] = values, name
        return wanted


def _numbers(cells: pd.Series) -> pd.Series:
    """Exactly as Python reads them, which `pd.to_numeric` does not."""
    cells = cells.str.strip()
    return cells.where(cells.str.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")).astype(
        float
    )


def _is_number(node: Node) -> bool:
    is_text = node["class"] == "CONSTANT" and node["literal"]["kind"] == "STRING"
    return is_text and bool(_numbers(pd.Series([node["literal"]["text"]])).notna().all())


def _is_list(node: Node) -> bool:
    return node.get("function_name") == "list_value"


def _children(node: Node) -> list[Node]:
    named = [node[name] for name in ("left", "right", "input", "lower", "upper") if name in node]
    return [*named, *node.get("children", ()), *(each["expression"] for each in node.get("arguments", ()))]


def _signature(node: Node) -> tuple[Kind | None, Kind | None]:
    if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
        return "truth", "truth"
    if node["class"] in ("COMPARISON", "BETWEEN") or node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
        return None, "truth"
    if node["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
        return "any", "truth"
    is_plain = node["class"] == "FUNCTION" and not (node["filter"] or node["order_bys"]["orders"])
    if is_plain and node["function_name"].lower() in FUNCTIONS:
        return FUNCTIONS[node["function_name"].lower()]
    names = ", ".join(name for name in FUNCTIONS if name.isidentifier() and name != "list_value")
    raise VgAssetsError(
        f"filter cannot use {node.get('function_name') or node['class'].lower()}. It takes columns, numbers, 'text', "
        f"comparisons, arithmetic, and, or, not, in, between, like, is null, and these functions: {names}."
    )
