import json
import shutil
from dataclasses import replace
from functools import cache
from random import Random
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from diffusers import (
    AutoencoderKLCogVideoX,
    AutoencoderKLWan,
    CogVideoXImageToVideoPipeline,
    CogVideoXPipeline,
    WanImageToVideoPipeline,
)
from safetensors.torch import load_file, save_file

from vg_assets.encoders.networks.causal_layers import rounded
from vg_assets.encoders.networks.video_passes import Passes
from vg_assets.encoders.pixels import Pixels
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import find_weights
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import FramesByTime, Resize
from vg_assets.recipes.cogvideox import network as cogvideox
from vg_assets.recipes.cogvideox.network import CogVideoXEncoder
from vg_assets.recipes.cogvideox.vae import CogVideoXFirstFrame, CogVideoXVae
from vg_assets.recipes.wan import network as wan_encoder
from vg_assets.recipes.wan.vae import WanFirstFrame, WanVae
from vg_assets_tests.stand_ins import write_pipeline

VAES = {"cogvideox": CogVideoXVae, "wan": WanVae}
STOCK = {"cogvideox": AutoencoderKLCogVideoX, "wan": AutoencoderKLWan}
each_family = pytest.mark.parametrize("family", VAES)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {family: write_pipeline(tmp_path_factory.mktemp(family), family) for family in VAES}


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    """Wan takes 8 of these small frames at a time, as it does at full size."""
    monkeypatch.setattr(wan_encoder, "CHUNK_PIXELS", 8 * 16 * 24)
    with torch.inference_mode():
        yield


def make(cls, folder, frames, height=16, width=24, **settings):
    request = FramesByTime(frames, 8, Resize(height, width, "cover"))
    return cls(weights=find_weights(folder, cls.checkpoint), frames=request, frame_count=frames, **settings)


@cache
def stock(family, folder):
    return STOCK[family].from_pretrained(folder / "vae")


@cache
def loaded(family, folder, precision="default"):
    return make(VAES[family], folder, 1).load(Runtime(precision=precision))


def clips(frames, height=16, width=24, batch=2):
    generator = torch.Generator().manual_seed(frames)
    return torch.randint(256, (batch, frames, height, width, 3), dtype=torch.uint8, generator=generator)


def pixels(batch):
    return batch.movedim(-1, 1) / 127.5 - 1


def error(ours, expected):
    assert ours.shape == expected.shape
    return ((ours - expected).norm() / expected.norm()).item()


def by_channel(values):
    return torch.tensor(values).view(-1, 1, 1, 1)


def edited(folder, tmp_path, **changes):
    path = shutil.copytree(folder, tmp_path / "edited") / "vae/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path.parents[1]


@each_family
@pytest.mark.parametrize(
    ("frames", "precision"), [*((frames, "default") for frames in (1, 5, 9, 13, 17, 21, 29)), (9, "float32")]
)
def test_latents_equal_diffusers(folders, family, frames, precision):
    spec, batch = make(VAES[family], folders[family], frames), clips(frames)
    ours = spec.encode(loaded(family, folders[family], precision), batch)
    expected = stock(family, folders[family]).encode(pixels(batch)).latent_dist
    assert {name: value.shape[1:] for name, value in ours.items()} == {
        name: tensor.shape for name, tensor in spec.tensors().items()
    }
    assert error(ours["mean"], expected.mean) < 1e-4
    assert error(ours["std"], expected.std) < 1e-4
    for value in ours.values():
        assert value.dtype == torch.float32
        assert error(value[0], value[1]) > 2 * spec.audit_limit


@pytest.mark.parametrize(("family", "size"), [("cogvideox", (248, 8)), ("wan", (8, 264))])
def test_tiling_equals_diffusers_and_leaves_the_shared_model_untiled(folders, family, size):
    spec, batch = make(VAES[family], folders[family], 5, *size, tiling=True), clips(5, *size, batch=1)
    vae = STOCK[family].from_pretrained(folders[family] / "vae")
    whole = vae.encode(pixels(batch)).latent_dist.mean
    vae.enable_tiling()
    tiled = vae.encode(pixels(batch)).latent_dist.mean
    assert error(tiled, whole) > 1e-3
    for model in (loaded(family, folders[family], precision) for precision in ("default", "float32")):
        assert error(spec.encode(model, batch)["mean"], tiled) < 1e-4
        assert error(replace(spec, tiling=False).encode(model, batch)["mean"], whole) < 1e-4


@each_family
@pytest.mark.parametrize("frames", [25, 29])
def test_an_excerpt_alone_equals_its_part_of_the_row(folders, family, frames):
    spec, batch = make(VAES[family], folders[family], frames), clips(frames, batch=1)
    excerpt = spec.excerpt(Random(0))
    row = spec.encode(loaded(family, folders[family]), batch)["mean"][0]
    part = spec.encode(loaded(family, folders[family], "float32"), batch[:, excerpt.inputs])["mean"][0]
    assert part.numel() < row.numel()
    assert error(row[(slice(None),) * excerpt.axis + (excerpt.outputs,)], part) < 1e-4
    assert replace(spec, frame_count=9).excerpt(Random(0)) is None


@pytest.mark.parametrize("invert", [False, True])
def test_cogvideox_first_frame_equals_the_pipelines(folders, tmp_path, invert):
    folder = edited(folders["cogvideox"], tmp_path, invert_scale_latents=invert, scaling_factor=0.7)
    spec, batch = make(CogVideoXFirstFrame, folder, 9), clips(1, batch=1)
    pipeline = CogVideoXImageToVideoPipeline(None, None, stock("cogvideox", folder), None, None)
    pipeline.transformer = SimpleNamespace(config=SimpleNamespace(patch_size_t=None))
    pipeline.scheduler = SimpleNamespace(init_noise_sigma=1)
    _, expected = pipeline.prepare_latents(
        pixels(batch)[:, :, 0], 1, 16, 9, 16, 24, torch.float32, "cpu", torch.Generator().manual_seed(1)
    )
    ours, info = spec.encode(spec.load(Runtime()), batch), spec.reader_info()
    noise = torch.randn(1, *spec.tensors()["image_std"].shape, generator=torch.Generator().manual_seed(1))
    sample = ours["image_mean"] + ours["image_std"] * noise
    scaled = (sample - by_channel(info["shift"])) * by_channel(info["image_scale"])
    assert error(scaled, expected[:, :1].transpose(1, 2)) < 1e-4
    # The pipeline undoes the video's scale in the same way whether or not the condition's is inverted.
    decoded = CogVideoXPipeline.decode_latents(pipeline, (sample * by_channel(info["scale"])).transpose(1, 2))
    assert error(pipeline.vae.decode(sample).sample, decoded) < 1e-4


@pytest.mark.parametrize(("frames", "precision"), [(1, "default"), (9, "float32"), (53, "default")])
@pytest.mark.parametrize("chunk", [4, 8])
def test_wan_first_frame_equals_the_pipelines(folders, monkeypatch, frames, precision, chunk):
    monkeypatch.setattr(wan_encoder, "CHUNK_PIXELS", chunk * 16 * 24)
    spec, batch = make(WanFirstFrame, folders["wan"], frames), clips(1, batch=1)
    pipeline = WanImageToVideoPipeline(None, None, stock("wan", folders["wan"]), None)
    _, condition = pipeline.prepare_latents(
        pixels(batch)[:, :, 0], 1, 16, 16, 24, frames, torch.float32, "cpu"
    )
    ours, info = (
        spec.encode(loaded("wan", folders["wan"], precision), batch)["image_mean"],
        spec.reader_info(),
    )
    assert ours.shape[1:] == spec.tensors()["image_mean"].shape
    scaled = (ours - by_channel(info["shift"])) * by_channel(info["image_scale"])
    assert error(scaled, condition[:, 4:]) < 1e-5  # four channels of mask come first


def test_cogvideox_gives_the_same_reference_on_a_small_card(folders, monkeypatch):
    spec, batch = make(CogVideoXVae, folders["cogvideox"], 17), clips(17)
    model, moved = loaded("cogvideox", folders["cogvideox"], "float32"), Mock(wraps=cogvideox._cache_to_host)
    monkeypatch.setattr(cogvideox, "_cache_to_host", moved)
    on_large_card = spec.encode(model, batch)["mean"]
    assert not moved.called
    monkeypatch.setattr(cogvideox, "free_bytes", lambda _: 0)
    assert torch.equal(spec.encode(model, batch)["mean"], on_large_card)
    assert moved.called


def test_first_frames_share_the_clips_model():
    assert CogVideoXFirstFrame.load is CogVideoXVae.load
    assert WanFirstFrame.load is WanVae.load


@each_family
@pytest.mark.parametrize("frames", [1, 5, 9])
def test_a_reconstruction_has_the_clips_frames(folders, family, frames):
    spec, model = make(VAES[family], folders[family], frames), loaded(family, folders[family])
    mean = spec.encode(model, clips(frames))["mean"]
    ours = spec.reconstruct(model, mean)
    assert ours.shape == (2, 3, frames, 16, 24)
    assert error(ours, stock(family, folders[family]).decode(mean).sample[:, :, -frames:].clamp(-1, 1)) < 1e-4


@pytest.mark.parametrize(
    ("family", "shape", "changes", "message"),
    [
        ("cogvideox", (9, 20, 24), {}, "multiples of 8, not 20 x 24"),
        ("wan", (9, 16, 30), {}, "multiples of 8, not 16 x 30"),
        ("wan", (9, 16, 32), {"patch_size": 2, "is_residual": True}, "Wan 2.2 TI2V-5B"),
        ("wan", (9, 16, 24), {"temperal_downsample": [True, True, True]}, "shortens time by 8"),
        ("cogvideox", (9, 16, 24), {"temporal_compression_ratio": 8}, "temporal_compression_ratio 8"),
        ("cogvideox", (9, 16, 24), {"_class_name": "AutoencoderKLWan"}, "needs 'AutoencoderKLCogVideoX'"),
    ],
)
def test_what_the_vae_cannot_take_is_refused(folders, tmp_path, family, shape, changes, message):
    with pytest.raises(VgAssetsError, match=message):
        make(VAES[family], edited(folders[family], tmp_path, **changes), *shape).tensors()


def test_a_missing_weight_is_named(folders, tmp_path):
    folder = edited(folders["wan"], tmp_path)
    path = folder / "vae/diffusion_pytorch_model.safetensors"
    save_file(
        {key: value.clone() for key, value in load_file(path).items() if key != "quant_conv.bias"}, path
    )
    with pytest.raises(VgAssetsError, match=r"quant_conv\.bias is missing"):
        make(WanVae, folder, 1).load(Runtime())


@pytest.mark.parametrize(
    ("family", "encoder"), [("cogvideox", CogVideoXEncoder), ("wan", wan_encoder.WanEncoder)]
)
def test_float16_stays_near_float32(folders, family, encoder):
    vae, batch = stock(family, folders[family]), clips(17, batch=1)
    ours = encoder(vae, Passes(), torch.float16)(batch[0])
    assert 1e-5 < error(ours, vae.encode(pixels(batch)).latent_dist.parameters[0]) < 3e-3


def test_rounding_cancels_over_a_kernels_taps():
    weight = torch.randn(16, 16, 3, 3, 3, generator=torch.Generator().manual_seed(0)) / 50
    ours, nearest = rounded(weight) - weight, weight.half() - weight
    assert ours.sum((2, 3, 4)).norm() < 0.3 * nearest.sum((2, 3, 4)).norm()
    assert ours.norm() < 1.1 * nearest.norm()


def test_pixels_are_kept_as_they_are():
    spec = Pixels(name="video", frames=FramesByTime(5, 8, Resize(16, 24, "squash")), frame_count=5)
    tensor = spec.tensors()["video"]
    assert tensor.dims == {"video_frames": 5, "video_height": 16, "video_width": 24, "video_channels": 3}
    assert tensor.dtype == "uint8"
    assert torch.equal(spec.encode(spec.load(Runtime()), clips(5))["video"], clips(5))


@each_family
def test_stand_ins_follow_their_seed(folders, tmp_path, family):
    def files(folder):
        return [path.read_bytes() for path in sorted(folder.rglob("*.safetensors"))]

    assert files(write_pipeline(tmp_path / "same", family)) == files(folders[family])
    assert not set(files(write_pipeline(tmp_path / "other", family, seed=1))) & set(files(folders[family]))
