"""Object stores and web servers, through fsspec.

A failure leaves here as an OSError whose text and chain hold no credential.
"""

import errno
import functools
import hashlib
import html
import logging
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urljoin

import xxhash

from vg_assets.errors import VgAssetsError
from vg_assets.sources.credentials import choosing_query, redact_text, user_of
from vg_assets.sources.listing import Listing
from vg_assets.sources.locations import base_name, is_web, join, plain, redact

RETRY_WAITS_SECONDS = (0.2, 1.0, 4.0)
_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_OUTPUT_MARK = ".store/format.json"
_CONTENT_STAMP = "content:"
_LINK = re.compile(r"""<a\s[^<>]*?href=["']([^"'?#]+)""", re.IGNORECASE)
_MAX_WEB_DEPTH = 8  # a link that loops makes a web folder endless

T = TypeVar("T")


def describe(url: str) -> tuple[int, str]:
    """Size and stamp. A server that sends neither ETag nor date leaves only the content to go by."""
    info = _call(url, lambda fs, path: fs.info(path))
    if info["type"] != "file":
        raise FileNotFoundError(errno.ENOENT, "Not a file")
    if described := _from_info(info, url):
        return described
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy")
        _fetch(url, copy)
        return _from_content(copy)


def download(url: str, stamp: str, target: Path) -> None:
    """Write the file to `target`, and make sure that it is the whole of the content that `stamp` means."""
    _fetch(url, target)
    now = _from_content(target) if stamp.startswith(_CONTENT_STAMP) else describe(url)
    if now != (target.stat().st_size, stamp):
        raise OSError(errno.EIO, "changed while being read")


def is_folder(url: str) -> bool:
    if is_web(url) and redact(url).endswith("/"):
        return True
    try:
        info = _call(url, lambda fs, path: fs.info(path))
    except (FileNotFoundError, PermissionError):
        return is_web(url) and "." not in base_name(url)
    return info["type"] == "directory" or (info.get("mimetype") == "text/html" and "." not in base_name(url))


def glob(url: str) -> list[str]:
    """The objects and folders that match, sorted. An object whose name is the pattern is the only match."""
    if _call(url, lambda fs, path: fs.exists(path)):
        return [url]
    scheme = url.partition("://")[0]
    keys = _call(url, lambda fs, path: fs.glob(path))
    return sorted(f"{scheme}://{key}" for key in keys if not base_name(key).startswith("."))


def list_store(url: str) -> Listing:
    """The objects under an s3:// or gs:// folder."""
    found = _call(url, lambda fs, path: fs.find(path, detail=True))
    root = plain(url).partition("://")[2] + "/"
    names = {key.removeprefix(root): info for key, info in found.items() if key.startswith(root)}
    if not names:
        raise FileNotFoundError(errno.ENOENT, "No such folder")
    outputs = tuple(name.removesuffix(_OUTPUT_MARK) for name in names if name.endswith(f"/{_OUTPUT_MARK}"))
    described = {
        name: _from_info(info, url)
        for name, info in names.items()
        if name and not name.endswith("/") and "/." not in f"/{name}" and not name.startswith(outputs)
    }
    return Listing(list(described), described)


def sizes(url: str) -> dict[str, int]:
    """By relative name, every object under an s3:// or gs:// folder, which may be empty or new."""
    root = url.partition("://")[2].rstrip("/") + "/"
    found = _call(url, lambda fs, path: fs.find(path, detail=True))
    return {
        key.removeprefix(root): info["size"]
        for key, info in found.items()
        if key.startswith(root) and not key.endswith("/")
    }


def read(url: str) -> bytes:
    return _call(url, lambda fs, path: fs.cat_file(path))


def upload(file: Path, url: str) -> None:
    _call(url, lambda fs, path: fs.put_file(str(file), path))


def delete(url: str) -> None:
    _call(url, lambda fs, path: fs.rm_file(path))


def list_web(url: str) -> Listing:
    """The files that a web folder's index pages link to. Many folders have no such page."""
    listing = Listing()

    def visit(prefix: str) -> None:
        page_url = join(url, prefix)
        try:
            page = _call(page_url, lambda fs, path: fs.cat_file(path)).decode(errors="replace")
        except OSError as error:
            if prefix and not isinstance(error, FileNotFoundError):
                listing.closed[prefix] = str(error.strerror)
            elif not isinstance(error, FileNotFoundError | PermissionError):
                raise
            return
        here = plain(page_url) + "/"
        links = {unquote(urljoin(redact(page_url), html.unescape(link))) for link in _LINK.findall(page)}
        for name in sorted(link.removeprefix(here) for link in links if link.startswith(here)):
            if not name or name.startswith(".") or "/" in name[:-1]:
                continue
            if not name.endswith("/"):
                listing.names.append(prefix + name)
            elif prefix.count("/") < _MAX_WEB_DEPTH:
                visit(prefix + name)

    visit("")
    return listing


def _fetch(url: str, target: Path) -> None:
    _call(url, lambda fs, path: fs.get_file(path, str(target)))


def _from_info(info: dict[str, Any], url: str) -> tuple[int, str] | None:
    size, tag = info["size"], info.get("ETag") or info.get("etag")
    if not tag and (date := info.get("Last-Modified")):
        # The query may be what picks the file, and two files can share a size and a date.
        tag = xxhash.xxh3_64_hexdigest(f"{date}?{choosing_query(url)}".encode())
    if size is None or not tag:
        return None
    return size, f"remote:{size}:" + tag.strip('"')


def _from_content(path: Path) -> tuple[int, str]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, xxhash.xxh3_128)
    return path.stat().st_size, _CONTENT_STAMP + digest.hexdigest()


def _call(url: str, action: Callable[[Any, str], T]) -> T:
    """Run `action(file_system, path)`, again after a wait if the failure may pass."""
    scheme, _, rest = url.partition("://")
    fs = _file_system(scheme.lower(), os.getpid())
    user = user_of(url)
    if is_web(url):
        if set(user) & set("/?#"):  # the request would take part of the password to another host
            raise VgAssetsError(
                f"{redact(url)}: in a password, write / ? # as %2F %3F %23. In a path, write @ as %40."
            )
        path = f"{scheme.lower()}://" + quote(rest, safe="%/:=&?~+!$,;'@()*[]")
    elif user:
        raise VgAssetsError(f"{redact(url)}: give the credentials in the environment, not in the address.")
    else:
        path = rest
    for wait_seconds in (*RETRY_WAITS_SECONDS, None):
        try:
            return action(fs, path)
        except Exception as error:  # each client library has exception classes of its own
            failure = _without_credentials(error, url)
        if failure.errno in _DISK_ERRORS:
            raise VgAssetsError(f"Cannot keep a copy of {redact(url)}: {failure.strerror}.")
        if wait_seconds is None or isinstance(failure, FileNotFoundError | PermissionError):
            break
        time.sleep(wait_seconds)
    raise failure  # outside the handler, so that the library's exception is not chained to it


def _without_credentials(error: BaseException, url: str) -> OSError:
    if is_web(url) and isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__  # fsspec reports any failure of `info` as a missing file
    name = type(error).__name__
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        return FileNotFoundError(errno.ENOENT, "No such file")
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return OSError(error.errno, os.strerror(error.errno))
    brief = f"HTTP status {status}" if status else name  # aiohttp quotes the address in most of its messages
    text = brief if is_web(url) else redact_text(f"{name}: {error}")
    if isinstance(error, PermissionError) or status in (401, 403) or name == "NoCredentialsError":
        return PermissionError(errno.EACCES, f"Access denied ({text})")
    return OSError(errno.EIO, text)


@functools.cache
def _file_system(scheme: str, pid: int) -> Any:
    """One client a process. A forked child must neither use nor close its parent's, so all are kept."""
    if scheme not in _EXTRAS:
        raise VgAssetsError(f"Cannot read {scheme}:// addresses. Use s3://, gs://, https:// or a local path.")
    import fsspec

    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    try:
        if _EXTRAS[scheme] == "http":
            import aiohttp

            logging.getLogger("fsspec.http").setLevel(logging.INFO)  # its debug lines hold whole addresses
            timeout = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=60)
            # `encoded`: a signed address must be sent exactly as it was given.
            options |= {"encoded": True, "client_kwargs": {"timeout": timeout, "trust_env": True}}
        return fsspec.filesystem(scheme, **options)
    except ImportError:
        raise VgAssetsError(
            f"Reading {scheme}:// addresses needs an extra: pip install 'vg-assets[{_EXTRAS[scheme]}]'"
        ) from None
