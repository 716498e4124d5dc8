"""scepter's tiles. Its `tiled_encode` is diffusers'."""

import json
import shutil

import pytest
import torch
from diffusers import AutoencoderKLCogVideoX

from vg_assets.encoders.spec import Runtime
from vg_assets.recipes.cogvideox import scepter_vae, vae
from vg_assets_tests.recipes.common import clips, error, make_vae, pixels, run


def with_config(pipeline, folder, **settings):
    config = shutil.copytree(pipeline / "vae", folder / "vae") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return folder


@pytest.mark.parametrize("precision", ["default", "float32"])
@pytest.mark.parametrize(("frames", "height", "width"), [(1, 48, 96), (21, 64, 80)])
@torch.no_grad()
def test_frames_larger_than_a_tile_are_tiled(pipelines, tmp_path, frames, height, width, precision):
    folder = with_config(pipelines["cogvideox"], tmp_path, sample_height=96, sample_width=160)
    stock, batch = AutoencoderKLCogVideoX.from_pretrained(folder / "vae"), clips(frames, height, width)
    whole = stock.encode(pixels(batch)).latent_dist
    stock.enable_tiling()
    tiled = stock.encode(pixels(batch)).latent_dist
    rows = run(
        make_vae(scepter_vae.CogVideoXVae, folder, frames, height, width), batch, Runtime(precision=precision)
    )
    assert (
        max(error(rows["mean"], tiled.mean), error(rows["std"], tiled.std))
        < 1e-5
        < 1e-2
        < error(whole.mean, tiled.mean)
    )


@pytest.mark.parametrize(
    ("is_1_5", "height", "width", "tiling", "same_as", "tile"),
    [
        (False, 240, 352, None, False, None),
        (False, 480, 720, None, True, None),
        (False, 480, 720, False, False, None),
        (False, 64, 96, True, True, None),
        (True, 384, 672, None, False, None),
        (True, 768, 1360, None, True, (384, 680)),
        (True, 384, 672, True, True, (384, 680)),
    ],
)
def test_stored_rows_stay_valid_where_the_tiles_are_the_same(
    pipelines, tmp_path, is_1_5, height, width, tiling, same_as, tile
):
    folder = with_config(pipelines["cogvideox"], tmp_path, invert_scale_latents=is_1_5)
    ours = make_vae(scepter_vae.CogVideoXVae, folder, 9, height, width, tiling=tiling)
    earlier = make_vae(vae.CogVideoXVae, folder, 9, height, width, tiling=same_as)
    assert type(ours).__name__ == type(earlier).__name__
    assert ours.settings() == earlier.settings() | ({"tile": tile} if tile else {})
