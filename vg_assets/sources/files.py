"""One way to list, stamp and open files, wherever they are.

A stamp is text that changes whenever a file's content may have.
"""

import errno
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import xxhash

from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources import copies, local, remote, shards
from vg_assets.sources.listing import Listing
from vg_assets.sources.locations import is_remote, is_web, join, redact
from vg_assets.sources.suffixes import split_media_suffix

_REQUESTS_AT_ONCE = 32
_BATCH = 1024
_MAX_FAILURES_IN_A_ROW = 128
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)

T = TypeVar("T")
Described = tuple[int, str] | Rejection


class Folder:
    """A folder and everything under it, listed at most once."""

    def __init__(self, location: str, cache: Path | None = None, *, opens_shards: bool = True) -> None:
        """`cache` keeps remote shards, and what each shard contains."""
        self.location = location
        self._cache, self._opens_shards = cache, opens_shards
        self._listing: Listing | None = None
        self._failures = 0

    def listing(self) -> Listing:
        """A web folder may contain more than it lists."""
        if self._listing is None:
            with reading(self.location):
                if shards.is_shard(self.location) and not is_folder(self.location):
                    members = shards.members(self.location, stamp(self.location), self._cache)
                    self._listing = Listing(list(members), dict(members))
                elif is_web(self.location):
                    self._listing = remote.list_web(self.location)
                elif is_remote(self.location):
                    self._listing = remote.list_store(self.location)
                else:
                    self._listing = local.list_folder(self.location)
                if self._opens_shards:
                    self._add_members(self._listing)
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

    def _add_members(self, listing: Listing) -> None:
        """An archive of clips that also lie loose is a backup, or was unpacked, and is left out."""
        archives = sorted(name for name in listing.names if name[-4:].lower() == ".tar")
        if not archives:
            return
        loose = {name.rpartition("/")[2] for name in listing.names if split_media_suffix(name)[1]}
        if loose and is_remote(self.location):
            return  # a look inside would cost its download

        def members(archive: str) -> shards.Members:
            try:
                if isinstance(found := self._describe(archive), Rejection):
                    raise found
                return shards.members(self.locate(archive), found[1], self._cache)
            except (OSError, Rejection) as error:
                why = error.detail if isinstance(error, Rejection) else error.strerror
                listing.closed[f"{archive}/"] = str(why)
                return {}

        for archive, found in zip(archives, self.map(members, archives), strict=True):
            clips = [name.rpartition("/")[2] for name in found if split_media_suffix(name)[1]]
            if clips and loose.isdisjoint(clips):
                named = {f"{archive}/{name}": described for name, described in found.items()}
                listing.names += named
                listing.described |= named

    def _describe(self, name: str) -> Described:
        if self._listing and (listed := self._listing.described.get(name)):
            return listed
        if ".tar/" in name and (
            listed := self.listing().described.get(name)
        ):  # the web is listed only if need be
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
    """A digest of the names and stamps of the media files and shards under a folder.

    Other files, such as logs and unfinished downloads, do not count. On the web each stamp costs a
    request, so only the names count, and a folder with no index page always gives the same digest.
    """
    if shards.is_shard(media) and not is_folder(media):
        return stamp(media)
    folder = Folder(media, opens_shards=False)
    names = [name for name in folder.names() if split_media_suffix(name)[1] or name[-4:].lower() == ".tar"]
    return xxhash.xxh3_128_hexdigest(ascii(names).encode()) if is_web(media) else folder.digest(names)


@contextmanager
def open_local(location: str, stamp: str, cache: Path, *, is_text: bool = False) -> Iterator[Path]:
    """A local path with the content that `stamp` stands for, or a Rejection.

    A remote file is downloaded into `cache`, unless it is there already. Text with a credential is not kept.
    """
    opener = copies.open_screened if is_text else copies.open_file
    if stamp.startswith(local.MEMBER_PREFIX):
        opener = shards.open_member
    try:
        with opener(location, stamp, cache) as path:
            yield path
    except OSError as error:
        raise Rejection(Reason.READ_ERROR, error.strerror or type(error).__name__) from None


def _size_and_stamp(location: str) -> tuple[int, str]:
    try:
        return copies.describe(location)
    except (FileNotFoundError, NotADirectoryError):
        if not (inside := shards.split(location)):
            raise
    shard, name = inside
    if found := _last_members(shard, copies.describe(shard)[1]).get(name):
        return found
    raise FileNotFoundError(errno.ENOENT, "No such file in the shard")


@functools.lru_cache(maxsize=4)
def _last_members(shard: str, stamp: str) -> shards.Members:
    return shards.members(shard, stamp, None)


def _cannot_read(location: str, error: OSError) -> VgAssetsError:
    return VgAssetsError(f"Cannot read {redact(location)}: {error.strerror}.")


@contextmanager
def reading(location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_read(location, error) from None
