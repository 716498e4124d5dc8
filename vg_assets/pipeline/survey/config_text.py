"""Adds a dataset to the text of a config, and leaves the rest of it as the user wrote it."""

import json
import textwrap
from contextlib import suppress
from typing import Any

import yaml

from vg_assets.config import read_document


def as_yaml(document: dict[str, Any], indent: int = 2) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, indent=indent, width=2**30)


def with_dataset(content: bytes, name: str, settings: dict[str, Any]) -> bytes | None:
    """None where the lines cannot be added without changing what the others mean."""
    with suppress(UnicodeError, yaml.YAMLError, StopIteration):
        changed = _insert(content.decode(), name, settings).encode()
        expected = read_document(content)
        expected["datasets"] |= read_document(as_yaml({"datasets": {name: settings}}).encode())["datasets"]
        if read_document(changed) == expected:
            return changed
    return None


def _insert(text: str, name: str, settings: dict[str, Any]) -> str:
    top: Any = yaml.compose(text, yaml.SafeLoader)
    datasets = next(value for key, value in top.value if key.value == "datasets")
    first_name, first_settings = datasets.value[0]
    if datasets.flow_style:
        at = first_name.start_mark.index
        return f"{text[:at]}{json.dumps({name: settings}, ensure_ascii=False)[1:-1]}, {text[at:]}"
    margin, end = first_name.start_mark.column, datasets.end_mark.index
    is_block = not first_settings.flow_style
    step = first_settings.value[0][0].start_mark.column - margin if is_block else margin
    before = text[:end].splitlines(keepends=True)
    # Blank lines, and comments at the left of the datasets, belong to what follows.
    while not before[-1].strip() or "#" in before[-1][:margin]:
        before.pop()
    head, newline = "".join(before), "\r\n" if "\r\n" in text else "\n"
    lines = textwrap.indent(as_yaml({name: settings}, step), " " * margin).replace("\n", newline)
    return head + ("" if head.endswith("\n") else newline) + lines + text[len(head) :]
