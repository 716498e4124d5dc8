"""The interface of an export format: it names the files of an export, and says how to write each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from vg_assets.exports.rows import ExportRows
from vg_assets.stages.split import Split
from vg_assets.store.keys import digest


@dataclass(frozen=True, slots=True)
class File:
    """Files with the same `key` have the same content, so one that an earlier export wrote is linked."""

    name: str
    key: str
    write: Callable[[Path], object]
    editable: bool = False
    """Users may change it. It is never shared with another file, and an edit is never lost."""
    members: tuple[str, ...] = ()
    """The rows of a file that has many. The next export gets them back, to keep the same groups."""


def text_file(name: str, text: str, *, editable: bool = True) -> File:
    return File(name, digest(text), lambda path: path.write_bytes(text.encode()), editable)


class Format(ABC):
    """One export of one version. `target` is the folder or URL where the files will be."""

    recipes: ClassVar[tuple[str, ...]] = ()
    """The recipes that the trainer can use. If none is named, any will do."""
    takes_url: ClassVar[bool] = False
    code_version: ClassVar[int] = 1
    """Raise it when the same row would give other bytes."""

    def __init__(self, split: Split, rows: ExportRows, target: str) -> None:
        self.split, self.rows, self.target = split, rows, target

    @classmethod
    def suits(cls, recipe: str) -> bool:
        return not cls.recipes or recipe in cls.recipes

    def key(self, *parts: object) -> str:
        return digest(repr((type(self).__name__, self.code_version, parts)).encode())

    @abstractmethod
    def files(self, earlier_groups: list[tuple[str, ...]]) -> Iterator[File]:
        """Cheap: no tensor is read yet. Raises a VgAssetsError if the trainer could not use this version."""

    @abstractmethod
    def instructions(self) -> str:
        """What to give the trainer."""

    def close(self) -> None:  # noqa: B027
        """Free what writing needed."""
