"""Reads the JSON files beside a model's weights, without importing its library."""

import json
from pathlib import Path
from typing import Any

from vg_assets.encoders.single_files import Part
from vg_assets.encoders.tensor_files import Rules, list_tensors, renamed
from vg_assets.errors import VgAssetsError

_ADVICE = "Check its entry under `models:`."


def read_json(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        cause = error if isinstance(error, OSError) else f"it is not JSON ({error})"
        raise VgAssetsError(f"Cannot read {path}: {cause}. {_ADVICE}") from error
    if not isinstance(found, dict):
        raise VgAssetsError(f"{path} must contain one object. {_ADVICE}")
    return found


def read_config(folder: Path | Part, key: str, *expected: str) -> dict[str, Any]:
    """The folder's config, whose `key` must name one of the `expected` kinds of model."""
    if isinstance(folder, Part):
        return folder.config
    config = read_json(path := folder / "config.json")
    if (found := config.get(key)) not in expected:
        raise VgAssetsError(f"{path} has {key} {found!r}, and this recipe needs {expected[0]!r}. {_ADVICE}")
    return config


def require_vocabulary(folder: Path, *names: str) -> None:
    """Without one of these files, transformers makes a tokenizer that knows no word, and does not say so."""
    if not any((folder / name).exists() for name in names):
        raise VgAssetsError(f"The tokenizer in {folder} has no {' or '.join(names)}. {_ADVICE}")


def pipeline_part(
    folder: Path, key: str, *expected: str, files: str = "*.safetensors", rules: Rules = ()
) -> Part:
    """A model in a folder of its own, as `read_config` checks it."""
    config = read_config(folder, key, *expected)
    return Part(folder, config, renamed(list_tensors(*sorted(folder.glob(files))), rules))
