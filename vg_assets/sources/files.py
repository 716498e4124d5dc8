"""One way to list, stamp and open files, wherever they are.

A stamp is text that changes whenever a file's content may have.
"""

import errno
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import xxhash

from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources import local, remote
from vg_assets.sources.listing import Listing
from vg_assets.sources.locations import base_name, is_remote, is_web, join, redact
from vg_assets.sources.suffixes import split_media_suffix

_REQUESTS_AT_ONCE = 32
_BATCH = 1024
_MAX_FAILURES_IN_A_ROW = 128
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)

T = TypeVar("T")
Described = tuple[int, str] | Rejection


class Folder:
    """A folder and everything under it, listed at most once."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._listing: Listing | None = None
        self._failures = 0

    def listing(self) -> Listing:
        """A web folder may contain more than it lists."""
        if self._listing is None:
            with reading(self.location):
                if is_web(self.location):
                    self._listing = remote.list_web(self.location)
                elif is_remote(self.location):
                    self._listing = remote.list_store(self.location)
                else:
                    self._listing = local.list_folder(self.location)
        return self._listing

    def names(self) -> list[str]:
        """The relative names of the files that are not hidden."""
        return self.listing().names

    @property
    def is_partly_listed(self) -> bool:
        return bool(self._listing and self._listing.closed)

    def check_listed(self, name: str = "") -> None:
        """Stop if a subfolder could not be listed: any, or with `name`, one that could contain it."""
        for folder, why in self.listing().closed.items():
            if "/" not in name or name.startswith(folder):
                raise VgAssetsError(
                    f"Cannot list {redact(self.locate(folder))}: {why}. Rows may depend on its files. "
                    "Make it readable, or move it away."
                )

    def locate(self, name: str) -> str:
        """The location of a relative name. An absolute path or URL stands for itself."""
        return name if name.startswith("/") or is_remote(name) else join(self.location, name)

    def describe(self, names: Sequence[str]) -> Iterator[Described]:
        """For each name, the file's size and stamp, or why it cannot be had."""
        return self.map(self._describe, names)

    def present(self, names: Sequence[str]) -> list[str]:
        """Those of the names that are files. The folder is not listed."""
        return [name for name, found in zip(names, self.describe(names), strict=True) if type(found) is tuple]

    def map(self, function: Callable[[str], T], names: Sequence[str]) -> Iterator[T]:
        """`function` of each name, in order; many at once where each waits for the network."""
        if not is_remote(self.location):
            yield from map(function, names)
            return
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            for first in range(0, len(names), _BATCH):
                yield from pool.map(function, names[first : first + _BATCH])

    def digest(self, names: Sequence[str]) -> str:
        """One stamp for all these files."""
        names = sorted(names)
        digest = xxhash.xxh3_128()
        for name, described in zip(names, self.describe(names), strict=True):
            digest.update(ascii((name, described)).encode())
        return digest.hexdigest()

    def _describe(self, name: str) -> Described:
        if self._listing and (listed := self._listing.described.get(name)):
            return listed
        location = self.locate(name)
        try:
            described = _size_and_stamp(location)
        except OSError as error:
            if error.errno in _NO_SUCH_FILE:
                return Rejection(Reason.MISSING_FILE, str(error.strerror))
            if is_remote(location) and not isinstance(error, PermissionError):
                self._failures += 1
                if self._failures >= _MAX_FAILURES_IN_A_ROW:  # each took seconds: the server is down
                    raise _cannot_read(location, error) from None
            return Rejection(Reason.READ_ERROR, str(error.strerror))
        self._failures = 0
        return described


def is_folder(location: str) -> bool:
    with reading(location):
        return remote.is_folder(location) if is_remote(location) else Path(location).is_dir()


def stamp(location: str) -> str:
    """The stamp of one file, which must exist."""
    with reading(location):
        return _size_and_stamp(location)[1]


def listing_stamp(media: str) -> str:
    """A digest of the names and stamps of the media files under a folder.

    Other files, such as logs and unfinished downloads, do not count. On the web each stamp costs a
    request, so only the names count, and a folder with no index page always gives the same digest.
    """
    folder = Folder(media)
    names = [name for name in folder.names() if split_media_suffix(name)[1]]
    return xxhash.xxh3_128_hexdigest(ascii(names).encode()) if is_web(media) else folder.digest(names)


@contextmanager
def open_local(location: str, stamp: str, cache: Path) -> Iterator[Path]:
    """A local path with the content that `stamp` stands for, or a Rejection.

    A remote file is downloaded into `cache`, unless it is there already.
    """
    try:
        if is_remote(location):
            yield _cached_copy(location, stamp, cache)
            return
        _check_unchanged(location, stamp)
        try:
            yield Path(location)
        except Exception:
            _check_unchanged(location, stamp)  # a half-written file is not a corrupt one
            raise
        _check_unchanged(location, stamp)
    except OSError as error:
        raise Rejection(Reason.READ_ERROR, error.strerror or type(error).__name__) from None


def _check_unchanged(path: str, stamp: str) -> None:
    try:
        now = local.describe(path)[1]
    except FileNotFoundError:
        raise Rejection(Reason.MISSING_FILE, f"{path} is gone") from None
    if now != stamp:
        raise Rejection(Reason.READ_ERROR, "changed while being read") from None


def _cached_copy(url: str, stamp: str, cache: Path) -> Path:
    key = xxhash.xxh3_128_hexdigest(f"{redact(url)}\n{stamp}".encode())
    suffix = re.search(r"\.[a-z0-9]{1,8}\Z", base_name(url).lower())
    copy = cache / key[:2] / (key + (suffix[0] if suffix else ""))
    if copy.exists():
        return copy
    partial = copy.with_name(f"{key}.{uuid.uuid4().hex}.partial")
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise VgAssetsError(f"Cannot keep downloads in {cache}: {error.strerror}.") from None
    try:
        remote.download(url, stamp, partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(copy)
    except FileNotFoundError:
        raise Rejection(Reason.MISSING_FILE, f"{redact(url)} is gone") from None
    finally:
        partial.unlink(missing_ok=True)
    return copy


def _size_and_stamp(location: str) -> tuple[int, str]:
    return remote.describe(location) if is_remote(location) else local.describe(location)


def _cannot_read(location: str, error: OSError) -> VgAssetsError:
    return VgAssetsError(f"Cannot read {redact(location)}: {error.strerror}.")


@contextmanager
def reading(location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_read(location, error) from None
