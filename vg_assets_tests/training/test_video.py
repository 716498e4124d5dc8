import pickle
from types import SimpleNamespace as Namespace

import pytest
import torch
from torch.utils.data import DataLoader

from vg_assets import VideoGenDataset
from vg_assets.errors import VgAssetsError
from vg_assets.training import video
from vg_assets_tests.training.sets import IMAGE_SCALE, SCALE, SHIFT, mmaudio_set, video_set

LONG = "9x16x24"


def by_channel(values):
    return torch.tensor(values).view(-1, 1, 1, 1)


@pytest.mark.parametrize(
    ("recipe", "i2v", "more_keys"),
    [
        ("scepter", False, {"video"}),
        ("scepter", True, {"video", "image"}),
        ("cogvideox", False, {"text_features"}),
        ("cogvideox", True, {"text_features", "image_latent"}),
        ("wan", True, {"text_features", "image_latent"}),
    ],
)
def test_an_item_is_its_own_row(tmp_path, recipe, i2v, more_keys):
    current, tensors = video_set(tmp_path, recipe, i2v=i2v, keep_video=True)
    item = VideoGenDataset(current)[5]
    assert set(item) == {"video_latent", "prompt", "meta"} | more_keys
    assert (item["prompt"], item["meta"]) == ("scene 2", {"id": "v1-5", "source": "005"})
    shift = by_channel(SHIFT) if recipe == "wan" else 0
    assert torch.equal(item["video_latent"], (tensors["1x16x16"]["mean"][1] - shift) * by_channel(SCALE))
    if "text_features" in item:
        assert torch.equal(item["text_features"], tensors["text"]["text_features"][3])


def test_pixels_are_scepters(tmp_path):
    current, tensors = video_set(tmp_path, "scepter", keep_video=True)
    item = VideoGenDataset(current, video=True)[0]
    expected = (tensors[LONG]["video"][3].float() / 127.5 - 1).permute(3, 0, 1, 2)
    assert torch.equal(item["video"], expected) and torch.equal(item["image"], expected[:, :1])


def test_the_posterior_is_sampled_then_scaled(tmp_path):
    current, tensors = video_set(tmp_path, "cogvideox", std=0.5)
    batch = VideoGenDataset(current).gather([0] * 1000, seed=[0])
    for latent, mean, scale in [
        (batch["video_latent"], "mean", SCALE),
        (batch["image_latent"][:, :, :1], "image_mean", IMAGE_SCALE),
    ]:
        noise = (latent / by_channel(scale) - tensors[LONG][mean][3]) / 0.5
        assert noise.mean(0).abs().max() < 0.15 and (noise.std(0) - 1).abs().max() < 0.1


@pytest.mark.parametrize(("recipe", "row", "frames"), [("cogvideox", 0, 9), ("wan", 0, 9), ("wan", 1, 1)])
def test_the_condition_is_the_diffusers_pipelines(tmp_path, recipe, row, frames):
    from diffusers import CogVideoXImageToVideoPipeline, WanImageToVideoPipeline

    current, tensors = video_set(tmp_path, recipe, std=0.0 if recipe == "cogvideox" else 1.0)
    bucket = list(tensors)[row]
    _, height, width = map(int, bucket.split("x"))
    mean = tensors[bucket]["image_mean"][3:]
    vae = torch.nn.Linear(1, 1)
    vae.dtype = torch.float32
    vae.encode = lambda _: Namespace(latent_dist=Namespace(sample=lambda _: mean, mode=lambda: mean))
    vae.config = Namespace(
        invert_scale_latents=False, z_dim=2, latents_mean=SHIFT, latents_std=[1 / scale for scale in SCALE]
    )
    pipeline = Namespace(
        vae=vae,
        vae_scale_factor_temporal=4,
        vae_scale_factor_spatial=8,
        vae_scaling_factor_image=torch.tensor(IMAGE_SCALE).view(-1, 1, 1),
        transformer=Namespace(config=Namespace(patch_size_t=None)),
        scheduler=Namespace(init_noise_sigma=1),
        config=Namespace(expand_timesteps=False),
    )
    stock = WanImageToVideoPipeline if recipe == "wan" else CogVideoXImageToVideoPipeline
    image = torch.zeros(1, 3, height, width)
    _, (expected,) = stock.prepare_latents(
        pipeline, image, 1, 2, num_frames=frames, height=height, width=width, dtype=torch.float32
    )
    condition = VideoGenDataset(current)[row]["image_latent"]
    torch.testing.assert_close(condition if recipe == "wan" else condition.transpose(0, 1), expected)


@pytest.mark.parametrize(
    ("options", "share"), [({}, 0.3), ({"p_zero": 0}, 0), ({"p_zero": 1}, 1), ({"mode": "eval"}, 0)]
)
def test_prompts_are_dropped_with_their_features(tmp_path, options, share):
    current, tensors = video_set(tmp_path, "wan", p_zero=0.3)
    batch = VideoGenDataset(current, **options).gather([0] * 1000, seed=[0])
    text_rows = [{"": 0, "scene 0": 1}[prompt] for prompt in batch["prompt"]]
    assert text_rows.count(0) / 1000 == pytest.approx(share, rel=0.15)
    assert torch.equal(batch["text_features"], tensors["text"]["text_features"][text_rows])


@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_each_worker_rank_and_epoch_draws_its_own_numbers(tmp_path, monkeypatch, workers):
    current, _ = video_set(tmp_path, "scepter", std=1.0)

    def draws(rank):
        torch.manual_seed(0)
        with monkeypatch.context() as patch:  # As in a spawned worker, only the pickle knows the rank.
            patch.setattr(video, "current_rank", lambda: rank)
            reader = pickle.loads(pickle.dumps(VideoGenDataset(current)))
        loader = DataLoader(reader, sampler=[0] * 4, **workers)
        return [batch["video_latent"].sum().item() for _ in range(2) for batch in loader]

    first = draws(0)
    assert len({*first, *draws(1)}) == 16
    assert draws(0) == first


def test_the_collate_gathers_lists_across_buckets(tmp_path):
    reader = VideoGenDataset(video_set(tmp_path, "scepter")[0])
    batch = next(iter(DataLoader(reader, 2, collate_fn=reader.collate_fn)))
    assert [latent.shape for latent in batch["video_latent"]] == [(2, 3, 2, 3), (2, 1, 2, 2)]
    assert [meta["id"] for meta in batch["meta"]] == ["v1-0", "v1-1"]
    with pytest.raises(VgAssetsError, match="BucketBatchSampler"):
        reader.gather([0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"video": True}, "keep_video: true"), ({"mode": "training"}, "mode is"), ({"p_zero": 10}, "p_zero is")],
)
def test_bad_options_are_named(tmp_path, options, message):
    with pytest.raises(VgAssetsError, match=message):
        VideoGenDataset(video_set(tmp_path, "wan")[0], **options)


def test_another_recipe_is_refused(tmp_path):
    with pytest.raises(VgAssetsError, match="recipe 'mmaudio-16k'"):
        VideoGenDataset(mmaudio_set(tmp_path)[0])
