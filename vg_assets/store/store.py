"""One output folder: what lies where, its format, and the locks that builds share."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from vg_assets.errors import VgAssetsError
from vg_assets.sources.files import stamp
from vg_assets.sources.local import is_settled
from vg_assets.store.disk import file_sha256, is_writable, locked, read_json, unique_name, write_json
from vg_assets.store.ledger import Ledger
from vg_assets.store.manifest import FORMAT
from vg_assets.store.splits import SplitFolder
from vg_assets.store.undo import UNDO, roll_back
from vg_assets.store.version import Version, check_format


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:  # what would round to 1000 takes the next unit
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


@dataclass(frozen=True)
class Store:
    output: Path

    @property
    def root(self) -> Path:
        return self.output / ".store"

    @property
    def features(self) -> Path:
        return self.root / "features"

    @property
    def downloads(self) -> Path:
        """In the user's cache where the store is read-only."""
        if is_writable(self.root):
            return self.root / "downloads"
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vg_assets", "downloads")

    @property
    def unfinished(self) -> Path:
        return self.root / "tmp"

    def ledger(self, name: str, *key: str) -> Ledger:
        return Ledger(self.root / "ledgers" / name, key)

    def split(self, dataset: str, split: str) -> SplitFolder:
        return SplitFolder(self.output / dataset / split)

    def splits(self) -> list[SplitFolder]:
        """Every split in the folder, those of other configs too."""
        return [SplitFolder(marker.parent.parent) for marker in sorted(self.output.glob("*/*/work/lock"))]

    def versions(self) -> list[Version]:
        return [version for split in self.splits() for version in reversed(split.versions())]

    def open(self) -> "Store":
        """Make the store if it is new, and refuse one from a newer release."""
        marker = self.root / "format.json"
        if found := read_json(marker):
            check_format(found["format"], self.output)
        elif is_writable(marker):
            write_json(marker, {"format": FORMAT})
        return self

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is deleted from the store while any process is inside this block."""
        try:
            with locked(self.open().root / "lock", shared=True):
                yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise VgAssetsError(
                f"The disk of {self.output} is full. Finished rows and published versions are safe. "
                "Free some space, with `vg-assets gc` perhaps, and build again."
            ) from error

    def in_run(self) -> AbstractContextManager[bool]:
        """Around all the steps of a build, so that `gc` cannot come between two of them."""
        return locked(self.open().root / "runs.lock", shared=True)

    def between_runs(self) -> AbstractContextManager[bool]:
        return locked(self.open().root / "runs.lock", wait=False)

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """One process at a time writes a version or moves `current`: splits may share tensor files."""
        with self.in_use(), locked(self.root / "publishing.lock"):
            self.upgrade()
            for note in self.unfinished.glob(f"*/{UNDO}"):
                roll_back(note.parent)
            yield

    def upgrade(self) -> None:
        """Call before a change that an earlier release would misread."""
        if read_json(self.root / "format.json")["format"] < FORMAT:
            write_json(self.root / "format.json", {"format": FORMAT})

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Gives whether no build is using the store; if so, none starts until the block ends."""
        with locked(self.open().root / "lock", wait=False) as held:
            yield held

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A new folder to fill and rename. What a crash leaves of it is swept by a later build."""
        folder = self.unfinished / unique_name()
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            roll_back(folder)
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)

    def require_space(self, needed: int, purpose: str) -> None:
        if needed > (free := shutil.disk_usage(self.output).free):
            raise VgAssetsError(
                f"{purpose} needs {size_text(needed)} ({needed} bytes) in {self.output}, which has "
                f"{size_text(free)} free. Free some space, with `vg-assets gc` perhaps, and build again."
            )

    def weight_hashes(self, files: tuple[Path, ...]) -> list[str]:
        """Each file's SHA-256, remembered by its size and times."""
        ledger = self.ledger("weights", "file", "stamp")
        table = ledger.read()
        known = {} if table is None else {(row[0], row[1]): row[2] for row in table.to_numpy()}
        hashes = []
        for file in files:
            entry = (str(file), stamp(str(file)))
            if entry not in known:
                settled = is_settled(entry[1])
                known[entry] = file_sha256(file)
                if settled:
                    ledger.append(pd.DataFrame([(*entry, known[entry])], columns=["file", "stamp", "sha256"]))
            hashes.append(known[entry])
        return hashes
