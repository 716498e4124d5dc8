"""Servers on loopback for tests of remote files. Import a fixture into a test module to use it."""

import contextlib
import functools
import http.server
import logging
import os
import socket
import socketserver
import threading
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from vg_assets.sources import remote

LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def serving(server):
    server.daemon_threads = True
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Proxy(socketserver.ThreadingTCPServer):
    """Passes HTTP on to one port, notes each download, and cuts the next `drops` of them in mid-body."""

    request_queue_size = 128

    def __init__(self, target_port):
        super().__init__((LOOPBACK, 0), _Relay)
        self.target_port = target_port
        self.address = f"{LOOPBACK}:{self.server_address[1]}"
        self.lock = threading.Lock()
        self.drops = 0
        self.downloads = []


class _Relay(socketserver.StreamRequestHandler):
    """One request without a body. Both servers close the connection after their answer."""

    def handle(self):
        lines = []
        while (line := self.rfile.readline()).strip():
            lines.append(line)
        if not lines:
            return
        with socket.create_connection((LOOPBACK, self.server.target_port)) as upstream:
            upstream.sendall(b"".join(lines) + b"\r\n")
            answer = b"".join(iter(lambda: upstream.recv(2**16), b""))
        method, target, _ = lines[0].decode().split()
        path = urlsplit(target).path
        if method == "GET" and Path(path).suffix and answer[9:10] == b"2":
            with self.server.lock:
                self.server.downloads.append(path)
                if self.server.drops:
                    self.server.drops -= 1
                    answer = answer[: (answer.index(b"\r\n\r\n") + 4 + len(answer)) // 2]
        with contextlib.suppress(ConnectionError):
            self.wfile.write(answer)


@dataclass
class Bucket:
    url: str
    client: object
    proxy: Proxy

    def put(self, name, content):
        self.client.put_object(Bucket=self.url.removeprefix("s3://"), Key=name, Body=content)
        return f"{self.url}/{name}"

    def put_folder(self, folder, name):
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                self.put(f"{name}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{name}"


@dataclass
class Site:
    """Serves `root`. With a `token`, it wants `?token=...` on every request."""

    root: Path
    url: str = ""
    proxy: Proxy | None = None
    lists: bool = True
    dates: bool = True
    token: str = ""
    status: int = 0
    refused: dict = field(default_factory=dict)

    def put(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content)
        return f"{self.url}/{name}"


class _Files(http.server.SimpleHTTPRequestHandler):
    def __init__(self, site, *args):
        self.site = site
        super().__init__(*args, directory=site.root)

    def send_head(self):
        if status := self.site.status or self.site.refused.get(urlsplit(self.path).path):
            return self.send_error(status)
        if self.site.token and urlsplit(self.path).query != f"token={self.site.token}":
            return self.send_error(403)
        return super().send_head()

    def list_directory(self, path):
        return super().list_directory(path) if self.site.lists else self.send_error(403)

    def send_header(self, keyword, value):
        if self.site.dates or keyword != "Last-Modified":
            super().send_header(keyword, value)

    def log_message(self, *args):
        pass


class _WebServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128


def _start_afresh(monkeypatch):
    monkeypatch.setenv("no_proxy", LOOPBACK)
    monkeypatch.setattr(remote, "RETRY_WAITS_SECONDS", (0.01, 0.01, 0.01))
    remote._file_system.cache_clear()


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """An empty bucket on moto's server. The environment points this process, and its children, at it."""
    pytest.importorskip("s3fs", reason="needs the s3 extra")
    import boto3
    from moto.server import ThreadedMotoServer

    _start_afresh(monkeypatch)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    server = ThreadedMotoServer(LOOPBACK, 0, verbose=False)
    server.start()
    port = server.get_host_and_port()[1]
    with serving(Proxy(port)) as proxy:
        for name, value in {
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "no-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-credentials"),
            "AWS_ENDPOINT_URL": f"http://{proxy.address}",
        }.items():
            monkeypatch.setenv(name, value)
        client = boto3.client("s3", endpoint_url=f"http://{LOOPBACK}:{port}")
        name = f"clips-{uuid.uuid4().hex}"
        client.create_bucket(Bucket=name)
        yield Bucket(f"s3://{name}", client, proxy)
    server.stop()


@pytest.fixture
def site(monkeypatch, tmp_path):
    """An empty web site."""
    pytest.importorskip("aiohttp", reason="needs the http extra")
    _start_afresh(monkeypatch)
    site = Site(tmp_path / "site")
    site.root.mkdir()
    with (
        serving(_WebServer((LOOPBACK, 0), functools.partial(_Files, site))) as server,
        serving(Proxy(server.server_address[1])) as site.proxy,
    ):
        site.url = f"http://{site.proxy.address}"
        yield site
