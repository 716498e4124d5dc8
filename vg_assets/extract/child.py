"""An object in another process, which may hang or crash without harm to this one."""

import multiprocessing
import os
import pickle
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import forkserver
from typing import Any

import numpy as np

PRELOAD = ["vg_assets.media.decode", "vg_assets.media.probe", "vg_assets.extract.readers"]
Allocate = Callable[[int], np.ndarray]
_STARTING = threading.Lock()


class ChildDied(Exception):
    def __init__(self, exit_code: int | None) -> None:
        number = -(exit_code or 0)
        super().__init__(
            f"killed by {signal.Signals(number).name}" if number > 0 else f"exit code {exit_code}"
        )
        self.timed_out = exit_code == -signal.SIGALRM
        self.killed = exit_code in (-signal.SIGKILL, -signal.SIGTERM)
        """From outside, as when the machine runs out of memory."""


def ordinary_memory(size: int) -> np.ndarray:
    return np.empty(size, np.uint8)


def warm_up() -> None:
    """Start the process that children are forked from. It imports the decoders once, in the background."""
    forkserver.set_forkserver_preload(PRELOAD)
    forkserver.ensure_running()


def _send(channel: socket.socket, message: Any) -> None:
    """Arrays travel as they lie in memory. A socket needs no /dev/shm, which containers keep tiny."""
    arrays: list[pickle.PickleBuffer] = []
    head = pickle.dumps(message, 5, buffer_callback=arrays.append)
    parts = [array.raw() for array in arrays]
    channel.sendall(struct.pack(f"<{len(parts) + 2}Q", len(head), len(parts), *map(len, parts)) + head)
    for part in parts:
        channel.sendall(part)


def _receive(channel: socket.socket, allocate: Allocate = ordinary_memory) -> Any:
    def fill(buffer: np.ndarray) -> np.ndarray:
        rest = buffer.data
        while rest:
            if not (count := channel.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return buffer

    head_size, count = fill(ordinary_memory(16)).view("<u8").tolist()
    sizes = fill(ordinary_memory(8 * count)).view("<u8").tolist()
    head = fill(ordinary_memory(head_size))
    return pickle.loads(head.data, buffers=[fill(allocate(size)) for size in sizes])


def _leave_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _serve(
    channel: socket.socket,
    environment: dict[str, str],
    factory: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> None:
    os.environ.clear()  # the fork server's is as old as the server, and credentials change
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    host = None
    try:
        while True:
            method, parameters, seconds = _receive(channel)
            # The kernel enforces the deadline, so it works even in C code that never comes back.
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                host = host or factory(*arguments)
                answer = (True, getattr(host, method)(*parameters))
            except Exception as error:
                answer = (False, _portable(error))
            signal.setitimer(signal.ITIMER_REAL, 0)
            _send(channel, answer)
            del answer
    except (EOFError, ConnectionError):
        os._exit(0)


def _portable(error: Exception) -> Exception:
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note("".join(traceback.format_exception(error)))
    return copy


@contextmanager
def _script_hidden() -> Iterator[None]:
    """Python would run the user's script again in each child, and with it a `vg_assets.build()` at its top level."""
    names = vars(sys.modules["__main__"])
    with _STARTING:
        hidden = {"__file__": names.pop("__file__")} if "__file__" in names else {}
        try:
            yield
        finally:
            names.update(hidden)


class Child:
    """`factory(*arguments)`, living in a process of its own that never outlives this one."""

    def __init__(self, factory: Callable[..., Any], *arguments: Any) -> None:
        warm_up()
        self._channel, theirs = socket.socketpair()
        context = multiprocessing.get_context("forkserver")
        self._process = context.Process(target=_serve, args=(theirs, dict(os.environ), factory, arguments))
        self._ending = threading.Lock()
        with theirs, _script_hidden():
            self._process.start()

    def call(
        self, method: str, *parameters: Any, seconds: float = 0, allocate: Allocate = ordinary_memory
    ) -> Any:
        """Raises what the method raises, or ChildDied. Arrays in the answer lie in memory from `allocate`."""
        try:
            _send(self._channel, (method, parameters, seconds))
            succeeded, answer = _receive(self._channel, allocate)
        except (EOFError, OSError):
            self.close()
            raise ChildDied(self._process.exitcode) from None
        if not succeeded:
            raise answer
        return answer

    def close(self) -> None:
        """May be called from any thread; a call in progress then raises ChildDied."""
        with self._ending:
            if self._process.exitcode is None:
                self._process.kill()
                self._process.join()
            self._channel.close()
