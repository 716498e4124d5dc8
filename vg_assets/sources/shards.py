"""Files inside tar shards. A shard is a folder: `shards/00000.tar/17.mp4` is the location of a member.

A member's stamp is `member:OFFSET:SIZE:` and its shard's stamp, so opening it needs no index.
"""

import errno
import functools
import json
import os
import posixpath
import re
import tarfile
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from vg_assets.sources import copies
from vg_assets.sources.local import MEMBER_PREFIX, is_settled
from vg_assets.sources.locations import base_name, is_web

_CHUNK_BYTES = 2**20
Members = dict[str, tuple[int, str]]


def is_shard(location: str) -> bool:
    return base_name(location).lower().endswith(".tar")


def split(location: str) -> tuple[str, str] | None:
    """The shard's location and the member's name, if `location` leads through a name that ends in .tar."""
    path, mark, query = location.partition("?") if is_web(location) else (location, "", "")
    if not (found := re.fullmatch(r"(.*\.tar)/(.+)", path, re.IGNORECASE | re.DOTALL)):
        return None
    return found[1] + mark + query, unquote(found[2]) if is_web(location) else found[2]


def members(location: str, stamp: str, cache: Path | None) -> Members:
    """The size and stamp of each file in a shard that is not hidden. A remote shard is downloaded."""
    note = cache and copies.cache_path(location, stamp, cache).with_suffix(".members")
    try:
        places = json.loads(note.read_text()) if note else None
    except (OSError, ValueError):
        places = None
    if places is None:
        is_final = is_settled(stamp)
        with (
            tempfile.TemporaryDirectory() as scratch,
            copies.open_file(location, stamp, cache or Path(scratch)) as path,
        ):
            places = _read_headers(path)
        if note and is_final:
            with suppress(OSError):  # the output may be read-only
                copies.keep(note, json.dumps(places).encode())
    return {name: (size, f"{MEMBER_PREFIX}{at}:{size}:{stamp}") for name, (at, size) in places.items()}


@contextmanager
def open_member(location: str, stamp: str, cache: Path) -> Iterator[Path]:
    """Decoders want a path, so the member is copied to a file without a name, which no crash leaves behind."""
    found = split(location)
    assert found
    _, offset, size, shard_stamp = stamp.split(":", 3)
    with copies.open_file(found[0], shard_stamp, cache) as shard:
        copy = _last_copy(shard, shard_stamp, int(offset), int(size), os.getpid())
        yield copy.path


class _Copy:
    def __init__(self, shard: Path, offset: int, size: int) -> None:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, file.close)
        with shard.open("rb") as source:
            source.seek(offset)
            for done in range(0, size, _CHUNK_BYTES):
                file.write(source.read(min(_CHUNK_BYTES, size - done)))
        file.flush()
        self.path = Path(f"/proc/self/fd/{file.fileno()}")


@functools.lru_cache(maxsize=1)
def _last_copy(shard: Path, stamp: str, offset: int, size: int, pid: int) -> _Copy:
    """A long video's cuts follow each other, and share one copy."""
    return _Copy(shard, offset, size)


def _read_headers(path: Path) -> dict[str, tuple[int, int]]:
    """Each file's offset and size. Of two members with one name, the later counts, as in `tar -x`."""
    places: dict[str, tuple[int, int]] = {}
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            for member in tar:
                if member.isreg() and not member.issparse():
                    places[_tidy(member.name)] = (member.offset_data, member.size)
                elif member.islnk() and (target := places.get(_tidy(member.linkname))):
                    places[_tidy(member.name)] = target
            file.seek(tar.offset)  # tarfile takes a missing or damaged header for the end
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError
    except tarfile.TarError:
        raise OSError(errno.EIO, "it is cut off, damaged or compressed") from None
    return {name: place for name, place in places.items() if "/." not in f"/{name}"}


def _tidy(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")
