"""A version's `manifest.json`: what the version contains, and everything that it was made from."""

from typing import Any

from pydantic import BaseModel, model_validator

from vg_assets.encoders.spec import Inputs, Precision, TensorSpec

FORMAT = 2
IDENTITY = ("encoder", "code_version", "decoder_version", "settings", "input", "weights", "precision")
"""The fields of a feature's description that make its fingerprint."""


class FileFacts(BaseModel):
    bytes: int
    """Of a tensor file, the part that is this version's. Later versions may have added rows after it."""
    sha256: str | None = None
    """A tensor file has a checksum for each row instead, in `records/`."""


class FeatureEntry(BaseModel):
    """One feature's block: for one bucket, or for the whole version where `bucket` is ""."""

    asset: str
    inputs: Inputs
    bucket: str
    fingerprint: str
    rows: int
    folder: str
    records: str
    row_column: str
    """The column of `index.tsv` that gives a line's row. "" means the line's own number."""
    tensors: dict[str, TensorSpec]
    paths: dict[str, int] = {}
    """How many of the rows each path computed, such as `{"fused on NVIDIA L4": 900}`."""

    encoder: str
    code_version: int
    decoder_version: int | None
    settings: dict[str, Any]
    input: dict[str, Any] | None
    weights: list[str]
    precision: Precision
    weights_source: str
    weights_files: list[str]

    @property
    def identity(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in IDENTITY}


class AuditResult(BaseModel):
    rows: int
    error: float
    limit: float


class Manifest(BaseModel):
    format: int
    version: str
    digest: str = ""
    """Two versions with one digest have the same rows, from the same places."""
    created: str = ""
    dataset: str = ""
    split: str = ""
    recipe: str
    rows: int = 0
    rejected: int = 0
    rejected_share: float = 0.0
    rejected_by_reason: dict[str, int] = {}
    sources: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    data_dim: dict[str, Any] = {}
    reader: dict[str, Any] = {}
    features: list[FeatureEntry] = []
    audit: dict[str, AuditResult] = {}
    notes: list[str] = []
    seconds: dict[str, float] = {}
    dagster_run: str = ""
    packages: dict[str, str] = {}
    files: dict[str, FileFacts]

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """Format 1 left three facts to the names of assets and recipes."""
        if isinstance(stored, dict) and stored.get("format") == 1:
            for entry in stored.get("features", ()):
                entry["inputs"] = "caption" if entry["asset"] == "text_latents" else "clip"
            if stored.get("recipe") == "wan" and "image_scale" in stored.get("reader", ()):
                stored["reader"]["image_mask_channels"] = 4
            if stored.get("recipe") == "scepter" and "reader" in stored:
                stored["reader"]["trainer"] = "scepter"
        return stored

    def entry(self, asset: str, bucket: str = "") -> FeatureEntry | None:
        return next((each for each in self.features if (each.asset, each.bucket) == (asset, bucket)), None)
