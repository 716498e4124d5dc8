"""What publishing asks of a layout."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from vg_assets.encoders.spec import Inputs
from vg_assets.store.blocks import Rows
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import MEMMAP, Version

TEXT = "text_latents"
"""The asset of a recipe's main text encoder."""


class Slot(NamedTuple):
    """Where a feature's rows lie. Features in one folder have the same rows in the same order."""

    folder: str
    row_column: str = ""
    """The column of `index.tsv` that gives a line's row. Without one, each line has the row of its number."""
    empty_prompt: bool = False
    """Row 0 is the empty prompt's."""


@dataclass(frozen=True)
class Staged:
    """A version whose tables and tensors are written, and what a layout may need to finish it."""

    published: PublishedRows
    previous: Version | None
    empty_prompt: Callable[[str], Rows]
    """The empty prompt's row of a text asset."""


class Layout(ABC):
    needs_empty_prompt: ClassVar[bool] = True
    index_columns: ClassVar[tuple[str, ...]] = ()
    """Columns of the row table that `index.tsv` shows after the caption."""

    @abstractmethod
    def slot(self, asset: str, inputs: Inputs, bucket: str) -> Slot: ...

    def require_packages(self) -> None:  # noqa: B027
        """Raise before any work is done if `finish` would lack a package."""

    def finish(self, staged: Staged) -> None:  # noqa: B027
        """Write the trainer's other files."""


def own_slot(asset: str, bucket: str = "", *, empty_prompt: bool = False) -> Slot:
    """A folder for one feature alone, with each distinct row once."""
    name = "text" if asset == TEXT else asset
    return Slot(f"{MEMMAP}/{name}-{bucket}".removesuffix("-"), f"{name}_row", empty_prompt)
