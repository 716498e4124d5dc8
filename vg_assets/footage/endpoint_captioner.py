"""Captions from an OpenAI-style chat endpoint, such as vLLM's.

`http.client` follows no redirect and asks no proxy, so the frames and the key go only to the address in the config.
"""

import base64
import http.client
import io
import json
import os
import random
import socket
import threading
import time
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.footage.settings import CaptionerSettings, clean_caption

TRIES = 5
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0
RATE_LIMIT_SECONDS = 600.0
"""How long a row waits out a rate limit. Being told to wait does not count as a try."""
GIVE_UP_AFTER_ROWS = 16
_LARGEST_REPLY = 1 << 22


class _Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str


class EndpointCaptioner:
    """May be called from many threads."""

    def __init__(self, settings: CaptionerSettings) -> None:
        assert settings.url
        self._settings, self._url = settings, urlsplit(settings.url)
        self._key = os.environ.get(settings.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise VgAssetsError(
                f"{settings.key_variable} has a line break or another character that no key has."
            )
        self._quiet_until, self._failed_rows = 0.0, 0
        self._closed = threading.Event()
        self._sockets: set[socket.socket] = set()

    def __call__(self, frames: np.ndarray) -> str:
        """Raises a Rejection for a row that got no caption, and VgAssetsError when no row can get one."""
        request, tries, pause = self._request(frames), 0, FIRST_PAUSE_SECONDS
        patient_until = time.monotonic() + RATE_LIMIT_SECONDS
        while True:
            reply = self._post(request)
            if reply.status == 200 and (caption := _caption(reply.body)):
                self._failed_rows = 0
                return caption.replace(self._key, "***") if len(self._key) > 8 else caption
            fault = self._fault(reply)
            if 300 <= reply.status < 400 or reply.status in (401, 402, 403, 404, 405):
                raise VgAssetsError(
                    f"The captioner at {self._settings.url} {fault}. {self._advice(reply.status)}"
                )
            is_down = reply.status in (0, 408, 429) or reply.status >= 500
            tries += reply.status != 429 or time.monotonic() > patient_until
            if tries >= (TRIES if is_down else 2 if reply.status == 200 else 1):
                break
            wait = (
                float(reply.retry_after) if reply.retry_after.isdecimal() else pause * random.uniform(0.5, 1)
            )
            wait, pause = min(max(wait, FIRST_PAUSE_SECONDS / 2), LONGEST_PAUSE_SECONDS), pause * 2
            if reply.status == 429:  # the limit is on all threads together
                self._quiet_until = time.monotonic() + wait
            if self._closed.wait(wait):
                break
        self._failed_rows += is_down
        if self._failed_rows >= GIVE_UP_AFTER_ROWS:
            raise VgAssetsError(
                f"The captioner at {self._settings.url} failed on {GIVE_UP_AFTER_ROWS} rows in a row. Last, it "
                f"{fault}. Check the server and build again: the captions so far are kept."
            )
        raise Rejection(Reason.NO_CAPTION, f"the captioner {fault}")

    def close(self) -> None:
        """Ends the calls that are under way, so that Ctrl-C need not wait for a stalled server."""
        self._closed.set()
        for connection in list(self._sockets):
            _hang_up(connection)

    def _request(self, frames: np.ndarray) -> bytes:
        content: list[dict[str, Any]] = []
        for frame in frames:
            Image.fromarray(frame).save(jpeg := io.BytesIO(), "JPEG", quality=90)
            url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
            content.append({"type": "image_url", "image_url": {"url": url}})
        messages = [{"role": "user", "content": [*content, {"type": "text", "text": self._settings.prompt}]}]
        fields = {"model": self._settings.model, "max_tokens": self._settings.max_tokens, "temperature": 0}
        return json.dumps(fields | {"messages": messages}).encode()

    def _post(self, request: bytes) -> _Reply:
        """Status 0 means that there was no answer, and the body then says why."""
        if self._closed.wait(self._quiet_until - time.monotonic()):
            return _Reply(0, b"the build has stopped", "")
        url, seconds = self._url, self._settings.timeout_seconds
        path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self._key}"} if self._key else {}
        )
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        started = time.monotonic()
        with closing(kind(url.netloc, timeout=seconds)) as connection:
            try:
                connection.connect()
                # A socket's timeout is for each read, so a server that trickles would never meet it.
                deadline = threading.Timer(seconds, _hang_up, [channel := connection.sock])
                deadline.start()
                self._sockets.add(channel)
                try:
                    connection.request("POST", f"{path}/chat/completions", request, headers)
                    response = connection.getresponse()
                    reply = _Reply(
                        response.status, response.read(_LARGEST_REPLY), response.getheader("Retry-After", "")
                    )
                finally:
                    deadline.cancel()
                    self._sockets.discard(channel)
            except (OSError, http.client.HTTPException) as error:
                reply = _Reply(0, str(error).encode(), "")
        return (
            _Reply(0, f"{seconds:g} s passed".encode(), "")
            if time.monotonic() - started >= seconds
            else reply
        )

    def _fault(self, reply: _Reply) -> str:
        if reply.status == 200:
            return "gave a reply with no text"
        if reply.status in (401, 403):  # such a reply often quotes a part of the key
            return f"answered {reply.status}"
        text = reply.body.decode(errors="replace")
        for secret in filter(None, (self._key, json.dumps(self._key)[1:-1].replace("/", r"\/"))):
            text = text.replace(secret, "***")
        text = " ".join(text.split())[:300]
        return f"answered {reply.status}: {text}" if reply.status else f"gave no answer: {text}"

    def _advice(self, status: int) -> str:
        if status in (401, 402, 403):
            state = "was refused" if self._key else "is not set"
            return f"The key in the environment variable {self._settings.key_variable} {state}."
        if status < 400:
            return "Redirects are not followed: write the final address as `url`."
        return "Check `model`, and `url`, which usually ends in /v1."


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _caption(body: bytes) -> str:
    try:
        choice = json.loads(body)["choices"][0]
        content, reason = choice["message"]["content"], choice.get("finish_reason")
        text = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
        return clean_caption(text.encode(errors="ignore").decode(), was_cut_off=reason == "length")
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""
