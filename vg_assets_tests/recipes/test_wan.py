"""Wan 2.2 TI2V-5B's VAE and Wan 2.1's CLIP states, beside diffusers' own calls."""

import pytest
import torch
import torch.nn.functional as F
from diffusers import AutoencoderKLWan, WanImageToVideoPipeline
from PIL import Image
from transformers import CLIPImageProcessor, CLIPVisionModel

from vg_assets.errors import VgAssetsError
from vg_assets.recipes.wan.image_encoder import WanImageStates
from vg_assets.recipes.wan.recipe import Wan
from vg_assets.recipes.wan.vae import WanVae
from vg_assets.recipes.wan_5b.vae import Wan5bVae
from vg_assets_tests.recipes.common import clips, error, make, make_vae, pixels, request, run

NO_MODELS = dict.fromkeys(["tokenizer", "text_encoder", "vae", "scheduler"])


@pytest.mark.parametrize("frames", [1, 13])
@torch.no_grad()
def test_the_5b_latents_and_their_first_frame(pipelines, frames):
    spec, batch = make_vae(Wan5bVae, pipelines["wan_5b"], frames), clips(frames)
    stock = AutoencoderKLWan.from_pretrained(pipelines["wan_5b"] / "vae")
    rows, posterior = run(spec, batch), stock.encode(pixels(batch)).latent_dist
    assert rows["mean"].shape == (1, 48, (frames + 3) // 4, 2, 4)
    assert max(error(rows["mean"], posterior.mean), error(rows["std"], posterior.std)) < 1e-5
    pipeline = WanImageToVideoPipeline(**NO_MODELS | {"vae": stock}, expand_timesteps=True)
    _, condition, _ = pipeline.prepare_latents(pixels(batch)[:, :, 0], 1, 48, 32, 64, frames, torch.float32)
    shift, scale = (torch.tensor(spec.reader_info()[name]).view(-1, 1, 1, 1) for name in ("shift", "scale"))
    assert error((rows["mean"][:, :, :1] - shift) * scale, condition) < 1e-5


def test_each_wan_recipe_points_to_the_other_for_its_vae(pipelines):
    with pytest.raises(VgAssetsError, match=r"has Wan 2.1's VAE.*use the recipe `wan`"):
        make_vae(Wan5bVae, pipelines["wan"], 1).tensors()
    with pytest.raises(VgAssetsError, match=r"TI2V-5B.*use the recipe `wan-5b`"):
        make_vae(WanVae, pipelines["wan_5b"], 1).tensors()


@torch.no_grad()
def test_clip_states_as_diffusers_and_as_wan_compute_them(pipelines):
    folder, batch = pipelines["wan i2v"], clips(1, 48, 80, batch=2)
    rows = run(make(WanImageStates, folder, frames=request(1, 48, 80)), batch)
    clip = CLIPVisionModel.from_pretrained(folder / "image_encoder")
    processor = CLIPImageProcessor.from_pretrained(folder / "image_processor")
    pipeline = WanImageToVideoPipeline(**NO_MODELS, image_encoder=clip, image_processor=processor)
    expected = pipeline.encode_image([Image.fromarray(frames[0].numpy()) for frames in batch])
    assert expected.shape == (2, 257, 32) and error(rows["image_features"], expected) < 1e-5

    small = F.interpolate(pixels(batch)[:, :, 0], (32, 32), mode="bicubic", align_corners=False) / 2 + 0.5
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (processor.image_mean, processor.image_std))
    original = clip((small - mean) / std, output_hidden_states=True).hidden_states[-2]
    assert error(rows["image_features_original"], original) < 1e-5 < 0.1 < error(expected, original)


@pytest.mark.parametrize(
    ("task", "models", "stored"),
    [
        ("i2v", {}, False),
        ("i2v", {"pipeline": "wan"}, False),
        ("i2v", {"pipeline": "Wan-AI/Wan2.2-I2V-A14B-Diffusers"}, False),
        ("t2v", {"pipeline": "wan i2v"}, False),
        ("i2v", {"pipeline": "wan i2v"}, True),
        ("i2v", {"pipeline": "Wan-AI/Wan2.1-I2V-14B-720P-Diffusers@main"}, True),
        ("i2v", {"pipeline": "wan", "image_encoder": "wan i2v"}, True),
    ],
)
def test_clip_states_are_stored_where_there_is_an_image_encoder(pipelines, task, models, stored):
    models = {name: str(pipelines.get(source, source)) for name, source in models.items()}
    dataset = Wan(recipe="wan", media="/clips", captions="/clips", task=task, models=models)
    assert ("image_features" in dataset.assets) == stored
