"""Keeps other sites' pages away from the explorer, which has no login."""

import socket
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; media-src data:; style-src 'unsafe-inline'; "
        "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Guard:
    """Ports do not count, since a forwarded port may have any number."""

    def __init__(self, app: ASGIApp, host_names: Iterable[str]) -> None:
        self._app = app
        self._names = {name.lower() for name in ("localhost", socket.gethostname(), *host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        headers, app = Headers(scope=scope), self._app
        if not self._is_ours(headers.get("host", "")):
            advice = "If it is this machine's, start `vg-assets ui` with --allow-host and that name."
            app = PlainTextResponse(f"The explorer does not answer to this host name. {advice}", 403)
        elif scope.get("method") not in ("GET", "HEAD") and not _is_from_our_page(headers):
            app = PlainTextResponse("The explorer takes changes only from its own pages.", 403)
        await app(scope, receive, send_with_headers)

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot have an IP address as its name."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        except ValueError:
            return False


def _is_from_our_page(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only to localhost and over HTTPS, and Origin with every POST."""
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"
    return headers.get("origin", "").partition("://")[2] == headers["host"]
