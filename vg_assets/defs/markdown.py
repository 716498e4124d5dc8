"""Dagster shows descriptions and some metadata as Markdown. Users' text in them must stay text."""

import re
from collections.abc import Iterable

_MARKUP = re.compile(r"[\[<*~@&\\\n]|://|www\.|(?<!\w)_|^\W|^\d+[.)] ")


def literal(text: str) -> str:
    """A code span. Backslashes would not do: an escaped address still becomes a link."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def sentence(text: str) -> str:
    """A message that may quote ids or file names. It stays as it is unless they look like markup."""
    return literal(text) if _MARKUP.search(text) else text


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {sentence(line)}" for line in lines)
