"""The processes that decode for the explorer. One that hangs or crashes costs only its picture."""

import threading
from contextlib import closing
from functools import lru_cache
from typing import Any

from vg_assets.errors import VgAssetsError
from vg_assets.explorer.clip_viewer import ClipViewer, RowClip
from vg_assets.extract.child import Child, ChildDied
from vg_assets.extract.readers import SLOWEST_BYTES_PER_SECOND
from vg_assets.stages.split import Split
from vg_assets.store.store import Store

RECONSTRUCTION_SECONDS = 600
_reconstructing = threading.Lock()


def _call(child: Child, method: str, *arguments: Any, seconds: float) -> Any:
    try:
        return child.call(method, *arguments, seconds=seconds)
    except ChildDied as died:
        cause = f"gave no answer in {seconds:.0f} s" if died.timed_out else f"ended: {died}"
        raise VgAssetsError(f"The decoder {cause}.") from died


class Viewer:
    """One ClipViewer, started when it is first needed. It remembers its last answers."""

    def __init__(self, remembered: int) -> None:
        self._child: Child | None = None
        self._store: Store | None = None
        self._turn = threading.Lock()
        self._ask = lru_cache(maxsize=remembered)(self._ask_child)

    def ask(self, split: Split, method: str, row: RowClip, *arguments: Any) -> Any:
        seconds = split.compute.decode_timeout_seconds + row.source.size / SLOWEST_BYTES_PER_SECOND
        return self._ask(split.store, seconds, method, row, *arguments)

    def _ask_child(self, store: Store, seconds: float, method: str, *arguments: Any) -> Any:
        with self._turn:
            if self._child is None or store != self._store:
                self._stop()
                self._child, self._store = Child(ClipViewer, store), store
            try:
                return _call(self._child, method, *arguments, seconds=seconds)
            except VgAssetsError as error:
                if isinstance(error.__cause__, ChildDied):
                    self._stop()
                raise

    def _stop(self) -> None:
        if self._child:
            self._child.close()
        self._child = None


def reconstruct(split: Split, method: str, *arguments: Any) -> Any:
    """One at a time, each in a new process, so that no model stays in memory."""
    from vg_assets.explorer.reconstruction import Reconstructor

    with _reconstructing:
        try:
            with split.store.alone() as is_idle:
                is_building = not is_idle
        except OSError:  # a read-only store
            is_building = False
        child = Child(Reconstructor, split.config_file, split.dataset_name, split.name, is_building)
        with closing(child):
            return _call(child, method, *arguments, seconds=RECONSTRUCTION_SECONDS)
