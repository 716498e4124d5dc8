"""Reads one published version. Trainers import this."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from vg_assets.errors import VgAssetsError
from vg_assets.store.blocks import Block
from vg_assets.store.disk import file_sha256, take_lock
from vg_assets.store.manifest import FORMAT, FeatureEntry, Manifest

MANIFEST, MEMMAP, CONFIG = "manifest.json", "memmap", "config.yaml"
INDEX, REJECTED = "index.tsv", "rejected.tsv"
ROWS, REJECTED_ROWS = "rows.parquet", "rejected.parquet"
PACKED, FORGOTTEN = "PACKED.txt", "FORGOTTEN.txt"
"""Either file says that the version's tensors are not in its folder."""


class NoManifest(VgAssetsError):
    """The folder is not a published version, or has lost its manifest."""


def check_format(found: int, where: Path) -> None:
    if found > FORMAT:
        raise VgAssetsError(
            f"{where} is in format {found}, and this release of vg_assets reads up to format {FORMAT}. "
            "Upgrade vg_assets."
        )


def manifest_copy(version_folder: Path) -> Path:
    """Without its manifest, nothing would say which encoders a version's rows came from."""
    return version_folder.parent.parent / "manifests" / f"{version_folder.name}.json"


def _read_manifest(file: Path) -> Manifest | None:
    try:
        stored = json.loads(file.read_bytes())
        check_format(stored["format"], file.parent)
        return Manifest.model_validate(stored)
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return None


@dataclass(frozen=True)
class Version:
    path: Path
    manifest: Manifest
    lost_manifest: bool = False
    """The manifest was read from its copy."""

    @classmethod
    def open(cls, path: Path) -> "Version":
        """Follow `current` once, so that a later publish changes nothing for this reader."""
        path = path.resolve()
        if manifest := _read_manifest(path / MANIFEST):
            return cls(path, manifest)
        if path.is_dir() and (manifest := _read_manifest(manifest_copy(path))):
            return cls(path, manifest, lost_manifest=True)
        raise NoManifest(f"{path / MANIFEST} is missing or damaged. Run `vg-assets build`.")

    @property
    def name(self) -> str:
        return self.manifest.version

    @property
    def size_bytes(self) -> int:
        return sum(facts.bytes for facts in self.manifest.files.values())

    @property
    def state(self) -> Literal["whole", "packed", "forgotten"]:
        if (self.path / FORGOTTEN).exists():
            return "forgotten"
        return "packed" if (self.path / PACKED).exists() else "whole"

    def block(self, entry: FeatureEntry) -> Block:
        return Block(self.path / entry.folder, self.path / entry.records, entry.tensors, entry.rows)

    def should_have(self) -> list[str]:
        """The files that the version has in its present state."""
        names, state = list(self.manifest.files), self.state
        if state == "forgotten":
            return [name for name in names if name in (INDEX, REJECTED, ROWS, REJECTED_ROWS, CONFIG)]
        return [name for name in names if state == "whole" or not name.startswith(f"{MEMMAP}/")]

    def damage(self, *only: str) -> list[str]:
        """A line for each file that is missing or has the wrong size."""
        faults = [f"{self.path / MANIFEST} is missing or damaged"] if self.lost_manifest and not only else []
        for name in only or self.should_have():
            file, facts = self.path / name, self.manifest.files[name]
            if not file.is_file():
                faults.append(f"{file} is missing")
            elif (size := file.stat().st_size) < facts.bytes or (facts.sha256 and size > facts.bytes):
                faults.append(f"{file} has {size} bytes, not {facts.bytes}")
        return faults

    def altered(self, *, everything: bool = False) -> list[str]:
        """The files, other than tensors, that no longer match their hashes. Large data is read only on request."""
        return [
            name
            for name in self.should_have()
            if (expected := self.manifest.files[name].sha256)
            and (everything or not name.endswith(".arrow"))
            and file_sha256(self.path / name) != expected
        ]

    def require_whole(self) -> None:
        if self.state == "forgotten":
            raise VgAssetsError(f"{self.path} has no tensors: `vg-assets gc --forget` deleted them.")
        if self.state == "packed":
            command = f"vg-assets pin {self.manifest.dataset} {self.manifest.split} {self.name}"
            raise VgAssetsError(f"{self.path} is packed. `{command}` brings its tensors back.")
        if faults := self.damage():
            raise VgAssetsError(f"{'; '.join(faults)}. Run `vg-assets build` to repair the set.")

    def hold(self) -> IO[bytes]:
        """Keep `gc` away from this version for as long as the returned file stays open."""
        file = (manifest_copy(self.path) if self.lost_manifest else self.path / MANIFEST).open("rb")
        take_lock(file, shared=True)
        return file


def tensordict_meta(entries: list[FeatureEntry]) -> dict[str, str]:
    """By file name, the `meta.json` that `TensorDict.memmap` would write. This spares importing torch."""
    folders: dict[str, dict[str, object]] = {MEMMAP: {"shape": []}}
    for entry in entries:
        meta = folders.setdefault(entry.folder, {})
        meta["shape"] = [entry.rows]
        for name, tensor in entry.tensors.items():
            shape = [entry.rows, *tensor.shape]
            meta[name] = {
                "device": "cpu",
                "shape": shape,
                "dtype": f"torch.{tensor.dtype}",
                "is_nested": False,
            }
        if entry.folder != MEMMAP:
            folders[MEMMAP][Path(entry.folder).name] = {"type": "TensorDict"}
    kind = {"device": "cpu", "_type": "<class 'tensordict._td.TensorDict'>"}
    return {f"{folder}/meta.json": json.dumps(meta | kind) for folder, meta in folders.items()}
