"""Layouts made of records: JSON, JSON Lines and Parquet."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from vg_assets.captions.json_shapes import find_records, flatten, join_msrvtt
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.roles import find_roles
from vg_assets.captions.table import BATCH_ROWS, Table, batches, check_width, join_batches
from vg_assets.errors import VgAssetsError

MSRVTT = "MSR-VTT JSON"


class _Number(str):
    """A JSON number as it was written: the id 1.10 is not 1.1."""


class _Fault(str):
    """Stands for a record that could not be read."""


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None)


def read_json(file: TextIO, options: CaptionOptions) -> Table:
    """One JSON document, or one record a line, whichever the file is."""
    is_lines = _has_record_lines(list(islice(filter(str.strip, file), 20)))
    file.seek(0)
    if is_lines:
        lines = ((number, _parse_line(line)) for number, line in enumerate(file, 1) if line.strip())
        return _tabulate("JSON Lines", "line", lines, options)
    try:
        document = _DECODER.decode(file.read())
    except json.JSONDecodeError as error:
        raise VgAssetsError(
            f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    if isinstance(document, dict) and {"videos", "sentences"} <= document.keys():
        return _tabulate(MSRVTT, "sentence", enumerate(join_msrvtt(document), 1), options)
    return _tabulate("JSON", "record", enumerate(find_records(document, options), 1), options)


def read_parquet(path: Path, options: CaptionOptions) -> Table:
    try:
        with pq.ParquetFile(path) as file:
            # Embedded media has no place in a table of text.
            names = [column.name for column in file.schema_arrow if "binary" not in str(column.type)]
            parts = file.iter_batches(BATCH_ROWS, columns=names)
            records = (record for part in parts for record in part.to_pylist())
            return _tabulate("Parquet", "row", enumerate(records, 1), options)
    except (pa.ArrowException, OSError) as error:
        raise VgAssetsError(f"not a valid Parquet file: {error}") from None


def _has_record_lines(start: list[str]) -> bool:
    """Whether these are lines of JSON Lines, of which the first may be broken."""
    if len(start) < 2 or start[0].lstrip().startswith("[") or start[0].rstrip().endswith(("[", "{", ",")):
        return False
    return any(isinstance(_parse_line(line), dict) for line in start)


def _parse_line(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return _Fault(f"not valid JSON at column {error.colno}: {error.msg}")


def _tabulate(layout: str, unit: str, records: Iterable[tuple[int, Any]], options: CaptionOptions) -> Table:
    faults: dict[int, str] = {}
    lists: dict[str, list[int]] = defaultdict(list)
    not_text: dict[str, list[int]] = defaultdict(list)
    names: set[str] = set()
    frames = []
    numbers = array("q")
    for batch in batches(flatten(records, options)):
        columns: dict[str, list[str]] = {}
        first = len(numbers)
        numbers.extend(number for number, _ in batch)
        for position, (_, record) in enumerate(batch):
            row = first + position
            if not isinstance(record, dict):
                faults[row] = record if isinstance(record, _Fault) else "not an object with named fields"
                continue
            for name, value in record.items():
                if name not in columns:
                    names.add(name)
                    check_width(len(names))
                    columns[name] = [""] * len(batch)
                text = value
                if not isinstance(value, str):
                    text = _as_text(value)
                    if isinstance(value, list | dict | bool):
                        (lists if isinstance(value, list) else not_text)[name].append(row)
                if not text.isascii() and (valid := text.encode(errors="replace").decode()) != text:
                    faults[row], text = f"{name!r} contains half of a Unicode surrogate pair", valid
                columns[name][position] = text
        frames.append(pd.DataFrame(columns, index=range(len(batch)), dtype="str"))
    cells = join_batches(frames)
    roles = find_roles(list(cells.columns), options)
    for name in filter(None, roles.used()):
        for row in not_text[name] + (
            [] if name in (*roles.captions, roles.start, roles.end) else lists[name]
        ):
            faults[row] = f"{name!r} is not text"
    return Table(layout, cells, roles, np.array(numbers), unit, faults)


def _as_text(value: Any) -> str:
    if value is None or value != value:  # pandas writes a missing number as NaN
        return ""
    return _as_json(value) if isinstance(value, list | dict | bool) else str(value)


def _as_json(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(item)}" for key, item in value.items()) + "}"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False, default=str)
