"""Reads how a transformers image model wants its pictures, without importing transformers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vg_assets.encoders.model_config import read_json
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import Resize

_PIL_FILTERS: dict[int, Literal["bilinear", "bicubic"]] = {2: "bilinear", 3: "bicubic"}


@dataclass(frozen=True)
class Preprocessing:
    """`resize` while decoding. Then the centre `crop` (height, width), and (pixel * scale - mean) / std."""

    resize: Resize
    crop: tuple[int, int]
    scale: float
    mean: list[float] | float
    std: list[float] | float


def read_preprocessing(folder: Path) -> Preprocessing:
    path = folder / "preprocessor_config.json"
    config = read_json(path)
    normalize = config.get("do_normalize", True)
    processor = (
        config.get("image_processor_type")
        or config.get("feature_extractor_type")
        or read_json(folder / "config.json").get("model_type", "")
    )
    try:
        resize, crop = _geometry(config, processor.lower())
        return Preprocessing(
            resize,
            crop,
            scale=config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1,
            mean=config["image_mean"] if normalize else 0,
            std=config["image_std"] if normalize else 1,
        )
    except KeyError as error:
        raise VgAssetsError(
            f"{path} has no {error}. The frame encoder needs a model that resizes every image to one size."
        ) from error
    except ValueError as error:
        raise VgAssetsError(f"{path}: {error}. Choose another frame encoder.") from error


def _geometry(config: dict[str, Any], processor: str) -> tuple[Resize, tuple[int, int]]:
    if not config.get("do_resize", True):
        raise ValueError("do_resize is off, so frames would have no fixed size")
    resample = config.get("resample", 2 if processor.startswith("vit") else 3)
    if resample not in _PIL_FILTERS:
        raise ValueError(f"resample is {resample}, and only 2 (bilinear) and 3 (bicubic) are supported")
    interpolation, size = _PIL_FILTERS[resample], config["size"]
    if isinstance(size, int) and processor.startswith(("clip", "bit", "convnext")):
        size = {"shortest_edge": size}  # in older files; a bare number means a square to other processors
    crop = _height_and_width(config["crop_size"]) if config.get("do_center_crop") else None
    if isinstance(size, int) or "shortest_edge" not in size:
        squashed = _height_and_width(size)
        return Resize(*squashed, "squash", interpolation), crop or squashed
    side = size["shortest_edge"]
    if processor.startswith("convnext"):
        crop = (side, side)
        if side >= 384:
            return Resize(*crop, "squash", interpolation), crop
        side = int(side / (config.get("crop_pct") or 224 / 256))
    if crop is None:
        raise ValueError("it keeps each image's aspect ratio, so frames would have no fixed size")
    return Resize(*crop, "cover", interpolation, short_side=side, floor_crop=True), crop


def _height_and_width(size: int | dict[str, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size["height"], size["width"])
