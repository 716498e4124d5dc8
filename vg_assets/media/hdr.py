"""Tone-maps HLG and PQ to BT.709, as FFmpeg's `zscale` and `tonemap=hable` do with white at 100 nits."""

import struct
from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

_WHITE_NITS = 100
_USUAL_PEAK = 10.0  # times white: HLG's nominal display, and the usual master of PQ
_LEVELS = 65535
_CHUNK_PIXELS = 16384  # so that the passes stay in the processor's cache
_D65 = (0.3127, 0.3290)
_PRIMARIES: dict[int, tuple[tuple[float, float], ...]] = {  # x and y of red, green and blue
    ColorPrimaries.BT709: ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)),
    ColorPrimaries.BT2020: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),
    ColorPrimaries.SMPTE432: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),  # Display P3
}


def find_peak(frame: av.VideoFrame) -> float:
    """The brightest light that a frame's metadata declares, in units of white, or 0."""
    if (light := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        (nits,) = struct.unpack_from("I", bytes(light))
        if nits:
            return nits / _WHITE_NITS
    if (display := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        # AVMasteringDisplayMetadata ends in the greatest luminance, has_primaries and has_luminance.
        numerator, denominator, _, has_luminance = struct.unpack_from("4i", bytes(display), 72)
        if has_luminance and numerator > 0 and denominator > 0:
            return numerator / denominator / _WHITE_NITS
    return 0.0


def tone_map(rgb: np.ndarray, transfer: int, primaries: int, peak: float = 0.0) -> np.ndarray:
    """uint16 (H, W, 3) of the HDR signal to uint8 (H, W, 3). Unknown primaries are BT.2020's."""
    light, matrix = _to_light(transfer), _to_bt709(primaries)
    scale = np.float32(_LEVELS / _hable(peak or _USUAL_PEAK))
    pixels = rgb.reshape(-1, 3)
    mapped = np.empty(pixels.shape, np.uint8)
    for start in range(0, len(pixels), _CHUNK_PIXELS):
        colour = matrix @ light.take(pixels[start : start + _CHUNK_PIXELS]).T
        # The curve is applied to the brightest channel and all three follow it, which keeps the hue.
        brightest = np.maximum(colour.max(axis=0), np.float32(1e-4))
        colour *= _hable(brightest) / brightest * scale
        levels = np.clip(colour, 0, _LEVELS, out=colour).astype(np.uint16)
        mapped[start : start + _CHUNK_PIXELS] = _to_signal().take(levels).T
    return mapped.reshape(rgb.shape)


def to_srgb(rgb: np.ndarray, primaries: int) -> np.ndarray:
    """uint8 (H, W, 3) with sRGB's curve, from wider primaries to sRGB's. Others come back as they are."""
    if primaries == ColorPrimaries.BT709 or primaries not in _PRIMARIES:
        return rgb
    signal = np.arange(256, dtype=np.float32) / 255
    light = np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    halfway = (light[1:] + light[:-1]) / 2
    rows = [halfway.searchsorted(light[row] @ _to_bt709(primaries).T).astype(np.uint8) for row in rgb]
    return np.stack(rows)


def _hable(light: np.ndarray | float) -> np.ndarray | float:
    """John Hable's filmic curve, with its offset folded into the fraction."""
    return light * (0.14 * light + 0.05 / 3) / (light * (0.15 * light + 0.5) + 0.06)


@cache
def _to_light(transfer: int) -> np.ndarray:
    """Display light for each 16-bit level, in units of white, by BT.2100."""
    signal = np.linspace(0, 1, _LEVELS + 1)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2  # each channel apart, like zscale
    return (nits / _WHITE_NITS).astype(np.float32)


@cache
def _to_signal() -> np.ndarray:
    """The 8-bit signal for each 16-bit level of light, on a BT.1886 display."""
    return np.rint(255 * np.linspace(0, 1, _LEVELS + 1) ** (1 / 2.4)).astype(np.uint8)


@cache
def _to_bt709(primaries: int) -> np.ndarray:
    def to_xyz(corners: tuple[tuple[float, float], ...]) -> np.ndarray:
        *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*corners, _D65))
        matrix = np.transpose(columns)
        return matrix * np.linalg.solve(matrix, white)

    source = _PRIMARIES.get(primaries, _PRIMARIES[ColorPrimaries.BT2020])
    return np.linalg.solve(to_xyz(_PRIMARIES[ColorPrimaries.BT709]), to_xyz(source)).astype(np.float32)
