"""MMAudio's encoders the usual way: stock, eager and in float32. The caller decides whether TF32 is on.

CLIP is open_clip's and the audio VAE is diffusers'. No library has Synchformer, so it is written out here,
with unfused attention as in MMAudio. They share no network code with the product, and are its tests' oracles.
"""

import math
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from vg_assets.encoders.sizes import read_sizes
from vg_assets.encoders.weights import find_weights
from vg_assets.recipes.mmaudio import dfn_clip, synchformer
from vg_assets.recipes.mmaudio.audio_vae import AudioVae, AudioVae16k, AudioVae44k

CLIP_FRAMES_A_CALL = 256
"""Four clips' worth, which is as fast as more. The 512 frames of a whole batch need twice the memory."""
SPECS = {
    "clip": dfn_clip.ClipFrames,
    "sync": synchformer.Synchformer,
    "audio_vae_16k": AudioVae16k,
    "audio_vae_44k": AudioVae44k,
}


class PlainAttention(nn.Module):
    def __init__(self, width: int, heads: int, group_axis: int) -> None:
        super().__init__()
        self.heads, self.group_axis = heads, group_axis
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        q = q * q.shape[-1] ** -0.5
        first = (q[:, :, :1] @ k.mT).softmax(-1) @ v

        def grouped(part: Tensor) -> Tensor:  # B, heads, groups, members, head width
            return part[:, :, 1:].unflatten(2, (8, -1)).transpose(2, self.group_axis)

        def with_first(part: Tensor) -> Tensor:
            groups = grouped(part)
            return torch.cat([part[:, :, None, :1].expand(-1, -1, groups.shape[2], -1, -1), groups], dim=3)

        rest = (grouped(q) @ with_first(k).mT).softmax(-1) @ with_first(v)
        mixed = torch.cat([first, rest.transpose(2, self.group_axis).flatten(2, 3)], dim=2)
        return self.proj(mixed.transpose(1, 2).flatten(2))


class PlainBlock(nn.Module):
    def __init__(self, width: int, mlp_width: int, heads: int) -> None:
        super().__init__()
        for name in ("norm1", "norm2", "norm3"):
            self.add_module(name, nn.LayerNorm(width, eps=1e-6))
        self.attn, self.timeattn = PlainAttention(width, heads, 2), PlainAttention(width, heads, 3)
        self.mlp = nn.Sequential()
        self.mlp.fc1 = nn.Linear(width, mlp_width)
        self.mlp.act = nn.GELU()
        self.mlp.fc2 = nn.Linear(mlp_width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.timeattn(self.norm3(x))
        x = x + self.attn(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class PlainSynchformer(nn.Module):
    def __init__(
        self, frame_size: int, patch_size: int, width: int, mlp_width: int, heads: int, layers: int
    ) -> None:
        super().__init__()
        patch = (2, patch_size, patch_size)
        self.patch_embed_3d = nn.ModuleDict({"proj": nn.Conv3d(3, width, patch, patch)})
        for name, tokens in (
            ("cls_token", 1),
            ("pos_embed", (frame_size // patch_size) ** 2 + 1),
            ("temp_embed", 8),
        ):
            self.register_parameter(name, nn.Parameter(torch.empty(1, tokens, width)))
        self.blocks = nn.Sequential(*(PlainBlock(width, mlp_width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.spatial_attn_agg = nn.TransformerEncoderLayer(
            width, heads, mlp_width, 0.0, "gelu", 1e-6, batch_first=True, norm_first=True
        )
        self.spatial_attn_agg.cls_token = nn.Parameter(torch.empty(1, 1, width))

    def forward(self, frames: Tensor) -> Tensor:
        segments = torch.stack([frames[:, i : i + 16] for i in range(0, frames.shape[1] - 15, 8)], dim=1)
        x = self.patch_embed_3d["proj"](segments.flatten(0, 1).transpose(1, 2)).flatten(2).mT
        places = x.shape[1] // 8
        x = x + self.pos_embed[:, 1:].repeat(1, 8, 1) + self.temp_embed.repeat_interleave(places, dim=1)
        x = torch.cat([(self.cls_token + self.pos_embed[:, :1]).repeat(len(x), 1, 1), x], dim=1)
        x = self.norm(self.blocks(x)[:, 1:]).reshape(-1, places, x.shape[-1])
        x = self.spatial_attn_agg(torch.cat([self.spatial_attn_agg.cls_token.repeat(len(x), 1, 1), x], dim=1))
        return x[:, 0].reshape(len(frames), -1, x.shape[-1])


class Stock:
    """Each model is loaded when first used. Inputs must be on the device."""

    def __init__(self, paths: dict[str, Path], device: str | torch.device, audio_vae: str) -> None:
        self.paths, self.device, self.audio_vae = paths, device, audio_vae

    def clip(self, frames: Tensor) -> Tensor:
        """(B, T, 3, 384, 384) in 0..1 -> (B, T, 1024)"""
        from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD
        from torchvision.transforms.functional import normalize

        pixels = normalize(frames.flatten(0, 1), OPENAI_DATASET_MEAN, OPENAI_DATASET_STD)
        parts = [
            self.clip_model.encode_image(part, normalize=True) for part in pixels.split(CLIP_FRAMES_A_CALL)
        ]
        return torch.cat(parts).unflatten(0, frames.shape[:2])

    def text(self, captions: list[str]) -> Tensor:
        from open_clip import tokenize

        model = self.clip_model
        x = model.token_embedding(tokenize(captions).to(self.device)) + model.positional_embedding
        return functional.normalize(model.ln_final(model.transformer(x, attn_mask=model.attn_mask)), dim=-1)

    def sync(self, frames: Tensor) -> Tensor:
        """(B, T, 3, 224, 224) in -1..1 -> (B, rows, 768)"""
        return self.sync_model(frames)

    def audio(self, sound: Tensor) -> tuple[Tensor, Tensor]:
        posterior = self.audio_model.encode(sound).latent_dist
        return posterior.mean.mT, posterior.std.mT

    @cached_property
    def clip_model(self) -> nn.Module:
        import open_clip

        sizes = self._sizes("clip", dfn_clip.PUBLISHED_SIZES)
        vision, text = (
            {
                "width": sizes[f"{tower}_width"],
                "layers": sizes[f"{tower}_layers"],
                "mlp_ratio": sizes[f"{tower}_mlp_width"] / sizes[f"{tower}_width"],
            }
            for tower in ("vision", "text")
        )
        vision["head_width"] = sizes["vision_width"] // sizes["vision_heads"]
        vision |= {"image_size": sizes["frame_size"], "patch_size": sizes["patch_size"]}
        with torch.device(self.device):
            model = open_clip.CLIP(
                sizes["embed_dim"], vision, text | {"heads": sizes["text_heads"]}, quick_gelu=True
            )
        return self._filled(model, self._state("clip"), unused={"text_projection", "logit_scale"})

    @cached_property
    def sync_model(self) -> nn.Module:
        with torch.device(self.device):
            model = PlainSynchformer(**self._sizes("sync", synchformer.PUBLISHED_SIZES))
        state = {key.removeprefix("vfeat_extractor."): value for key, value in self._state("sync").items()}
        return self._filled(model, state)

    @cached_property
    def audio_model(self) -> nn.Module:
        from diffusers import MMAudioVAE

        spec = SPECS[self.audio_vae]
        assert issubclass(spec, AudioVae)
        with torch.device(self.device):
            model = MMAudioVAE(
                mel_bins=spec.mel.bins,
                sample_rate=spec.mel.sample_rate,
                n_fft=spec.mel.fft_samples,
                hop_length=spec.mel.hop_samples,
                **self._sizes(self.audio_vae, spec.published_sizes),
            )
        self._filled(model.vae, self._state(self.audio_vae))
        for key, weight in model.vae.named_parameters():
            if key.endswith(".weight"):
                root = math.sqrt(weight[0].numel())
                weight /= (1e-4 + weight.norm(dim=(1, 2), keepdim=True) / root) * root
        model.mel_converter.register_forward_hook(lambda _, __, mel: mel / math.log(spec.mel.log_base))
        return model.eval()

    def _sizes(self, model: str, published: dict[str, int]) -> dict[str, int]:
        return read_sizes(published, find_weights(self.paths[model], SPECS[model].checkpoint))

    def _state(self, model: str) -> dict[str, Tensor]:
        return torch.load(self.paths[model], weights_only=True, mmap=True)

    @staticmethod
    def _filled(model: nn.Module, state: dict[str, Tensor], unused: set[str] | None = None) -> nn.Module:
        missing = set(model.load_state_dict(state, strict=False).missing_keys) - (unused or set())
        if missing:
            raise KeyError(f"The checkpoint lacks {sorted(missing)}")
        return model.requires_grad_(False).eval()


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def load_stock(paths: dict[str, Path], device: str | torch.device, audio_vae: str = "audio_vae_16k") -> Stock:
    """`paths` has checkpoint files by model, as from `write_random_checkpoints`. Those named are loaded."""
    stock = Stock(paths, device, audio_vae)
    for key, model in (("clip", "clip_model"), ("sync", "sync_model"), (audio_vae, "audio_model")):
        if key in paths:
            getattr(stock, model)
    return stock


def write_random_checkpoints(folder: Path, models: tuple[str, ...] = tuple(SPECS)) -> dict[str, Path]:
    """Full-size checkpoints in the published layouts, scaled as the seeded ones are but quick to make."""
    from vg_assets_tests.encoders import seeded

    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(0)

    def noise(_: str, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, device=device).uniform_(-1, 1, generator=generator)

    return {model: seeded.write_checkpoint(model, folder, noise) for model in models}
