"""What passes between the driver and a worker: references to rows going out, results coming back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vg_assets.encoders.spec import ComputePath, EncoderSpec, Precision
from vg_assets.errors import Reason
from vg_assets.media.requests import Probe
from vg_assets.store.features import FeatureStore
from vg_assets.store.locations import RowLocations

Cut = tuple[float | None, float | None]


class Source(NamedTuple):
    """A media file as it was when the split was read. `location` may contain a credential."""

    location: str
    stamp: str
    size: int


class IndexJob(NamedTuple):
    """A file to hash, unless `content` is known, and to probe at each cut."""

    source: Source
    content: str
    cuts: list[Cut]


class ClipJob(NamedTuple):
    key: bytes
    source: Source
    cut: Cut
    first_sample: int
    probe: Probe
    caption: str = ""
    """For an encoder that takes both inputs."""


class TextJob(NamedTuple):
    key: bytes
    caption: str


class CaptionedClip(NamedTuple):
    caption: str
    array: np.ndarray


@dataclass(frozen=True)
class Feature:
    """One feature version: an encoder with its weights and settings, at a precision."""

    asset: str
    spec: EncoderSpec
    precision: Precision
    weight_hashes: tuple[str, ...]
    description: dict[str, Any]
    stored: FeatureStore

    @property
    def fingerprint(self) -> str:
        return self.stored.fingerprint


@dataclass(frozen=True)
class Task:
    """Jobs that all need the same features. Encoding them gives one shard a feature.

    With `audited`, the stored rows that belong to the jobs, they are instead computed again and compared.
    """

    features: tuple[Feature, ...]
    jobs: list[Any]
    audited: RowLocations | None = None
    losses: int = 0
    """How often a worker has died while it had these jobs."""


class Failure(NamedTuple):
    """A job that gave no rows. `fingerprints` are the features that the reason applies to."""

    job: Any
    reason: Reason
    detail: str
    fingerprints: tuple[str, ...] = ()


class Producer(NamedTuple):
    """What computed some rows. `setup` is a digest of the card, the libraries' versions and the weights."""

    path: ComputePath
    card: str
    setup: str


class Finding(NamedTuple):
    """One audited row. For a wrong one, `blamed` is the path whose rounding made it so, if that is the cause."""

    key: bytes
    error: float
    blamed: Producer | None = None


class Seconds(dict[str, float]):
    """Time by what it was spent on."""

    def __missing__(self, name: str) -> float:
        return 0.0

    def add(self, spent: Mapping[str, float]) -> None:
        for name, seconds in spent.items():
            self[name] += seconds


@dataclass
class TaskResult:
    records: dict[str, np.ndarray] = field(default_factory=dict)
    """By fingerprint, the records of the rows that were committed."""
    failures: list[Failure] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    probes: list[dict[str, Any]] = field(default_factory=list)
    seconds: Seconds = field(default_factory=Seconds)
    """Time in `load`, `decode`, `wait` (for decoders), `write`, and each asset's encoder."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class WorkerConfig:
    """What one worker is given: where to write, its device, and its share of the cores."""

    output: Path
    device: str
    cores: int
    decoders: int
    batch_size: int | None
    timeout_seconds: float
    paths: tuple[ComputePath, ...] = ("float32",)
