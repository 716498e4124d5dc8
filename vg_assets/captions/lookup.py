"""Which files of a media folder a name could mean."""

import posixpath
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from vg_assets.sources.files import Folder
from vg_assets.sources.locations import is_remote, is_web, plain, redact
from vg_assets.sources.suffixes import IMAGE, SOUND, USUAL_IMAGE, VIDEO, split_media_suffix

Kind = Literal["video", "video_or_image", "sound"]

# An earlier group wins: x.jpg beside x.mp4 is its thumbnail, and x.wav beside it is its sound.
SUFFIXES = {"video": (VIDEO,), "video_or_image": (VIDEO, USUAL_IMAGE, IMAGE), "sound": (SOUND, VIDEO)}
_UNLISTED_SUFFIXES = {"video": (".mp4",), "video_or_image": (".mp4",), "sound": (".flac", ".wav")}


class Lookup:
    """Answers are names for `Folder.describe`, which has the last word on whether they exist."""

    def __init__(self, folder: Folder, kind: Kind) -> None:
        self._folder, self._kind = folder, kind
        self._root = plain(folder.location) + "/"
        self._is_local, self._is_web = not is_remote(folder.location), is_web(folder.location)

    def at_path(self, name: str, captions_folder: str) -> list[str]:
        """Take `name` as a path: absolute, or from the media folder, or from the captions' folder."""
        if is_remote(name):
            path = plain(name)
            if not path.startswith(self._root) or "/../" in path:
                return []  # a caption file does not get to choose the hosts that are contacted
            return [name] if self._is_web and redact(name) != name else self._inside(path[len(self._root) :])
        if "./" in name or "//" in name:
            name = posixpath.normpath(name)
        if name.startswith(self._root):
            return self._inside(name[len(self._root) :])
        if name.startswith("/"):
            return [name] if self._is_local else []
        found = ([name] if self._is_local else []) if name.startswith("../") else self._inside(name)
        while name.startswith("../"):
            name, captions_folder = name[3:], posixpath.dirname(captions_folder)
        beside = f"{captions_folder}/{name}"
        if beside.startswith(self._root) and beside != self._root + name:
            # A name that climbs out of the media folder and back in is the same file twice.
            found = [other for other in found if not other.startswith("../")]
            found += self._inside(beside[len(self._root) :])
        return found

    def elsewhere(self, name: str) -> list[str]:
        """Look for a bare name in every subfolder, and for a path from a folder named as the media's is."""
        if "/" not in name:
            return self._choose(name, self._by_base_name)
        path = "/" + (plain(name) if is_remote(name) else name)
        _, found, rest = path.rpartition(f"/{posixpath.basename(self._root[:-1])}/")
        return self._inside(rest) if found and ".." not in rest.split("/") else []

    def _inside(self, name: str) -> list[str]:
        is_whole = bool(split_media_suffix(name)[1])
        if self._is_web:
            if is_whole:
                return [name]
            unlisted = [name + suffix for suffix in _UNLISTED_SUFFIXES[self._kind]]
            return self._choose(name, self._by_stem) or unlisted
        listing = self._folder.listing()
        if listing.links:
            name = listing.real_name(name)
        if is_whole and name in self._names:
            return [name]
        if found := self._choose(name, self._by_stem):
            return found
        is_unlisted = name.startswith((".", *listing.closed)) or "/." in name
        return [name] if name in self._names or (is_whole and is_unlisted) else []

    def _choose(self, name: str, files: dict[str, str]) -> list[str]:
        stem, suffix = split_media_suffix(composed(name))
        groups = SUFFIXES[self._kind]
        if suffix and (found := _with_suffix(files.get(stem), [{suffix}])):
            return found
        return _with_suffix(files.get(composed(name)), groups)

    @cached_property
    def _names(self) -> set[str]:
        return set(self._folder.names())

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return _index((name, name) for name in self._folder.names())

    @cached_property
    def _by_base_name(self) -> dict[str, str]:
        return _index((name.rpartition("/")[2], name) for name in self._folder.names())


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter; caption files seldom do."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def _index(files: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Media files by stem. The few that share one are joined by NUL: a list each would double the memory."""
    index: dict[str, str] = {}
    shared: dict[str, list[str]] = {}
    for key, name in files:
        stem, suffix = split_media_suffix(composed(key))
        is_unicode = name.isascii() or name.encode(errors="replace").decode() == name
        if suffix and is_unicode and index.setdefault(stem, name) != name:
            shared.setdefault(stem, [index[stem]]).append(name)
    index.update((stem, "\0".join(sorted(names))) for stem, names in shared.items())
    return index


def _with_suffix(joined: str | None, groups: Iterable[frozenset[str] | set[str]]) -> list[str]:
    if joined is not None:
        for group in groups:
            if found := [name for name in joined.split("\0") if split_media_suffix(name)[1] in group]:
                return found
    return []
