"""A transformers image model, from uint8 frames to one vector each."""

from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from vg_assets.encoders.loading import load_pretrained, reading
from vg_assets.encoders.preprocessing import Preprocessing
from vg_assets.encoders.spec import Runtime
from vg_assets.errors import VgAssetsError
from vg_assets.media.resize import resize


class ImageNetwork:
    def __init__(self, folder: Path, preprocessing: Preprocessing, width: int, runtime: Runtime) -> None:
        self._preprocessing, self._reduced = preprocessing, runtime.reduced
        self._mean = torch.tensor(preprocessing.mean, device=runtime.device)
        self._std = torch.tensor(preprocessing.std, device=runtime.device)
        with reading(folder):
            local = {"local_files_only": True, "trust_remote_code": False}
            config = transformers.AutoConfig.from_pretrained(folder, **local)
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **local)
        projecting = [name for name in config.architectures or () if name.endswith("WithProjection")]
        self._output = "image_embeds" if projecting else "pooler_output"
        options = {}
        if config.model_type in ("vit", "deit"):
            self._output, options = "class_token", {"add_pooling_layer": False}
        cls = getattr(transformers, projecting[0]) if projecting else transformers.AutoModel
        self._model = load_pretrained(cls, folder, dtype=torch.float32, **options)
        if hasattr(self._model, "text_model"):
            del self._model.text_model
        self._model.to(runtime.device)
        self._check(folder, processor, width)

    def __call__(self, frames: Tensor) -> Tensor:
        """uint8 (N, H, W, 3) -> (N, width)"""
        embed = getattr(self._model, "get_image_features", self._model)
        with torch.autocast(frames.device.type, torch.half, enabled=self._reduced):
            outputs = embed(pixel_values=self.pixel_values(frames))
        vectors = outputs.last_hidden_state[:, 0] if self._output == "class_token" else outputs[self._output]
        return functional.normalize(vectors.flatten(1).float(), dim=-1)

    def pixel_values(self, frames: Tensor) -> Tensor:
        height, width = self._preprocessing.crop
        top, left = (frames.shape[1] - height) // 2, (frames.shape[2] - width) // 2
        pixels = frames[:, top : top + height, left : left + width].float() * self._preprocessing.scale
        return ((pixels - self._mean) / self._std).permute(0, 3, 1, 2)

    def _check(self, folder: Path, processor: "transformers.BaseImageProcessor", width: int) -> None:
        """Some processors and models do more than their JSON files say. Try both on one picture."""
        picture = np.random.default_rng(0).integers(0, 256, (240, 480, 3), dtype=np.uint8)
        frame = torch.tensor(resize(picture, (480, 240), self._preprocessing.resize))[None]
        frame = frame.to(self._mean.device)
        ours = self.pixel_values(frame).cpu()
        theirs = processor(images=picture, return_tensors="pt")["pixel_values"]
        if ours.shape != theirs.shape or (ours - theirs).norm() > 0.05 * theirs.norm():
            raise VgAssetsError(
                f"{folder}: its {type(processor).__name__} does more than resize, crop and normalize. "
                "Choose another frame encoder."
            )
        try:
            found = self(frame).shape[1]
        except (KeyError, TypeError) as error:
            raise VgAssetsError(
                f"{folder}: {type(self._model).__name__} does not give one vector for an image ({error}). "
                "Choose another frame encoder."
            ) from error
        if found != width:
            raise VgAssetsError(
                f"{folder}: the model gives {found} values a frame, where its config.json implies {width}. "
                "State hidden_size or projection_dim there, or choose another frame encoder."
            )
