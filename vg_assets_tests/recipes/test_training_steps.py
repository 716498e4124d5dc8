"""Each video recipe, from clips to a training step of its real transformer, at a tiny size."""

import json
import shutil

import pytest
import torch
from diffusers import (
    CogVideoXTransformer3DModel,
    LTX2Pipeline,
    LTX2TextConnectors,
    LTX2VideoTransformer3DModel,
    WanTransformer3DModel,
)
from diffusers.models.embeddings import get_3d_rotary_pos_embed
from PIL import Image
from pydantic import ValidationError

from vg_assets import BatchLoader, VideoGenDataset
from vg_assets.recipes import RECIPES
from vg_assets_tests.project import Project

TIME = torch.tensor([500.0, 300.0])
# The family, its least frames beyond one, and the side of its transformer's patches in pixels.
RULES = {"wan": (4, 16), "wan-5b": (4, 32), "cogvideox": (4, 16), "scepter": (4, 16), "ltx-2": (8, 32)}


def built(folder, recipe, pipeline, **settings):
    """Two clips, at the odd multiples of the rule that are most likely to fail."""
    step, side = RULES[recipe]
    shape = {"frames": 2 * step + 1, "height": side, "width": 3 * side}
    models = {"vae" if recipe == "scepter" else "pipeline": str(pipeline)}
    rate = {} if recipe == "scepter" else {"fps": 25}
    project = Project(folder, recipe=recipe, encoders={}, models=models, **shape | rate | settings)
    project.add_clips(2)
    project.build()
    return project


def batch_of(project):
    return next(iter(BatchLoader(VideoGenDataset(project.current()), 2, shuffle=False)))


def step(model, guesses, targets):
    assert [each.shape for each in guesses] == [each.shape for each in targets]
    loss = sum((guess - target).square().mean() for guess, target in zip(guesses, targets, strict=True))
    loss.backward()
    gradient = torch.nn.utils.get_total_norm(
        [each.grad for each in model.parameters() if each.grad is not None]
    )
    assert loss.isfinite() and 0 < gradient < torch.inf


def wan(channels, **options):
    sizes = {"num_attention_heads": 2, "attention_head_dim": 12, "ffn_dim": 16, "num_layers": 1}
    return WanTransformer3DModel(
        **sizes, text_dim=32, **{"in_channels": channels} | options, out_channels=channels
    )


def cogvideox_step(latent, text, condition=None, *, pairs):
    sizes = {"num_attention_heads": 2, "attention_head_dim": 16, "num_layers": 1, "time_embed_dim": 8}
    noisy = torch.cat([latent, *([] if condition is None else [condition])], dim=1).transpose(1, 2)
    model = CogVideoXTransformer3DModel(
        **sizes,
        in_channels=noisy.shape[2],
        text_embed_dim=32,
        use_rotary_positional_embeddings=True,
        patch_size_t=2 if pairs else None,
    )
    grid, frames = (latent.shape[3] // 2, latent.shape[4] // 2), latent.shape[2] // (1 + pairs)
    rotary = get_3d_rotary_pos_embed(16, None, grid, frames, grid_type="slice", max_size=grid)
    step(model, [model(noisy, text, TIME, image_rotary_emb=rotary).sample], [latent.transpose(1, 2)])


@pytest.mark.parametrize("recipe", RULES)
@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_shape_that_the_transformer_cannot_take_is_refused(recipe, in_bucket):
    frames, side = RULES[recipe]
    good = {"frames": frames + 1, "height": side, "width": side}
    for bad, message in (
        ({"height": side * 9 // 2}, f"multiple of {side}, such as {4 * side} or {5 * side}"),
        ({"width": side // 2}, f"multiple of {side}, such as {side} or"),
        ({"frames": frames // 2 + 1}, f"{frames}k \\+ 1 frames"),
    ):
        shape = {"buckets": [good, good | bad]} if in_bucket and recipe != "scepter" else good | bad
        with pytest.raises(ValidationError, match=message):
            RECIPES[recipe](recipe=recipe, media="/clips", captions="/clips", **shape)


def test_wan_for_text_and_for_both_kinds_of_image_to_video(tmp_path, pipelines):
    project = built(tmp_path, "wan", pipelines["wan"], task="i2v")
    batch, model = batch_of(project), wan(16)
    latent, text = batch["video_latent"], batch["text_features"]
    step(model, [model(latent, TIME, text).sample], [latent])
    assert "image_features" not in batch
    model = wan(16, in_channels=36)
    step(model, [model(torch.cat([latent, batch["image_latent"]], 1), TIME, text).sample], [latent])

    project.dataset["models"] = {"pipeline": str(pipelines["wan i2v"])}
    assert project.build() == {"image_features": 2}
    batch, model = batch_of(project), wan(16, in_channels=36, image_dim=32, added_kv_proj_dim=24)
    noisy = torch.cat([latent, batch["image_latent"]], 1)
    step(model, [model(noisy, TIME, text, batch["image_features"]).sample], [latent])
    assert batch["image_features_original"].shape == (2, 257, 32)


def test_wan_5b(tmp_path, pipelines):
    project = built(tmp_path, "wan-5b", pipelines["wan_5b"])
    assert "image_latent" not in batch_of(project)
    project.dataset["task"] = "i2v"
    assert project.build() == {}
    batch, model, facts = batch_of(project), wan(48), project.version().manifest.reader
    shift, scale = (torch.tensor(facts[name]).view(-1, 1, 1, 1) for name in ("shift", "scale"))
    mode = (torch.from_numpy(project.tensors()["9x32x96/mean"]) - shift) * scale
    torch.testing.assert_close(batch["image_latent"], mode[:, :, :1])
    noisy = torch.cat([batch["image_latent"], batch["video_latent"][:, :, 1:]], dim=2)
    step(model, [model(noisy, TIME, batch["text_features"]).sample], [batch["video_latent"]])


def as_1_5(pipeline, folder):
    config = shutil.copytree(pipeline, folder) / "vae/config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"invert_scale_latents": True, "scaling_factor": 0.7})
    )
    return folder


@pytest.mark.parametrize("is_1_5", [False, True])
def test_cogvideox(tmp_path, pipelines, is_1_5):
    pipeline = as_1_5(pipelines["cogvideox"], tmp_path / "1.5") if is_1_5 else pipelines["cogvideox"]
    batch = batch_of(built(tmp_path, "cogvideox", pipeline, task="i2v"))
    latent = batch["video_latent"]
    assert latent.shape[2] == 3 + is_1_5 and torch.equal(latent[:, :, 0], latent[:, :, 1]) == is_1_5
    cogvideox_step(latent, batch["text_features"], pairs=is_1_5)
    cogvideox_step(latent, batch["text_features"], batch["image_latent"], pairs=is_1_5)


@pytest.mark.parametrize(("is_1_5", "scale"), [(False, 1.15258426), (True, 1 / 0.7)])
def test_scepters_batch_has_what_its_training_step_reads(tmp_path, pipelines, is_1_5, scale):
    pipeline = as_1_5(pipelines["cogvideox"], tmp_path / "1.5") if is_1_5 else pipelines["cogvideox"]
    reader = VideoGenDataset(built(tmp_path, "scepter", pipeline).current())
    batch = reader.collate_fn([reader[0], reader[1]])
    assert len(batch["video"]) == 2 and batch["image_size"] == [[16, 48]] * 2
    assert reader.version.manifest.reader["scale"] == pytest.approx([scale] * 16)
    cogvideox_step(torch.stack(batch["video_latent"]), torch.ones(2, 4, 32), pairs=is_1_5)


def test_ltx_2_with_sound_without_it_and_with_a_still(tmp_path, pipelines):
    project = built(tmp_path, "ltx-2", pipelines["ltx"], task="i2v", p_zero=0)
    project.write_clip("c1", 1, sound=False)
    Image.new("RGB", (96, 32), "red").save(project.media / "still.png")
    project.write_captions([("c0", "a"), ("c1", "bc"), ("still", "a")])
    project.build()
    reader = VideoGenDataset(project.current())
    batch, still = reader.gather([0, 1]), reader[2]
    assert (still["video_latent"].shape, still["audio_latent"].shape) == ((128, 1, 1, 3), (8, 2, 16))
    assert [*batch["has_audio"], still["has_audio"]] == [True, False, False]
    assert torch.equal(batch["image_latent"], batch["video_latent"][:, :, :1])
    facts = project.version().manifest.reader
    shift, scale = (torch.tensor(facts[name])[:, None] for name in ("audio_shift", "audio_scale"))
    stored = torch.from_numpy(project.tensors()["17x32x96/audio_mean"][0])
    torch.testing.assert_close(batch["audio_latent"][0], (stored - shift) * scale)
    stored = (project.current() / "memmap/text/text_features.memmap").stat()
    assert stored.st_blocks * 512 < stored.st_size / 4

    connectors = LTX2TextConnectors.from_pretrained(pipelines["ltx"] / "connectors")
    mask = (batch["text_mask"] - 1.0)[:, None, None] * torch.finfo().max
    text = connectors.video_connector(batch["text_features"], mask)[0]
    audio_text = connectors.audio_connector(batch["audio_text_features"], mask)[0]
    model = LTX2VideoTransformer3DModel(
        num_attention_heads=2,
        attention_head_dim=16,
        cross_attention_dim=32,
        audio_num_attention_heads=2,
        audio_attention_head_dim=8,
        audio_cross_attention_dim=16,
        num_layers=1,
        use_prompt_embeddings=False,
    )
    video, audio = (
        LTX2Pipeline._pack_latents(batch["video_latent"]),
        LTX2Pipeline._pack_audio_latents(batch["audio_latent"]),
    )
    sizes = dict(zip(("num_frames", "height", "width"), batch["video_latent"].shape[2:], strict=True))
    guesses = model(
        video,
        audio,
        text,
        audio_text,
        TIME,
        **sizes,
        fps=25,
        audio_num_frames=audio.shape[1],
        return_dict=False,
    )
    step(model, guesses, [video, audio])

    project.dataset["audio"] = False
    assert project.build() == {} and "audio_latent" not in VideoGenDataset(project.current())[0]
