"""The GPU's own branches at the published sizes, through a worker's `Device`, on a fake card of 12 GB."""

from contextlib import ExitStack
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from torch._subclasses.fake_tensor import unset_fake_temporarily

from vg_assets.encoders.networks import layers, t5_encoder, video_autoencoder
from vg_assets.encoders.weights import NO_WEIGHTS
from vg_assets.extract.device import Device
from vg_assets.extract.tasks import Feature, WorkerConfig
from vg_assets.media.requests import FramesByTime, Resize, Sound
from vg_assets.recipes.cogvideox.text import CogVideoXText
from vg_assets.recipes.cogvideox.vae import CogVideoXVae
from vg_assets.recipes.mmaudio.audio_vae import AudioVae44k
from vg_assets.recipes.mmaudio.dfn_clip import ClipFrames, ClipText
from vg_assets.recipes.mmaudio.networks import audio_vae
from vg_assets.recipes.mmaudio.synchformer import Synchformer
from vg_assets.recipes.wan.text import WanText
from vg_assets.recipes.wan.vae import WanVae

pytest.importorskip("triton")
from vg_assets_tests.encoders.fake_card import CARDS, GPU, fake_card

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="test_gpu.py runs on the real thing"),
    pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="fake CUDA tensors need a CUDA build"),
    # Triton asks for a tensor's alignment.
    pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor"),
]

ROOM_BYTES = 10e9
"""Of a 12 GB card. The rest is for the CUDA context, cuDNN's workspaces and the allocator's slack."""
T5_XXL = {
    "d_model": 4096,
    "d_ff": 10240,
    "num_layers": 24,
    "num_heads": 64,
    "feed_forward_proj": "gated-gelu",
}


def vae(spec, frames, height, width):
    request = FramesByTime(frames, 8, Resize(height, width, "cover"))
    return spec(weights=NO_WEIGHTS, frames=request, frame_count=frames)


CLIP, SYNC = ClipFrames(weights=NO_WEIGHTS, duration=8), Synchformer(weights=NO_WEIGHTS, duration=8)
RECIPES = {
    "mmaudio": [AudioVae44k(weights=NO_WEIGHTS, duration=8, normalize=True), CLIP, SYNC],
    "mmaudio text": [ClipText(weights=NO_WEIGHTS)],
    "cogvideox": [vae(CogVideoXVae, 49, 480, 720)],
    "wan": [vae(WanVae, 81, 480, 832)],
}


@pytest.fixture
def plug_in(monkeypatch):
    """Gives a fake card and the `Device` on it. Checkpoints are not read: weights have only their shapes."""

    def empty_pretrained(cls, *_, dtype=None, **__):
        with unset_fake_temporarily(), torch.device("meta"):
            model = cls(cls.config_class(**T5_XXL)).to(dtype) if dtype else cls()
        fill(model, None, "cpu")
        return model

    def fill(module, path, device, prefix=""):
        state = module.state_dict()
        module.load_state_dict(
            {key: torch.empty(v.shape, dtype=v.dtype, device=device) for key, v in state.items()}, assign=True
        )
        module.requires_grad_(False).eval()

    def tokenize(captions, length, padding):
        ids = torch.empty(len(captions), length, dtype=torch.long)
        return transformers.BatchEncoding({"input_ids": ids, "attention_mask": ids})

    for module in (layers, audio_vae):
        monkeypatch.setattr(module, "fill", fill)
    for module in (video_autoencoder, t5_encoder):
        monkeypatch.setattr(module, "load_pretrained", empty_pretrained)
    monkeypatch.setattr(t5_encoder, "Tokenizer", lambda _: tokenize)
    statistics = ("data_mean", "data_std")
    monkeypatch.setattr(
        audio_vae, "read_checkpoint", lambda _: dict.fromkeys(statistics, torch.empty(1, 128, 1))
    )

    def start(name, **options):
        card = stack.enter_context(fake_card(monkeypatch, name, **options))
        device = Device(WorkerConfig(None, GPU, torch.get_num_threads(), 1, None, 1))
        stack.enter_context(device.active())
        return card, device

    with ExitStack() as stack:
        yield start


def feature_of(spec):
    stored = SimpleNamespace(fingerprint=repr(spec), store=SimpleNamespace(weight_hashes=lambda _: ()))
    return Feature(type(spec).__name__, spec, "default", (), {}, stored)


def input_for(spec):
    if not (request := spec.request()):
        return "a dog barks"
    if isinstance(request, Sound):
        return np.empty(request.samples, np.float32)
    return np.empty((request.count, request.resize.height, request.resize.width, 3), np.uint8)


def encode_and_audit(device, specs, path):
    """As a worker does when a long build audits its first rows, with every model of the build still loaded."""
    features = tuple(map(feature_of, specs))
    rows = device.batch_size(features)
    for feature in features:
        precision = "float32" if path == "float32" else "default"
        (batch,) = device.encode(feature, [input_for(feature.spec)] * rows, precision, path)
        assert batch.span == slice(0, rows)
    for feature in features:
        value, excerpt = input_for(feature.spec), feature.spec.excerpt(Random(0))
        with device.briefly():
            device.encode(feature, [value[excerpt.inputs] if excerpt else value], "float32")


@pytest.mark.parametrize("path", ["fused", "fp16", "float32"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_each_path_and_its_audit_fit_12_gb(plug_in, recipe, path):
    card, device = plug_in("RTX 4070")
    encode_and_audit(device, RECIPES[recipe], path)
    print(f"{recipe}, {path}: {card.peak_bytes / 1e9:.1f} GB")
    assert len(card.kernels) > 40 if path == "fused" else not card.kernels
    assert 1e9 < card.peak_bytes < ROOM_BYTES


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("spec", [WanText, CogVideoXText])
def test_t5_xxl_and_its_audit_fit_12_gb(plug_in, monkeypatch, spec, stored):
    monkeypatch.setattr(t5_encoder, "stored_dtype", lambda _: stored)
    card, device = plug_in("RTX 4070")
    encode_and_audit(device, [spec(weights=NO_WEIGHTS)], "fp16")
    print(f"{spec.__name__}, {stored}: {card.peak_bytes / 1e9:.1f} GB")
    assert 5e9 < card.bytes < card.peak_bytes < ROOM_BYTES


def test_a_large_card_keeps_all_of_t5_xxl(plug_in, monkeypatch):
    monkeypatch.setattr(t5_encoder, "stored_dtype", lambda _: torch.float32)
    card, device = plug_in("H100", memory_bytes=80e9)
    device.model(feature_of(WanText(weights=NO_WEIGHTS)), "default")
    assert 18.5e9 < card.bytes < 18.6e9


@pytest.mark.parametrize("recipe", ["cogvideox", "wan"])
def test_a_preview_fits_12_gb(plug_in, recipe):
    (spec,), (card, device) = RECIPES[recipe], plug_in("RTX 4070")
    size = spec.frames.resize
    # Wan decodes one latent frame at a time, and each takes a second to rehearse.
    frames = 3 if recipe == "wan" else spec.latent_frames(spec.frame_count)
    latents = torch.empty(1, 16, frames, size.height // 8, size.width // 8, device=GPU)
    spec.reconstruct(device.model(feature_of(spec), "float32"), latents)
    print(f"{recipe}, preview: {card.peak_bytes / 1e9:.1f} GB")
    assert 1e9 < card.peak_bytes < ROOM_BYTES


@pytest.mark.parametrize("name", [name for name in CARDS if name != "RTX 4070"])
def test_the_kernels_compile_for_other_cards(plug_in, name):
    card, device = plug_in(name)
    for spec in (CLIP, SYNC, vae(CogVideoXVae, 1, 64, 64), vae(WanVae, 1, 64, 64)):
        device.encode(feature_of(spec), [input_for(spec)], "default", "fused")
    activations = {kernel.name: kernel for kernel in card.kernels if "activate" in kernel.name}
    assert list(activations) == ["_activated_linear" if name == "H100" else "_activate_in_place"]
    for kernel in activations.values():
        code = kernel.asm["amdgcn" if name == "MI300" else "ptx"]
        assert {"MI300": "v_exp_f32", "V100": "ex2.approx"}.get(name, "tanh.approx") in code
