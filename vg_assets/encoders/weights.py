"""Finds a model's files, on disk or on the Hugging Face hub, without loading them."""

import json
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from vg_assets.errors import VgAssetsError


@dataclass(frozen=True)
class Checkpoint:
    """Which files of a hub repository, or of a local folder, an encoder reads.

    Each of `needs` is a glob that must match; `extras` may. A checkpoint of one plain file name may also be
    given as a path to that file, under any name.
    """

    needs: tuple[str, ...]
    extras: tuple[str, ...] = ()
    one_of: tuple[str, ...] = ()
    """Formats of the same weights: only the first that is there is needed."""
    single_file: bool = False
    """One file with all the model's tensors may stand for the folder."""


@dataclass(frozen=True)
class Weights:
    """A checkpoint's files on this machine. `path` is the file where there is one, else their folder."""

    source: str
    path: Path
    files: tuple[Path, ...]
    others: tuple[tuple[str, "Weights"], ...] = ()
    """The checkpoints that the model also needs, by their keys in `models`. Their files are among `files`."""

    def joined(self, name: str, other: "Weights") -> "Weights":
        files = tuple(dict.fromkeys(self.files + other.files))
        return replace(self, files=files, others=(*self.others, (name, other)))

    def path_of(self, name: str) -> Path | None:
        return next((other.path for key, other in self.others if key == name), None)


NO_WEIGHTS = Weights("", Path(), ())


class NotDownloaded(VgAssetsError):
    """A hub checkpoint is not in the local cache, and the caller asked for no download."""


def architecture_file(checkpoint: Path) -> Path:
    """Where a one-file checkpoint gives the sizes in which it differs from the published model."""
    return Path(f"{checkpoint}.arch.json")


def find_weights(source: str | Path, checkpoint: Checkpoint, *, download: bool = True) -> Weights:
    """A Path, or an absolute path, is local. Anything else is a hub id: `owner/name` or `owner/name@revision`."""
    if checkpoint.one_of:
        formats = [Checkpoint((*checkpoint.needs, name), checkpoint.extras) for name in checkpoint.one_of]
        return find_any(source, *formats, download=download)
    if isinstance(source, Path) or Path(source).is_absolute():
        return _in_path(str(source), Path(source), checkpoint)
    import huggingface_hub as hub

    repository, _, revision = source.partition("@")

    def snapshot(*, cached: bool) -> Weights:
        folder = hub.snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=[*checkpoint.needs, *checkpoint.extras],
            local_files_only=cached,
        )
        return _in_path(source, Path(folder), checkpoint)

    # The cache comes first: a build then needs no network, and a push to the hub cannot start days of work.
    try:
        return snapshot(cached=True)
    except (OSError, ValueError, VgAssetsError):
        if not download:
            raise NotDownloaded(f"{source} is not downloaded yet") from None
    try:
        return snapshot(cached=False)
    except VgAssetsError:
        raise
    except Exception as error:  # the hub client lets through the errors of several HTTP libraries
        raise VgAssetsError(
            f"Could not download {', '.join(checkpoint.needs)} from huggingface.co/{repository}: "
            f"{str(error).strip().splitlines()[0]}\nCheck the name and the network, run `hf auth login` if "
            "the model is gated, or download it yourself and give its path under `models:`."
        ) from error


def find_any(source: str | Path, *checkpoints: Checkpoint, download: bool = True) -> Weights:
    """The first of some layouts that the source has. One that is here already comes before any download."""
    for may_download, checkpoint in product((False, download), checkpoints):
        try:
            return find_weights(source, checkpoint, download=may_download)
        except VgAssetsError as error:
            last = error
    raise last


def _in_path(source: str, path: Path, checkpoint: Checkpoint) -> Weights:
    if not path.exists():
        raise VgAssetsError(f"The checkpoint {path} does not exist. Correct its path under `models:`.")
    if checkpoint.single_file and path.is_file():
        return Weights(source, path, (path,))
    one_file = len(checkpoint.needs) == 1 and "*" not in checkpoint.needs[0] and not checkpoint.extras
    if one_file and path.is_file():
        sidecar = architecture_file(path)
        return Weights(source, path, (path, sidecar) if sidecar.exists() else (path,))
    missing = [pattern for pattern in checkpoint.needs if not any(path.glob(pattern))]
    for index in (file for pattern in checkpoint.extras for file in path.glob(pattern)):
        if index.name.endswith(".safetensors.index.json"):
            parts = set(json.loads(index.read_bytes())["weight_map"].values())
            missing += sorted(part for part in parts if not index.with_name(part).exists())
    if missing:
        raise VgAssetsError(f"{source} has no {', '.join(missing)}. Check its entry under `models:`.")
    if one_file:
        return _in_path(source, path / checkpoint.needs[0], checkpoint)
    files = {file for pattern in checkpoint.needs + checkpoint.extras for file in path.glob(pattern)}
    return Weights(source, path, tuple(sorted(files)))
