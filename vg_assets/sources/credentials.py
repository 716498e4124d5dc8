"""The one place that takes passwords, tokens and signatures out of addresses."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from vg_assets.sources.suffixes import split_media_suffix

SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,15}://"
ADDRESS_HINT = r":\\?/\\?/|\?[^\s=?]+="
"""Text without this pattern has nothing for `redact_text` to remove."""

_ADDRESS = re.compile(
    r"""[A-Za-z][A-Za-z0-9+.-]{1,15}:\\?/\\?/(?:(?![,;|]\w{2,15}://|'[,\]})]|'$)[^\s"<>])+"""
    r"""|\?[\w%.-]+=[^\s"'<>]+"""
)
_HOST_AFTER_USER = re.compile(r"@([\w.-]+|\[[\w:]+\])(?::\d+)?(?=[/?#]|$)")
_NUMERIC_HOST = re.compile(r"localhost|\d+(\.\d+){3}|.*:.*")
_MAX_USER_CHARACTERS = 8192
_CAPTION_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".tar")
# A list of what may stay, because a secret can have any name.
_PUBLIC = re.compile(r"v|t|p|q|(video_?|clip_?|v|bv|cur)?id|list|index|start|end|page|title|name|file|clip")
_SIGNING = re.compile(
    r"sig|token|key|secret|auth|cred|pass|pwd|policy|expir|mac|jwt|sess|^x-(amz|goog)-|^hdn|^sk?[a-z]$"
)


def redact(location: str) -> str:
    """The location without `user:password@` or a query string: the only form to show or store."""
    if "://" not in location or not re.match(SCHEME, location):
        return location
    scheme, _, rest = location.partition("://")
    rest = rest[len(user_of(location)) :]
    path, _, query = rest.partition("?")
    if scheme.lower() in ("http", "https"):
        return f"{scheme}://{path.partition('#')[0]}"
    return f"{scheme}://{path if '=' in query else rest}"  # an object's name may have a question mark


def user_of(url: str) -> str:
    """The `user:password@` of an address, or "".

    People type passwords with a bare `/`, `?` or `#`, where a parser ends the host: `me:123/SECRET@host`
    parses as the host `me`. So after a colon, a later `@host` counts too, unless it is clearly a path's.
    """
    rest = url.partition("://")[2][:_MAX_USER_CHARACTERS]
    if "@" not in rest:
        return ""
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    hosts = list(_HOST_AFTER_USER.finditer(rest, len(authority)))
    ends = [host.start() for host in hosts if not _is_in_path(host)]
    try:
        parts = urlsplit(f"//{authority}")
        parts.port  # noqa: B018 (raises unless it is a number)
    except ValueError:
        return rest[: (ends[-1] if ends else hosts[0].start() if hosts else rest.rindex("@")) + 1]
    if ends and ":" in authority and not _NUMERIC_HOST.fullmatch(parts.hostname or ""):
        return rest[: ends[-1] + 1]
    return authority[: authority.rfind("@") + 1]


def _is_in_path(host: re.Match[str]) -> bool:
    """As in `a@2x.mp4`, `/@user/` and `?by=a@b`."""
    name, before = host[1], host.string[: host.start()]
    is_file = bool(split_media_suffix(name)[1]) or name.lower().endswith(_CAPTION_SUFFIXES)
    return is_file or (before.endswith("/") and "." not in name) or "=" in before.partition("?")[2]


def redact_text(text: str, *, only_signed: bool = False) -> str:
    """`text` with each address in it redacted, but for parameters that name a page, as in `watch?v=ID`.

    With `only_signed`, an address stays as it is unless it has a password or a signature of a known kind.
    """

    def replace(found: re.Match[str]) -> str:
        url = found[0].replace("\\/", "/")
        is_whole = not url.startswith("?")
        user = user_of(url) if is_whole else ""
        bare = url.replace(user, "", 1)
        address, _, fragment = bare.partition("#")
        path, _, query = address.partition("?")
        pairs = _parameters(query)
        names = [name for name, _ in pairs + _parameters(fragment if "=" in fragment else "")]
        if (only_signed or not is_whole) and not user and not any(map(_SIGNING.search, names)):
            return found[0]
        kept = "&".join(pair for name, pair in pairs if _is_public(name, pair))
        if "=" in fragment and not all(_is_public(*each) for each in _parameters(fragment)):
            fragment = ""
        if not user and kept == query and bare.endswith(fragment) and (fragment or "#" not in bare):
            return found[0]
        return path + (kept and f"?{kept}") + (fragment and f"#{fragment}")

    return _ADDRESS.sub(replace, text)


def may_have_credentials(path: Path) -> bool:
    """Whether a file has an address with a user or a query. Parquet is compressed, so it always may."""
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return True
        file.seek(0)
        return any(re.search(rb"\?[\w%.-]+=|#\w+=|:\\?/\\?/\S{0,2048}@", line) for line in file)


def quoted(text: str, length: int = 200) -> str:
    """Users' text for a message. It is cut after redacting, since half an address cannot be parsed."""
    return repr(redact_text(text)[:length])


def choosing_query(url: str) -> str:
    """The part of the query that may choose the file, and that stays when a token is renewed."""
    path, _, query = url.partition("?")
    pairs = [(name, pair) for name, pair in _parameters(query) if not _SIGNING.search(name)]
    if split_media_suffix(path)[1]:  # the path names the file, so an unknown word is a token
        pairs = [
            (name, pair) for name, pair in pairs if re.fullmatch(r"[^=]+=\d{1,6}|(v|id|file|name)=.*", pair)
        ]
    return "&".join(pair for _, pair in pairs)


def _parameters(query: str) -> list[tuple[str, str]]:
    """Each parameter's name in lower case, with the parameter as it was written."""
    return [(unquote(pair.partition("=")[0]).lower(), pair) for pair in query.split("&") if pair]


def _is_public(name: str, pair: str) -> bool:
    value = unquote(pair.partition("=")[2])
    if name in ("t", "p"):  # a time or a page, but also short for token and password
        return bool(re.fullmatch(r"[\d.,:hms]{1,12}", value))
    return bool(_PUBLIC.fullmatch(name)) and not re.search("[=@]", value)
