"""The GPU's own branches at the published sizes, without a GPU.

Fake CUDA tensors have shapes and dtypes but no values, and Triton compiles each kernel for the card and then
does not launch it. So this shows that the code runs, never waits for a value, and fits; not what it computes.
"""

import weakref
from contextlib import nullcontext
from random import Random
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vg_assets.encoders.networks import layers, video_autoencoder
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import NO_WEIGHTS
from vg_assets.media.requests import FramesByTime, Resize
from vg_assets.recipes.cogvideox.vae import CogVideoXVae
from vg_assets.recipes.mmaudio.dfn_clip import ClipFrames, ClipText
from vg_assets.recipes.mmaudio.synchformer import Synchformer
from vg_assets.recipes.wan.vae import WanVae

triton = pytest.importorskip("triton")
pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="test_gpu.py runs on the real thing"),
    pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="fake CUDA tensors need a CUDA build"),
    # Triton asks for a tensor's alignment.
    pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor"),
]

GPU = "cuda:0"
SHARED_MEMORY_BYTES = {89: 101_376, 90: 232_448}
"""What one block may have, by compute capability: an RTX 4090 or L4, and an H100."""
ROOM_BYTES = 20e9
"""Of a 24 GB card. The rest is for the CUDA context, cuDNN's workspaces and the allocator's slack."""


def vae(spec, frames, height, width):
    request = FramesByTime(frames, 8, Resize(height, width, "cover"))
    return spec(weights=NO_WEIGHTS, frames=request, frame_count=frames)


RECIPES = {
    "mmaudio": [ClipFrames(weights=NO_WEIGHTS, duration=8), Synchformer(weights=NO_WEIGHTS, duration=8)],
    "mmaudio text": [ClipText(weights=NO_WEIGHTS)],
    "cogvideox": [vae(CogVideoXVae, 49, 480, 720)],
    "wan": [vae(WanVae, 81, 480, 832)],
}


class Card(TorchDispatchMode):
    """Counts the bytes of the tensors that are alive, and stands in for cuDNN's convolution."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak_bytes, self.launches = {}, 0, 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function is torch.ops.aten.cudnn_convolution.default:
            x, weight, padding, stride, dilation = arguments[:5]
            layout = torch.channels_last_3d if x.ndim == 5 else torch.channels_last
            assert x.dtype == weight.dtype and x.is_contiguous(memory_format=layout)
            shape = torch.convolution(x, weight, None, stride, padding, dilation, False, [0], 1).shape
            result = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)
        else:
            result = function(*arguments, **options or {})
        for storage in (
            leaf.untyped_storage() for leaf in tree_leaves(result) if getattr(leaf, "is_cuda", 0)
        ):
            if id(storage) not in self.alive:
                self.alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.alive.pop, id(storage))
                self.peak_bytes = max(self.peak_bytes, sum(self.alive.values()))
        return result


@pytest.fixture
def card(request, monkeypatch):
    capability, card, launch = request.param, Card(), triton.JITFunction.run

    def compile_only(kernel, *arguments, grid, warmup, **options):
        compiled = launch(kernel, *arguments, grid=grid, warmup=True, **options)
        assert all(each.is_contiguous() for each in arguments if isinstance(each, torch.Tensor))
        assert compiled.metadata.shared <= SHARED_MEMORY_BYTES[capability]
        assert 0 < grid[0] < 2**31 and all(0 < blocks < 2**16 for blocks in grid[1:])
        card.launches += 1

    def empty_pretrained(cls, *_, **__):
        with torch.device(GPU):
            return cls().requires_grad_(False).eval()

    def fill(module, *_):
        state = {key: torch.empty(value.shape, device=GPU) for key, value in module.state_dict().items()}
        module.load_state_dict(state, assign=True)

    driver = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: triton.backends.compiler.GPUTarget("cuda", capability, 32),
    )
    properties = SimpleNamespace(major=capability // 10, multi_processor_count=132)
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    monkeypatch.setattr(torch.cuda, "device_of", lambda _: nullcontext())
    monkeypatch.setattr(torch.utils, "swap_tensors", lambda old, new: setattr(old, "data", new))
    monkeypatch.setattr(layers, "fill", fill)
    monkeypatch.setattr(video_autoencoder, "load_pretrained", empty_pretrained)
    with FakeTensorMode(allow_non_fake_inputs=True), card, torch.inference_mode():
        yield card
    layers._working_kernels.cache_clear()


def batch_for(spec, rows):
    if not (request := spec.request()):
        return ["a dog barks"] * rows
    shape = (rows, request.count, request.resize.height, request.resize.width, 3)
    return torch.empty(shape, dtype=torch.uint8, device=GPU)


@pytest.mark.parametrize("card", SHARED_MEMORY_BYTES, indirect=True)
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_fast_path_and_its_audit_run_within_24_gb(card, recipe):
    specs = RECIPES[recipe]
    models = [spec.load(Runtime(GPU)) for spec in specs]
    for spec, model in zip(specs, models, strict=True):
        rows = spec.encode(model, batch_for(spec, spec.batch_size))
        assert {(row.dtype, len(row)) for row in rows.values()} == {(torch.float32, spec.batch_size)}
    assert card.launches > 40
    for spec in specs:
        batch, excerpt = batch_for(spec, 1), spec.excerpt(Random(0))
        spec.encode(spec.load(Runtime(GPU, "float32")), batch[:, excerpt.inputs] if excerpt else batch)
    assert 1e9 < card.peak_bytes < ROOM_BYTES
