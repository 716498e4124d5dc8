"""A location is an absolute local path or a URL. These functions touch neither disk nor network."""

import posixpath
import re
from urllib.parse import quote, unquote

from vg_assets.sources.credentials import SCHEME, redact

__all__ = ["base_name", "is_remote", "is_web", "join", "parent", "plain", "redact"]

_SCHEME = re.compile(SCHEME)


def is_remote(location: str) -> bool:
    return "://" in location and _SCHEME.match(location) is not None


def is_web(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def join(folder: str, name: str) -> str:
    """The location of `name` under `folder`. A web folder's query string, such as a token, carries over."""
    if not is_web(folder):
        return f"{folder.rstrip('/')}/{name}"
    path, mark, query = folder.partition("?")
    return f"{path.rstrip('/')}/{quote(name)}{mark}{query}"


def parent(location: str) -> str:
    if not is_web(location):
        return posixpath.dirname(location)
    path, mark, query = location.partition("?")
    return f"{posixpath.dirname(path)}/{mark}{query}"


def plain(location: str) -> str:
    """A form in which to compare locations: redacted, without percent escapes or a final slash."""
    return (unquote(redact(location)) if is_web(location) else redact(location)).rstrip("/")


def base_name(location: str) -> str:
    return posixpath.basename(plain(location))
