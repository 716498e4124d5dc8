"""File names for rows: readable, the same in every export, and never shared."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

READABLE_LENGTH = 60


def file_stems(ids: Iterable[str]) -> list[str]:
    """`Cats/Tom 1.mp4` gives `cats-tom-1-mp4-` and 12 hex digits of the id's hash. A repeat gains `-2`.

    Only a-z, 0-9 and `-` are used: trainers split names at `_` and `.`, and some disks ignore case.
    """
    stems, seen = [], Counter[str]()
    for id_ in ids:
        letters = unicodedata.normalize("NFKD", id_).encode("ascii", "ignore").decode().lower()
        readable = re.sub("[^a-z0-9]+", "-", letters)[-READABLE_LENGTH:].strip("-") or "clip"
        stem = f"{readable}-{hashlib.sha256(id_.encode()).hexdigest()[:12]}"
        seen[stem] += 1
        stems.append(stem if seen[stem] == 1 else f"{stem}-{seen[stem]}")
    return stems
