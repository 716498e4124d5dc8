"""The hidden file that marks a folder as an export, and lists what was written there."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from vg_assets.errors import VgAssetsError

CONTENTS = ".vg_assets_export.json"


class Written(NamedTuple):
    key: str
    size: int
    mtime_ns: int
    editable: bool
    members: tuple[str, ...]


@dataclass
class Contents:
    """`export` is the dataset, split and format, such as `clips/train musubi`."""

    export: str
    version: str
    files: dict[str, Written] = field(default_factory=dict)

    @classmethod
    def parse(cls, data: bytes) -> "Contents | None":
        try:
            found = json.loads(data)
            files = {
                name: Written(key, size, mtime_ns, editable, tuple(members))
                for name, (key, size, mtime_ns, editable, members) in found["files"].items()
            }
            return cls(found["export"], found["version"], files)
        except (ValueError, KeyError, TypeError):
            return None

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @property
    def groups(self) -> list[tuple[str, ...]]:
        return [written.members for written in self.files.values() if written.members]


def require_ours(found: Contents | None, new: Contents, target: str) -> Contents:
    """The list in a target that is not empty, if the new export may take its place."""
    if found is None:
        raise VgAssetsError(f"{target} is not empty, and is not an export. Give a new folder with --to.")
    if found.export != new.export:
        raise VgAssetsError(
            f"{target} contains the export {found.export}, not {new.export}. Give a new folder with --to."
        )
    return found
