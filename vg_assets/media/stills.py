"""Reads a still image as a viewer shows it: whole, upright, in sRGB, and laid over white."""

import io
import warnings
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import open_file
from vg_assets.media.faults import check_allocations, machine_fault, require_spare_memory
from vg_assets.media.formats import CAMERA_RAW, HEAD_BYTES, refusal, still_format
from vg_assets.media.hdr import HDR_TRANSFERS, to_srgb, tone_map
from vg_assets.media.picture import MAX_PIXELS, check_shape, check_size, over_white

_PLAIN_FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
_FFMPEG_FORMATS = (
    *_PLAIN_FORMATS,
    "TIFF",
)  # FFmpeg reads some that Pillow cannot, and notices damage in them
_ROUNDING_LEVELS = 2  # the many sRGB profiles differ from each other by this much

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=0)


@dataclass(frozen=True)
class Still:
    rgb: np.ndarray
    """uint8 (H, W, 3)"""
    is_edited: bool
    """Whether a profile, transparency or an orientation tag changed the stored pixels."""


def read_still(path: str) -> Still | None:
    """None for what is left to FFmpeg: video, sound, animations, and images that need nothing of a viewer."""
    with open_file(path) as file, warnings.catch_warnings(action="ignore"):
        name = still_format(head := file.read(HEAD_BYTES))
        if not name:
            return None
        file.seek(0)
        try:
            with Image.open(file, formats=[name]) as image:
                return _read(image, name)
        except Rejection:
            raise
        except Image.DecompressionBombError:
            raise Rejection(
                Reason.TOO_LARGE, f"the picture is over the limit of {MAX_PIXELS:,} pixels"
            ) from None
        except Exception as error:  # Pillow's plugins raise errors of many types
            if machine_fault(error):
                raise
            require_spare_memory()
            if name not in _FFMPEG_FORMATS or _is_animated_webp(head):
                detail = f"the {name} image is damaged, cut off, or of a kind that is not read"
                raise Rejection(Reason.UNREADABLE, detail) from error
            return None


def _read(image: Image.Image, name: str) -> Still | None:
    if name in ("PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
        return None
    if name == "TIFF" and _is_raw(image):
        raise refusal(CAMERA_RAW)
    check_size(*image.size)
    mode = "CMYK" if image.mode == "CMYK" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    transform = _profile_transform(image.info.get("icc_profile"), mode)
    if name in _PLAIN_FORMATS and mode != "CMYK" and not transform:
        return None
    tags = image.info.get("nclx_profile", {}) if not image.info.get("icc_profile") else {}
    is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
    ImageOps.exif_transpose(image, in_place=True)
    check_allocations()  # libheif leaves out a tile that it had no memory for
    check_shape(*image.size)
    image = _to_8_bits(image)
    alpha = np.asarray(image.convert("RGBA").getchannel("A")) if image.has_transparency_data else None
    colour = transform.apply(image.convert(mode)) if transform else image.convert("RGB")
    rgb = stored = np.array(colour)
    if tags.get("transfer_characteristics") in HDR_TRANSFERS:
        rgb = tone_map(rgb * np.uint16(257), tags["transfer_characteristics"], tags["color_primaries"])
    elif tags:
        rgb = to_srgb(rgb, tags["color_primaries"])
    if alpha is not None and alpha.min() < 255:
        rgb = over_white(np.dstack([rgb, alpha]))
    return Still(rgb, is_edited=is_turned or transform is not None or rgb is not stored)


def _is_animated_webp(head: bytes) -> bool:
    """FFmpeg would take one that is cut off for a shorter one."""
    return head[8:16] == b"WEBPVP8X" and len(head) > 20 and bool(head[20] & 0b10)


def _is_raw(image: Image.Image) -> bool:
    """DNG, NEF, ARW and others are TIFF files whose first picture is only a preview."""
    tags = image.getexif()
    return ExifTags.Base.DNGVersion in tags or (
        ExifTags.Base.SubIFDs in tags and tags.get(ExifTags.Base.NewSubfileType) == 1
    )


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips grey of 16 bits to white, and takes 255 for the white of floats."""
    if image.mode == "RGBa":
        return image.convert("RGBA")
    if not image.mode.startswith(("I", "F")):
        return image
    levels = np.asarray(image, np.float32) * np.float32(255 if image.mode == "F" else 1 / 257)
    return Image.fromarray(np.nan_to_num(levels).clip(0, 255).round().astype(np.uint8))


@lru_cache(maxsize=8)
def _profile_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """To sRGB. None if the profile is sRGB already, or is damaged or for another mode: viewers ignore those."""
    if not profile:
        return None
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        require_spare_memory()  # LittleCMS reports a shortage as a bad profile
        return None
    colours = Image.fromarray(np.array([list(product(range(0, 256, 17), repeat=3))], np.uint8)).convert(mode)
    change = np.asarray(transform.apply(colours), int) - np.asarray(colours.convert("RGB"))
    return transform if np.abs(change).max() > _ROUNDING_LEVELS else None
