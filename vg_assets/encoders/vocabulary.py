"""Which characters a SentencePiece tokenizer lacks, read from its files without transformers or torch."""

import base64
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from vg_assets.encoders.model_config import read_json
from vg_assets.errors import VgAssetsError

T5_UNKNOWN_ID = 2


@dataclass(frozen=True)
class Vocabulary:
    unknown_id: int | None
    characters: frozenset[str]
    normalizer: Any

    def lacks(self, text: str) -> bool:
        """Whether the text has a character that becomes the unknown token."""
        normal = self.normalizer.normalize_str(text) if self.normalizer else text
        return not self.characters.issuperset("".join(normal.split()))


@cache
def read_vocabulary(folder: Path) -> Vocabulary:
    """From the same file as transformers: `tokenizer.json`, or else `spiece.model`."""
    from tokenizers.normalizers import Precompiled

    path = folder / "tokenizer.json"
    try:
        pieces, table = _from_json(path) if path.exists() else _from_model(folder / "spiece.model")
        normalizer = Precompiled(table) if table else None
    except VgAssetsError:
        raise
    except Exception as error:  # protobuf and tokenizers have errors of their own
        raise VgAssetsError(f"Cannot load the tokenizer in {folder}: {error!r}") from error
    unknown_id = pieces.index("<unk>") if "<unk>" in pieces else None
    return Vocabulary(unknown_id, frozenset(piece for piece in pieces if len(piece) == 1), normalizer)


def _from_json(path: Path) -> tuple[list[str], bytes]:
    document = read_json(path)
    normalizer = document.get("normalizer") or {}
    tables = [step.get("precompiled_charsmap") for step in normalizer.get("normalizers", [normalizer])]
    return [piece for piece, _ in document["model"]["vocab"]], base64.b64decode(
        next(filter(None, tables), "")
    )


def _from_model(path: Path) -> tuple[list[str], bytes]:
    from sentencepiece import sentencepiece_model_pb2

    model = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())  # type: ignore[attr-defined]
    return [entry.piece for entry in model.pieces], model.normalizer_spec.precompiled_charsmap
