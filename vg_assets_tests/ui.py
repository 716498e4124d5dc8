"""Runs `vg-assets ui` on loopback, and leaves none of its processes behind."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import psutil

from vg_assets_tests.project import wait_until


def in_session(leader):
    members = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


@contextmanager
def running_ui(project, *options):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def is_up():
        assert server.poll() is None, log.read_text()
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with (log := project.folder / "ui.log").open("w") as output:
        server = project.popen(
            *("ui", "--port", port, *options),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),  # as `&` does in a script
        )
    try:
        wait_until(is_up)
        yield f"http://127.0.0.1:{port}"
        server.terminate()
        assert server.wait(90) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        wait_until(lambda: not in_session(server.pid))
        print(log.read_text()[-5000:])
