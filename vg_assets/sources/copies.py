"""A local path for a whole file: its own, or a downloaded copy's."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources import local, remote
from vg_assets.sources.credentials import may_have_credentials
from vg_assets.sources.locations import base_name, is_remote, redact


def describe(location: str) -> tuple[int, str]:
    """Size and stamp."""
    return remote.describe(location) if is_remote(location) else local.describe(location)


@contextmanager
def open_file(location: str, stamp: str, cache: Path) -> Iterator[Path]:
    """A path with the content that `stamp` stands for. Raises a Rejection or an OSError."""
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


@contextmanager
def open_screened(location: str, stamp: str, cache: Path) -> Iterator[Path]:
    """As `open_file`, but a download that may contain a credential is not kept."""
    if not is_remote(location):
        with open_file(location, stamp, cache) as path:
            yield path
        return
    copy = _copy_path(location, stamp, cache)
    if copy.exists() and not may_have_credentials(copy):
        yield copy
        return
    with tempfile.TemporaryDirectory() as scratch:
        path = _cached_copy(location, stamp, Path(scratch))
        with suppress(OSError):  # the output may be read-only
            copy.unlink(missing_ok=True)
            if not may_have_credentials(path):
                keep(copy, path.read_bytes())
        yield path


def keep(path: Path, content: bytes) -> None:
    """Write a file of the cache, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cache_path(location: str, stamp: str, cache: Path) -> Path:
    """Where to keep something about this content of a file. The caller adds a suffix."""
    key = xxhash.xxh3_128_hexdigest(os.fsencode(f"{redact(location)}\n{stamp}"))
    return cache / key[:2] / key


def _check_unchanged(path: str, stamp: str) -> None:
    try:
        now = local.describe(path)[1]
    except FileNotFoundError:
        raise Rejection(Reason.MISSING_FILE, f"{path} is gone") from None
    if now != stamp:
        raise Rejection(Reason.READ_ERROR, "changed while being read") from None


def _copy_path(url: str, stamp: str, cache: Path) -> Path:
    suffix = re.search(r"\.[a-z0-9]{1,8}\Z", base_name(url).lower())
    return cache_path(url, stamp, cache).with_suffix(suffix[0] if suffix else "")


def _cached_copy(url: str, stamp: str, cache: Path) -> Path:
    copy = _copy_path(url, stamp, cache)
    if copy.exists():
        return copy
    partial = copy.with_suffix(f".{uuid.uuid4().hex}.partial")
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
