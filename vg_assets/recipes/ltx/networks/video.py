"""diffusers' LTX-2 encoder, given a clip in chunks, so that its memory does not grow with the clip's length.

The encoder is causal and normalizes each pixel alone. So the result is that of one pass, if each layer that
looks back in time gets the end of the last chunk in place of its padding.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from diffusers import AutoencoderKLLTX2Video
from diffusers.models.autoencoders.autoencoder_kl_ltx2 import LTX2VideoCausalConv3d, LTX2VideoDownsampler3d
from torch import Tensor, nn

from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder
from vg_assets.encoders.single_files import Part
from vg_assets.encoders.spec import Runtime

ENCODER_TILES, DECODER_TILES = (512, 448), (384, 320)
"""The side of a tile and the stride, in pixels. The first are diffusers' own, which a preview could not fit."""


class LtxAutoencoder(VideoAutoencoder):
    def __init__(self, part: Part, chunk_frames: Callable[[int, int], int], runtime: Runtime) -> None:
        super().__init__(AutoencoderKLLTX2Video, None, part, runtime)
        self.chunk_frames = chunk_frames

    def decode(self, latents: Tensor) -> Tensor:
        self._set_tiles(*DECODER_TILES)
        return super().decode(latents)

    def _set_tiles(self, side: int, stride: int) -> None:
        self.stock.enable_tiling(
            side, side, tile_sample_stride_height=stride, tile_sample_stride_width=stride
        )

    def _encode_stock(self, clip: Tensor, blank_frames: int, tiling: bool) -> Tensor:
        if tiling:
            self._set_tiles(*ENCODER_TILES)
            return super()._encode_stock(clip, blank_frames, tiling)
        step = self.chunk_frames(*clip.shape[1:3])
        chunks = clip.tensor_split(list(range(1 + step, len(clip), step)))
        encode = super()._encode_stock
        with _continuing(self.stock.encoder):
            return torch.cat([encode(chunk, 0, False) for chunk in chunks], dim=1)


@contextmanager
def _continuing(encoder: nn.Module) -> Iterator[None]:
    """Each call of the encoder continues the clip of the call before."""
    layers = list(encoder.modules())
    halving = [each for each in layers if isinstance(each, LTX2VideoDownsampler3d) and each.stride[0] == 2]
    inside = [each.conv for each in halving]
    with ExitStack() as hooks:
        for layer in layers:
            if layer in halving:
                overlap = _Overlap()
                hooks.enter_context(layer.register_forward_pre_hook(overlap.prepend))
                hooks.enter_context(layer.register_forward_hook(overlap.drop))
            elif isinstance(layer, LTX2VideoCausalConv3d) and layer not in inside:
                hooks.enter_context(layer.conv.register_forward_pre_hook(_Padding()))
        yield


class _Padding:
    """Overwrites the two frames with which a convolution's input is padded."""

    last: Tensor | None = None

    def __call__(self, _: Any, inputs: tuple[Tensor]) -> None:
        (padded,) = inputs
        if self.last is not None:
            padded[:, :, :2] = self.last
        self.last = padded[:, :, -2:].clone()


class _Overlap:
    """A layer that halves time repeats its first frame. With three earlier frames in front, that makes two
    whole pairs, which give the convolution its past and are then dropped."""

    last: Tensor | None = None
    extra_frames = 0

    def prepend(self, _: Any, inputs: tuple[Tensor]) -> Tensor:
        (frames,) = inputs
        if self.last is not None:
            frames, self.extra_frames = torch.cat([self.last, frames], dim=2), 2
        self.last = frames[:, :, -3:].clone()
        return frames

    def drop(self, _: Any, __: Any, output: Tensor) -> Tensor:
        return output[:, :, self.extra_frames :]
