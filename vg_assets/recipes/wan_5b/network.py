"""diffusers' encoder for Wan 2.2 TI2V-5B, given a clip as bytes."""

from pathlib import Path
from typing import Any

from diffusers import AutoencoderKLWan
from torch import Tensor

from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder
from vg_assets.encoders.single_files import Part
from vg_assets.encoders.spec import Runtime


class Wan5bAutoencoder(VideoAutoencoder):
    """Only the few frames that the network is at become floats. Two copies of a whole clip would be 2.6 GB."""

    def __init__(self, source: Path | Part, runtime: Runtime) -> None:
        super().__init__(AutoencoderKLWan, None, source, runtime)
        self.stock.encoder.register_forward_pre_hook(_to_floats)

    def _encode_stock(self, clip: Tensor, blank_frames: int, tiling: bool) -> Tensor:
        assert not blank_frames
        self.stock.use_tiling = tiling
        with self._autocast():
            return self.stock.encode(clip.movedim(-1, 0)[None].contiguous()).latent_dist.parameters[0].float()


def _to_floats(_: Any, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] / 127.5 - 1
