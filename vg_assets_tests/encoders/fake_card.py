"""A GPU that is not there.

Fake CUDA tensors have shapes and dtypes but no values, and Triton compiles each kernel for the card and then
does not launch it. So this shows that the code runs, never waits for a value, and fits; not what it computes.
"""

import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch
import triton
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.backends.compiler import GPUTarget

GPU = "cuda:0"
CARDS = {
    # The target, its capability as PyTorch gives it, and the shared memory that one block may have.
    "V100": (GPUTarget("cuda", 70, 32), (7, 0), 98_304),
    "T4": (GPUTarget("cuda", 75, 32), (7, 5), 65_536),
    "RTX 4070": (GPUTarget("cuda", 89, 32), (8, 9), 101_376),
    "H100": (GPUTarget("cuda", 90, 32), (9, 0), 232_448),
    "MI300": (GPUTarget("hip", "gfx942", 64), (9, 4), 65_536),
}


class Card(TorchDispatchMode):
    """Counts the bytes of the tensors that are alive, and stands in for what fake tensors cannot do."""

    def __init__(self):
        super().__init__()
        self.alive, self.bytes, self.peak_bytes, self.kernels = {}, 0, 0, []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        aten = torch.ops.aten
        if function is aten.record_stream.default:
            return None
        if function is aten.equal.default:  # no float32 weight fits 16 bits
            return False
        if function is aten.cudnn_convolution.default:
            assert not torch.version.hip
            x, weight, padding, stride, dilation = arguments[:5]
            layout = torch.channels_last_3d if x.ndim == 5 else torch.channels_last
            assert x.dtype == weight.dtype and x.is_contiguous(memory_format=layout)
            shape = torch.convolution(x, weight, None, stride, padding, dilation, False, [0], 1).shape
            result = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)
        else:
            result = function(*arguments, **options or {})
        for leaf in tree_leaves(result):
            if getattr(leaf, "is_cuda", False) and id(storage := leaf.untyped_storage()) not in self.alive:
                self.alive[id(storage)] = storage.nbytes()
                self.bytes += storage.nbytes()
                self.peak_bytes = max(self.peak_bytes, self.bytes)
                weakref.finalize(storage, self._free, id(storage))
        return result

    def _free(self, storage):
        self.bytes -= self.alive.pop(storage)


@contextmanager
def fake_card(monkeypatch, name, memory_bytes=12e9):
    (target, (major, minor), shared_bytes), card, launch = CARDS[name], Card(), triton.JITFunction.run

    def compile_only(kernel, *arguments, grid, warmup, **options):
        compiled = launch(kernel, *arguments, grid=grid, warmup=True, **options)
        assert all(each.is_contiguous() for each in arguments if isinstance(each, torch.Tensor))
        assert compiled.metadata.shared <= shared_bytes
        assert 0 < grid[0] < 2**31 and all(0 < blocks < 2**16 for blocks in grid[1:])
        card.kernels.append(compiled)

    def swap_tensors(old, new):
        old.data, old.fake_device = new, new.device

    driver = SimpleNamespace(
        get_current_device=lambda: name, get_current_stream=lambda _: 0, get_current_target=lambda: target
    )
    properties = SimpleNamespace(
        name=name, major=major, minor=minor, multi_processor_count=132, gcnArchName=f"{target.arch}:xnack-"
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    monkeypatch.setattr(torch.version, "hip", "7.0" if target.backend == "hip" else None)
    monkeypatch.setattr(torch.utils, "swap_tensors", swap_tensors)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *_: None)
    for function, replacement in {
        "get_device_properties": lambda _: properties,
        "get_arch_list": lambda: ["gfx942"] if torch.version.hip else ["sm_70", "sm_80", "sm_90"],
        "mem_get_info": lambda _: (memory_bytes - card.bytes, memory_bytes),
        **dict.fromkeys(["memory_reserved", "memory_allocated"], lambda _: card.bytes),
        **dict.fromkeys(["device", "device_of", "stream"], lambda _: nullcontext()),
        **{name: MagicMock() for name in ("Stream", "Event", "current_stream", "set_device", "empty_cache")},
    }.items():
        monkeypatch.setattr(torch.cuda, function, replacement)
    with FakeTensorMode(allow_non_fake_inputs=True), card:
        yield card
