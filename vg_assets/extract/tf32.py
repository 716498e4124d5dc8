"""Switches TF32 for the whole process, whichever of PyTorch's two sets of flags the user's code has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def tf32(*, allowed: bool) -> Iterator[None]:
    """Sets the older flags and the newer `fp32_precision` alike: reading an older one raises where they differ."""
    backends: Any = torch.backends
    on_gpu = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    on_cpu = (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn)
    with ExitStack() as undo:
        for operation in (*on_gpu, *on_cpu):
            undo.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        with suppress(RuntimeError):
            undo.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = allowed
        for operation in (*on_gpu, *on_cpu):
            operation.fp32_precision = "tf32" if allowed and operation in on_gpu else "ieee"
        yield
