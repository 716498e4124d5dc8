"""Names a file's format from its first bytes, for the formats that are not left to FFmpeg."""

import re

from vg_assets.errors import Reason, Rejection

HEAD_BYTES = 512

# The names of still images are Pillow's. The first match counts.
_STILLS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "JPEG2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "AVIF": rb"....ftyp(avif|mif1.{4}(.{4}){0,8}avif)",
    "HEIF": rb"....ftyp(hei[cxms]|mif[12])",
}
CAMERA_RAW = "a camera's raw photo"
_REFUSED = {
    CAMERA_RAW: rb"II\*\x00....CR|....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\x00",
    "a JPEG XL image": rb"\xff\x0a|\x00\x00\x00\x0cJXL ",
    "a JPEG XR image": rb"II\xbc",
    "a Photoshop (PSD) image": rb"8BPS",
    "a GIMP (XCF) image": rb"gimp xcf",
    "an OpenEXR image": rb"v/1\x01",
    "a Radiance HDR image": rb"#\?(RADIANCE|RGBE)",
    "a DPX image": rb"SDPX|XPDS",
    "a DDS image": rb"DDS ",
    "a QOI image": rb"qoif",
    "a Netpbm (PPM) image": rb"P[1-7]\s",
    "an icon (ICO)": rb"\x00\x00\x01\x00[^\x00]\x00...\x00[\x00\x01]\x00",
    "an SVG drawing": rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<svg",
    "a PDF document": rb"%PDF",
}


def still_format(head: bytes) -> str:
    """Pillow's name for the format, or "". Raises a Rejection that names a format that is not read."""
    if name := _first_match(_REFUSED, head):
        raise refusal(name)
    return _first_match(_STILLS, head)


def refusal(name: str) -> Rejection:
    return Rejection(Reason.UNREADABLE, f"the file is {name}, which is not read; convert it to PNG or JPEG")


def _first_match(patterns: dict[str, bytes], head: bytes) -> str:
    return next((name for name, pattern in patterns.items() if re.match(pattern, head, re.DOTALL)), "")
