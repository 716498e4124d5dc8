"""Row keys and digests. A key names a row's input; the feature's fingerprint names the rest."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.encoders.spec import Inputs

KEY = np.dtype("S32")


def row_keys(inputs: Iterable[str]) -> np.ndarray:
    return np.fromiter((hashlib.sha256(text.encode()).hexdigest()[:32] for text in inputs), KEY)


EMPTY_PROMPT = row_keys([""])


def feature_keys(
    inputs: Inputs, captions: pd.Series, clip_keys: pd.Series, revisions: pd.Series | None = None
) -> np.ndarray:
    """The key of each row, for an encoder with these inputs. `revisions` are its marks on the captions."""
    if inputs == "clip":
        return np.array(clip_keys.tolist(), KEY)
    codes, distinct = pd.factorize(captions)
    keys = row_keys(distinct.tolist())[codes]
    marks = pd.Series("", index=captions.index) if revisions is None else revisions
    marks = marks + clip_keys if inputs == "both" else marks
    if (marked := (marks != "").to_numpy()).any():
        keys[marked] = row_keys((keys[marked].astype(str) + marks[marked]).tolist())
    return keys


def plain(value: Any) -> Any:
    """`value` as it comes back from JSON, with dataclasses as objects."""
    return json.loads(json.dumps(value, default=dataclasses.asdict))


def digest(*parts: Any) -> str:
    """A short hash of arrays, bytes and JSON values."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = part.tobytes()
        elif not isinstance(part, bytes):
            part = json.dumps(plain(part), sort_keys=True).encode()
        whole.update(hashlib.sha256(part).digest())
    return whole.hexdigest()[:16]
