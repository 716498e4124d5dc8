"""Captions from a vision-language model that transformers runs on this machine."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from vg_assets.encoders.loading import load_pretrained, reading
from vg_assets.errors import Reason, Rejection
from vg_assets.footage.settings import CaptionerSettings, clean_caption


class LocalCaptioner:
    def __init__(self, settings: CaptionerSettings, folder: Path, device: str) -> None:
        self._settings = settings
        with reading(folder):
            self._processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        if getattr(self._processor.image_processor, "do_image_splitting", False):
            self._processor.image_processor.do_image_splitting = (
                False  # it would scale a frame up into 13 tiles
            )
        dtype = torch.float32 if device == "cpu" else "auto"
        self._model = load_pretrained(AutoModelForImageTextToText, folder, dtype=dtype).to(device)

    def __call__(self, frames: np.ndarray) -> str:
        """Greedy, so that the same frames get the same caption."""
        content = [{"type": "image", "image": Image.fromarray(frame)} for frame in frames]
        messages = [{"role": "user", "content": [*content, {"type": "text", "text": self._settings.prompt}]}]
        inputs = self._processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(self._model.device, self._model.dtype)
        limit = self._settings.max_tokens
        with torch.inference_mode():
            tokens = self._model.generate(**inputs, do_sample=False, max_new_tokens=limit)
        reply = tokens[0, inputs["input_ids"].shape[1] :]
        text = self._processor.decode(reply, skip_special_tokens=True)
        if caption := clean_caption(text, was_cut_off=len(reply) >= limit):
            return caption
        raise Rejection(Reason.NO_CAPTION, "the captioner's reply was empty")
