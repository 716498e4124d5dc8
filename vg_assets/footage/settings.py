"""The `captioner` and `scores` settings, and the class that a user's own score derives from."""

import re
from abc import ABC, abstractmethod
from typing import ClassVar
from urllib.parse import urlsplit

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from vg_assets.errors import nearest
from vg_assets.plugins import import_class

NEAR_DUPLICATE = "near_duplicate"
BUILT_IN_SCORES = {
    "motion": "How much the picture changes in an eighth of a second: 0 if it is frozen, and at most 1.",
    "sharpness": "The variance of the picture's Laplacian, at 256 pixels on its short side.",
    "brightness": "The picture's mean luma, from 0 (black) to 1 (white).",
    NEAR_DUPLICATE: "The id of an earlier row that shows the same footage; empty where there is none.",
}


class Score(ABC):
    """A score of your own. Name it in `scores` as `module:Class`; its column is the class's name in snake case."""

    version: ClassVar[int] = 1
    """Raise it when the same frames would get another score. Every row is then scored again."""
    frames: ClassVar[int] = 4
    """How many frames it sees, spread evenly over the row."""
    size: ClassVar[int] = 512
    """Their longer side, in pixels."""

    def __init__(self, device: str) -> None:
        """Runs once in each worker. Load a model here."""
        self.device = device

    @abstractmethod
    def __call__(self, frames: np.ndarray) -> float:
        """`frames` is RGB, uint8 (T, H, W, 3)."""


def score_column(entry: str) -> str:
    """Of an entry of `scores`. Raises ValueError for a name that is neither built in nor a class."""
    if entry not in BUILT_IN_SCORES and not re.fullmatch(r"[\w.]+:[A-Za-z]\w*", entry):
        raise ValueError(
            f"there is no score {entry!r}. {nearest(entry, BUILT_IN_SCORES)} Your own is `module:Class`"
        )
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", entry.rpartition(":")[2]).lower()


def score_class(entry: str) -> type[Score]:
    return import_class(entry, Score, "score")


class CaptionerSettings(BaseModel):
    """With `url`, `model` is that server's name for it. Without, it is a transformers model."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    model: str = Field(min_length=1)
    url: str | None = None
    prompt: str = Field(
        "These are frames of one video. Describe the video in one or two sentences: the subject, what it does, "
        "and the setting.",
        min_length=1,
    )
    frames: int = Field(4, ge=1, le=64)
    size: int = Field(512, ge=32, le=2048)
    max_tokens: int = Field(96, ge=1, le=32768)
    key_variable: str = Field("VG_ASSETS_CAPTIONER_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    concurrency: int = Field(8, ge=1, le=256)
    timeout_seconds: float = Field(120.0, gt=0, le=3600)

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError(
                "must have no login or query. Put the key in the variable VG_ASSETS_CAPTIONER_KEY"
            )
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.port == 0
            or re.search(r"[^!-~]", url)
        ):
            raise ValueError("must be an address such as http://localhost:8000/v1")
        return url


def clean_caption(text: str, *, was_cut_off: bool) -> str:
    """One line, without a reasoning model's thoughts, or the unfinished sentence of a reply that hit its limit."""
    text = " ".join(text.rpartition("</think>")[2].partition("<think>")[0].split())
    whole_sentences = re.match(r".*([.!?](?= |$)|[。！？])", text)  # noqa: RUF001
    return whole_sentences[0] if was_cut_off and whole_sentences else text
