"""One split's folder: its versions, which of them is current, and which are pinned."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vg_assets.errors import VgAssetsError
from vg_assets.store.disk import commit_folder, locked, replacing
from vg_assets.store.version import MANIFEST, NoManifest, Version, manifest_copy

LATENT_STATS, REPORT, PREVIEWS = DERIVED = "latent_stats.json", "report.html", "previews"
"""What a version's `reports` folder contains."""


def version_number(name: str) -> int:
    """`v0003-ab12cd34`, `v3` and `3` all give 3. Anything else gives 0."""
    digits = name.removeprefix("v").partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


@dataclass(frozen=True)
class SplitFolder:
    path: Path

    def __str__(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def work(self) -> Path:
        """Each stage's last table, and notes between steps."""
        return self.path / "work"

    def reports(self, version: Version) -> Path:
        """What is derived from a version after it is published, and so cannot lie inside it."""
        return self.path / "reports" / version.name

    def create(self) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        (self.work / "lock").touch()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """One process at a time writes to `reports`."""
        self.create()
        with locked(self.work / "lock"):
            yield

    def versions(self) -> list[Version]:
        """Oldest first, packed and forgotten ones too."""
        found = []
        for folder in sorted(self.path.glob("versions/v*"), key=lambda folder: version_number(folder.name)):
            with suppress(NoManifest):
                version = Version.open(folder)
                if version.name == folder.name:  # a user's copy is not ours to serve or delete
                    found.append(version)
        return found

    def current(self) -> Version | None:
        try:
            return Version.open(self.path / "current")
        except NoManifest:
            return None

    def last(self) -> Version | None:
        """What a new version follows: `current` or, where a copy has lost that link, the newest."""
        return self.current() or next(reversed(self.versions()), None)

    def named(self, name: str) -> Version | None:
        if name == "current":
            return self.current()
        number = None if "-" in name else version_number(name)
        return next((v for v in self.versions() if name == v.name or number == version_number(v.name)), None)

    def find(self, name: str) -> Version:
        if version := self.named(name):
            return version
        choices = ", ".join(version.name for version in self.versions()) or "none; run `vg-assets build`"
        raise VgAssetsError(f"{self} has no version {name!r}. Its versions: {choices}.")

    def next_name(self, digest: str) -> str:
        last = max((version_number(folder.name) for folder in self.path.glob("versions/v*")), default=0)
        return f"v{last + 1:04d}-{digest[:8]}"

    def add(self, staged: Version) -> Version:
        (staged.path / MANIFEST).write_text(
            staged.manifest.model_dump_json(indent=2) + "\n", encoding="utf-8"
        )
        commit_folder(staged.path, target := self.path / "versions" / staged.name)
        self.copy_manifests()
        return Version.open(target)

    def copy_manifests(self) -> None:
        for folder in self.path.glob("versions/v*"):
            if not manifest_copy(folder).exists():
                with suppress(NoManifest):
                    Version.open(folder)
                    with replacing(manifest_copy(folder)) as temporary:
                        shutil.copyfile(folder / MANIFEST, temporary)

    def make_current(self, version: Version) -> None:
        version.require_whole()
        link = self.path / "current"
        if link.is_dir() and not link.is_symlink():
            raise VgAssetsError(
                f"{link} is a folder and should be a link; a copy that followed links leaves it so. "
                "Move it away and build again."
            )
        with replacing(link) as temporary:
            temporary.symlink_to(Path("versions") / version.name)

    def is_pinned(self, version: Version) -> bool:
        return (self.path / "pins" / version.name).exists()

    def set_pinned(self, version: Version, pinned: bool) -> None:
        pin = self.path / "pins" / version.name
        if pinned:
            with replacing(pin) as temporary:
                temporary.touch()
        else:
            pin.unlink(missing_ok=True)
