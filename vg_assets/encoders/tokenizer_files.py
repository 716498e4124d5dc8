"""Finds a text encoder's tokenizer. A folder has its own; a single file may need one from elsewhere."""

import atexit
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vg_assets.encoders.tensor_files import StoredTensor, list_tensors
from vg_assets.encoders.weights import Checkpoint, Weights, find_any

_IN_PIPELINE = Checkpoint(
    needs=("tokenizer/tokenizer_config.json",), extras=("tokenizer/*.json", "tokenizer/*.model")
)
_ALONE = Checkpoint(
    needs=("tokenizer_config.json",),
    extras=("tokenizer.json", "special_tokens_map.json", "spiece.model", "tokenizer.model"),
)
_EMBEDDED = ("tokenizer_json", "spiece_model")
"""The names under which Lightricks and ComfyUI store a tokenizer's file among the tensors."""


def with_tokenizer(
    weights: Weights, models: Mapping[str, str], published: str, *, download: bool, beside: str = ""
) -> Weights:
    """The first of: `models.tokenizer`, the encoder's own, the folder `beside` its file, and a pipeline's."""
    source = models.get("tokenizer")
    if not source:
        if not weights.path.is_file() or embedded_tokenizer(weights.path):
            return weights
        source = models.get("pipeline", published)
        if beside and (weights.path.parent / beside).is_dir():
            source = str(weights.path.parent / beside)
        elif Path(source).is_file():
            source = published
    return weights.joined("tokenizer", find_any(source, _ALONE, _IN_PIPELINE, download=download))


def embedded_tokenizer(file: Path) -> StoredTensor | None:
    return next(filter(None, map(list_tensors(file).get, _EMBEDDED)), None)


def tokenizer_folder(weights: Weights, spiece_name: str, config: dict[str, Any]) -> Path:
    """An embedded tokenizer is written out for transformers, with this `config`, until the process ends."""
    root = weights.path_of("tokenizer") or weights.path
    if root.is_file() and (tensor := embedded_tokenizer(root)):
        name = spiece_name if tensor.key == "spiece_model" else "tokenizer.json"
        return Path(_written_out(tensor, name, json.dumps(config)).name)
    return root if root / "tokenizer_config.json" in weights.files else root / "tokenizer"


@cache
def _written_out(tensor: StoredTensor, name: str, config: str) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="vg_assets-tokenizer-")
    atexit.register(folder.cleanup)
    Path(folder.name, name).write_bytes(tensor.values().tobytes())
    Path(folder.name, "tokenizer_config.json").write_text(config)
    return folder
