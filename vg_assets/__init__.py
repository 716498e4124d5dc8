"""Clips and captions in; versioned, checked training memmaps out."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that a trainer never imports Dagster and Dagster never imports torch.
_PUBLIC = {
    "BatchLoader": "vg_assets.training.loader",
    "BucketBatchSampler": "vg_assets.training.sampler",
    "ExtractedAudio": "vg_assets.training.mmaudio",
    "ExtractedVGG": "vg_assets.training.mmaudio",
    "Integrator": "vg_assets.training.integrator",
    "Score": "vg_assets.footage.settings",
    "VideoGenDataset": "vg_assets.training.video",
    "VgAssetsComponent": "vg_assets.defs.component",
    "build": "vg_assets.defs.launch",
    "build_definitions": "vg_assets.defs",
    "log_video": "vg_assets.review.log_video",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
