"""Cleans captions as Wan's pipeline does, and finds those with a character that its tokenizer lacks."""

import html
import unicodedata

import ftfy
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ftfy.chardata import UTF8_CLUES

from vg_assets.encoders.vocabulary import Vocabulary

_FIRST_BYTES = "".join(UTF8_CLUES[f"utf8_first_of_{length}"] for length in (2, 3, 4))
_MAY_CHANGE = (
    rf"&[#0-9A-Za-z]|\x1b|[{_FIRST_BYTES}] ?[{UTF8_CLUES['utf8_continuation'].replace(' ', '')}?\x1a]"
)
"""An HTML escape, a terminal's escape, or what may be UTF-8 that was read in another encoding."""
_CAPTIONS_A_PASS = 4096


def cleaned(caption: str) -> str:
    """Fix the encoding, undo HTML escapes twice, and fold white space."""
    return " ".join(html.unescape(html.unescape(ftfy.fix_text(caption))).split())


def have_unknown_characters(captions: list[str], vocabulary: Vocabulary) -> list[bool]:
    """Cleaning every caption would take a minute for a large set. Most clean one character at a time, so
    each distinct character is judged once, and only the other captions are cleaned whole."""
    unknown = [code for code in _code_points(captions) if vocabulary.lacks(cleaned(chr(code)))]
    column = pa.array(captions, pa.large_string())
    found = [False] * len(captions)
    if unknown:
        pattern = "".join(rf"\x{{{code:x}}}" for code in unknown)
        found = pc.match_substring_regex(column, f"[{pattern}]").to_pylist()
    may_change = pc.match_substring_regex(column, _MAY_CHANGE).to_pylist()
    for row, caption in enumerate(captions):
        if may_change[row] or not unicodedata.is_normalized("NFC", caption):
            found[row] = vocabulary.lacks(cleaned(caption))
    return found


def _code_points(captions: list[str]) -> list[int]:
    seen = np.zeros(0x110000, bool)
    for first in range(0, len(captions), _CAPTIONS_A_PASS):
        text = "".join(captions[first : first + _CAPTIONS_A_PASS])
        seen[np.frombuffer(text.encode("utf-32-le"), "<u4")] = True
    return np.flatnonzero(seen).tolist()
