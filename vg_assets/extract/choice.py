"""Picks an encoder's path from its trials on a card, and remembers them in the store."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import get_args

from vg_assets import __version__
from vg_assets.encoders.spec import ComputePath
from vg_assets.extract.tasks import Feature
from vg_assets.store.disk import is_writable, locked, read_json, write_json
from vg_assets.store.keys import digest
from vg_assets.store.store import Store

PATHS: tuple[ComputePath, ...] = get_args(ComputePath)
LIBRARIES = ("torch", "triton", "transformers", "diffusers")
TIMING_NOISE = 0.03


@dataclass(frozen=True)
class Trial:
    """How one path did on one card. With a `fault` it must not be used."""

    error: float | None = None
    seconds: float | None = None
    """For one row."""
    peak_bytes: int | None = None
    fault: str = ""
    transient: bool = False
    """The fault may be the machine's at that moment, such as a lack of memory, and is not remembered."""


Trials = dict[ComputePath, Trial]


def candidates(feature: Feature, allowed: Collection[ComputePath]) -> list[ComputePath]:
    """The fast paths to try."""
    return [path for path in feature.spec.fast_paths if path in allowed and feature.precision != "float32"]


def fastest(
    trials: Trials, allowed: Collection[ComputePath], barred: Collection[ComputePath] = ()
) -> ComputePath:
    """The fastest of the allowed paths that have no fault, the earlier one in a tie, and float32 without any."""
    best: ComputePath = "float32"
    least = float("inf")
    for path in PATHS:
        trial = trials.get(path)
        if trial and trial.seconds is not None and not trial.fault and path in allowed and path not in barred:
            best, least = (
                (path, trial.seconds) if trial.seconds < (1 - TIMING_NOISE) * least else (best, least)
            )
    return best


@cache
def library_versions() -> dict[str, str]:
    versions = {"vg_assets": __version__}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@dataclass(frozen=True)
class PathMemory:
    """What is known of one encoder with its weights, on one model of card, with one set of libraries."""

    store: Store
    setup: str

    @classmethod
    def of(cls, feature: Feature, card: str) -> "PathMemory":
        encoder = (type(feature.spec).__name__, feature.spec.code_version, feature.weight_hashes)
        return cls(feature.stored.store, digest(card, library_versions(), encoder))

    @property
    def _folder(self) -> Path:
        return self.store.root / "paths" / self.setup

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Of the workers with this card, one runs the trials and the others wait for it."""
        if not is_writable(self._folder):  # `verify` may read another user's store
            yield
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder / "lock"):
            yield

    def trials(self) -> Trials:
        return {
            path: Trial(**trial) for path, trial in (read_json(self._folder / "trials.json") or {}).items()
        }

    def save(self, trials: Mapping[ComputePath, Trial]) -> None:
        lasting = {path: asdict(trial) for path, trial in trials.items() if not trial.transient}
        self._write("trials.json", lasting)

    def barred(self) -> dict[ComputePath, str]:
        """The paths that failed on a user's rows, with the reasons. New trials do not bring them back."""
        notes = {path: read_json(self._folder / f"barred-{path}.json") for path in PATHS}
        return {path: note["why"] for path, note in notes.items() if note}

    def bar(self, path: ComputePath, why: str) -> None:
        self._write(f"barred-{path}.json", {"why": why})

    def _write(self, name: str, value: object) -> None:
        if is_writable(self._folder):
            write_json(self._folder / name, value)
