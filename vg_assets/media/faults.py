"""Tells the machine's faults from a file's, so that a shortage never gives a clip a lasting reason."""

import ctypes
import errno
import mmap
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vg_assets.errors import Reason, Rejection

_SHORTAGES = (errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOSPC)
_DISK_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EINTR)
# torch, Pillow, libheif, libavif and decord give no error number, only words.
_SHORTAGE_WORDS = re.compile(
    r"out of memory|(cannot|can't|not enough|unable to|failed to) (allocate )?memory|memory allocation|bad_alloc"
    r"|can't start new thread|resource temporarily unavailable|too many open files",
    re.IGNORECASE,
)
_AMPLE_BYTES = 1 << 30

_errno_address = getattr(ctypes.PyDLL(None), "__error" if sys.platform == "darwin" else "__errno_location")
_errno_address.restype = ctypes.POINTER(ctypes.c_int)


def machine_fault(error: BaseException | None) -> Rejection | None:
    """The transient Rejection for an error that the machine caused, or None."""
    if error is None:
        return None
    number = getattr(error, "errno", None)
    words = getattr(error, "strerror", None) or str(error) or "out of memory"
    if number in _DISK_FAULTS:
        return Rejection(Reason.READ_ERROR, words)
    in_words = not isinstance(error, Rejection) and _SHORTAGE_WORDS.search(str(error))
    if isinstance(error, MemoryError) or number in _SHORTAGES or in_words:
        detail = f"the machine ran short ({words:.200}); lower `decode_workers`, or raise its limits"
        return Rejection(Reason.CRASHED, detail)
    return machine_fault(error.__cause__)


@contextmanager
def transient_faults() -> Iterator[None]:
    """Turn the machine's faults inside the block into transient Rejections."""
    _errno_address()[0] = 0
    try:
        try:
            yield
        except Rejection as rejection:
            if rejection.reason in (Reason.UNREADABLE, Reason.TRUNCATED):
                require_spare_memory()
            raise
        check_allocations()
    except Exception as error:
        if fault := machine_fault(error):
            raise fault from None
        raise


def check_allocations() -> None:
    """Raise MemoryError if this thread has just been refused memory.

    FFmpeg often reports that as invalid data, or drops the frame and says nothing, but C's `errno` keeps the
    refusal. malloc also sets it when its first way fails and its second works, so the shortage is confirmed.
    """
    number = _errno_address()
    if number[0] == errno.ENOMEM:
        number[0] = 0
        require_spare_memory()


def require_spare_memory() -> None:
    """Raise MemoryError unless there is so much to spare that a failure cannot have been for lack of it."""
    try:
        mmap.mmap(-1, _AMPLE_BYTES, mmap.MAP_PRIVATE).close()  # never touched, so it costs nothing
    except OSError:
        raise MemoryError("out of memory") from None
