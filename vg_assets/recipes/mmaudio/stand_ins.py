"""Small stand-ins for MMAudio's checkpoints, with seeded weights. Their features are not for training."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from vg_assets.encoders.weights import architecture_file
from vg_assets.recipes.mmaudio import dfn_clip, synchformer
from vg_assets.recipes.mmaudio.audio_vae import AudioVae16k, AudioVae44k
from vg_assets.recipes.mmaudio.networks.audio_vae import empty_autoencoder
from vg_assets.recipes.mmaudio.networks.clip import TextTower, VisionTower
from vg_assets.recipes.mmaudio.networks.synchformer import SynchformerNetwork

_THIN_VAE = {"hidden_channels": 16, "layers_per_block": 1}
_DEMO_SIZES = {
    "clip": {
        "patch_size": 64,
        "vision_width": 32,
        "vision_mlp_width": 32,
        "vision_heads": 2,
        "vision_layers": 1,
        "text_mlp_width": 32,
        "text_layers": 1,
    },
    "sync": {"patch_size": 56, "mlp_width": 32, "layers": 1},
    "audio_vae_16k": _THIN_VAE,
    "audio_vae_44k": _THIN_VAE,
}
_TINY_SIZES = _DEMO_SIZES | {
    "clip": _DEMO_SIZES["clip"]
    | {"frame_size": 36, "patch_size": 8, "embed_dim": 16, "text_width": 16, "text_heads": 2},
    "sync": _DEMO_SIZES["sync"] | {"frame_size": 32, "patch_size": 16, "width": 32, "heads": 2},
}
_FILE_NAMES = {
    "clip": "open_clip_pytorch_model.bin",
    "sync": "synchformer_state_dict.pth",
    "audio_vae_16k": "v1-16.pth",
    "audio_vae_44k": "v1-44.pth",
}


def write_models(folder: Path, *, tiny: bool, seed: int = 0) -> dict[str, Path]:
    """Write each checkpoint with its sidecar, and return their paths by model.

    Inputs and outputs have the published shapes unless `tiny`, which shrinks the frames and the widths too.
    """
    folder.mkdir(parents=True, exist_ok=True)
    paths = {model: folder / name for model, name in _FILE_NAMES.items()}
    for model, path in paths.items():
        sizes = (_TINY_SIZES if tiny else _DEMO_SIZES)[model]
        shapes = checkpoint_shapes(model, sizes)
        torch.save({key: _seeded(key, shape, seed) for key, shape in shapes.items()}, path)
        architecture_file(path).write_text(json.dumps(sizes, indent=2) + "\n")
    return paths


def checkpoint_shapes(model: str, sizes: dict[str, int]) -> dict[str, tuple[int, ...]]:
    """The tensors that the loaders read from a checkpoint whose sidecar gives `sizes`."""
    parts: dict[str, nn.Module]
    if model == "clip":
        towers = (VisionTower, TextTower)
        parts = {tower.prefix: tower.empty(dfn_clip.PUBLISHED_SIZES | sizes) for tower in towers}
    elif model == "sync":
        parts = {SynchformerNetwork.prefix: SynchformerNetwork.empty(synchformer.PUBLISHED_SIZES | sizes)}
    else:
        vae = {"audio_vae_16k": AudioVae16k, "audio_vae_44k": AudioVae44k}[model]
        parts = {"": empty_autoencoder(vae.mel, vae.published_sizes | sizes)}
    return {
        prefix + key: tuple(value.shape)
        for prefix, part in parts.items()
        for key, value in part.state_dict().items()
    }


def _seeded(key: str, shape: tuple[int, ...], seed: int) -> Tensor:
    """Strong matrices beside weak biases and positions, so that the input decides the features."""
    random = np.random.RandomState([seed, zlib.crc32(key.encode())])

    def noise(count: int, scale: float) -> Tensor:
        return torch.from_numpy(random.uniform(-scale, scale, count).astype(np.float32))

    count = math.prod(shape)
    if len(shape) < 2 or shape[0] == 1 or "positional" in key:
        return noise(count, 0.02).view(shape) + key.endswith(("weight", "data_std"))
    rows, columns = shape[0], count // shape[0]
    scale = 1 if "token_embedding" in key else 2 / math.sqrt(columns)
    if count < 1_000_000:
        # Rows that sum to zero ignore the overall level, which most frames and most sounds share.
        matrix = noise(count, scale).view(rows, columns).numpy()
        return torch.from_numpy(matrix - matrix.mean(1, keepdims=True)).view(shape)
    # Each row is the one before, moved by one value: 50,000 values on disk stand for a table of 50 million.
    return noise(rows + columns, scale).as_strided((rows, columns), (1, 1)).view(shape)
