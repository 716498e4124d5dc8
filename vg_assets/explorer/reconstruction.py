"""Decodes one row's stored latents. It loads a model, so it runs in a child process that then ends."""

from pathlib import Path
from typing import Any

import numpy as np

from vg_assets.config import load_config
from vg_assets.errors import VgAssetsError
from vg_assets.explorer.clip_viewer import ClipViewer, RowClip, Shown, frame_rate, video_or_still, written
from vg_assets.extract.tasks import Feature
from vg_assets.media.requests import FramesByStride, FramesByTime
from vg_assets.review.decoder import LatentDecoder, has_decoder, same_feature, shortfall
from vg_assets.review.pictures import write_mel
from vg_assets.stages.encode.features import Features
from vg_assets.stages.split import Split
from vg_assets.store.manifest import FeatureEntry

BUSY = "A build is running, so the GPU was left to it."


class Reconstructor:
    """Each method gives its views by title, and notes on them."""

    def __init__(self, config_file: Path, dataset: str, split: str, is_building: bool) -> None:
        self._split = Split.of(load_config(config_file), dataset, split)
        compute = self._split.compute
        # A second model on the GPU could make the build run out of memory.
        compute = compute.model_copy(update={"devices": ["cpu"]}) if is_building else compute
        self._decoder, self._is_building = LatentDecoder(compute, self._split.store.output), is_building

    def _feature(self, entry: FeatureEntry) -> Feature:
        feature = same_feature(Features(self._split, download=False), entry)
        if not has_decoder(feature):
            raise VgAssetsError(f"{entry.encoder} has no decoder.")
        return feature

    def video(
        self, entry: FeatureEntry, mean: np.ndarray, frames: int, fps: float
    ) -> tuple[dict[str, Shown], list[str]]:
        feature = self._feature(entry)
        request = feature.spec.request()
        assert isinstance(request, FramesByTime | FramesByStride)
        count = request.count if isinstance(request, FramesByTime) else len(request.choose(frames))
        afforded = self._decoder.affordable_frames(
            feature, [(count, request.resize.height, request.resize.width)]
        )
        notes = [shortfall(afforded), *[BUSY] * self._is_building] if afforded < count else []
        if not afforded:
            return {}, notes
        clip = self._decoder.video(feature, mean, afforded, count).float().movedim(0, -1)
        pixels = clip.nan_to_num().add(1).mul(127.5).round().clamp(0, 255).byte().numpy()
        return {"reconstruction": video_or_still(pixels, frame_rate(request, frames, fps))}, notes

    def sound(
        self, entry: FeatureEntry, mean: np.ndarray, row: RowClip
    ) -> tuple[dict[str, Shown], list[str]]:
        feature = self._feature(entry)
        request: Any = feature.spec.request()
        (sound,) = ClipViewer(self._split.store).arrays(row, [request])
        true, decoded = self._decoder.mels(feature, sound, mean)
        mels = {"mel spectrogram": true, "its reconstruction": decoded}
        return {title: written(".jpg", write_mel, mel, true) for title, mel in mels.items()}, []
