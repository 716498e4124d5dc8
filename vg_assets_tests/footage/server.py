"""An OpenAI-style endpoint on the loopback address, which misbehaves as it is told to."""

import base64
import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from vg_assets_tests.footage.films import from_jpeg


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        images = [part["image_url"]["url"] for part in body["messages"][0]["content"][:-1]]
        frames = np.stack([from_jpeg(base64.b64decode(image.partition(",")[2])) for image in images])
        with server.lock:
            key = self.headers["Authorization"]
            server.seen.append(
                {"path": self.path, "key": key, "frames": frames, "time": time.monotonic()} | body
            )
            step = server.script.pop(0) if server.script else server.otherwise
        with suppress(OSError):
            self._act(step, frames, key)

    def _act(self, step, frames, key):
        if step == "stall":
            self.server.ended.wait(60)
        elif step == "trickle":
            for byte in b"HTTP/1.1 200 OK\r\n" + b"X-Wait: yes\r\n" * 100:
                self.wfile.write(bytes([byte]))
                if self.server.ended.wait(0.02):
                    break
        elif isinstance(step, int):
            self._send(step, json.dumps({"error": f"planted, for {key}"}))
        elif step == "page":
            self._send(200, "<html>Sign in</html>")
        elif step != "hang up":
            content = {"ok": f" Level\n{frames.mean():.0f}. ", "empty": " ", "null": None}[step]
            self._send(200, json.dumps({"choices": [{"message": {"content": content}}]}))

    def _send(self, status, text):
        self.send_response(status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def endpoint():
    """It takes one step of `script` for each request, and `otherwise` after those."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.otherwise, server.headers, server.seen = [], "ok", {}, []
        server.lock, server.ended = threading.Lock(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()
