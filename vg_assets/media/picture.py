"""Decodes a picture track into upright RGB frames with their times."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter
from PIL import Image

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import Media, decode_packet
from vg_assets.media.timing import Clock, is_flush

MAX_PIXELS = 16384 * 8192
MAX_ASPECT_RATIO = 50

_DOLBY_VISION_TAGS = ("dvh1", "dvhe")
_UNTAGGED_MATRIX, _BT2020_MATRIX = 2, 9  # of AVColorSpace


class PictureDecoder:
    """Packets in, frames out in the order shown, each with its `pts`. Raises Rejection past the limits."""

    def __init__(self, media: Media, in_stored_order: bool = False) -> None:
        assert media.video
        self._codec = media.video.codec_context
        if not self._codec:
            raise Rejection(Reason.UNREADABLE, "there is no decoder for the picture's codec")
        self._first_size = self._codec.width, self._codec.height
        self._first_pixel_aspect = media.video.sample_aspect_ratio
        check_size(*self._first_size)
        # The decoder counts its padding too. This only stops a later, larger frame from being allocated.
        self._codec.options["max_pixels"] = str(MAX_PIXELS * 9 // 8)
        if media.is_image:  # the missing part of a cut-off JPEG would be filled in silently
            self._codec.options["err_detect"] = "explode"
        self.clock = Clock(media, in_stored_order)
        self._is_dolby_vision = (
            self._codec.codec_tag in _DOLBY_VISION_TAGS or "dovi_conf" in self._codec.coded_side_data
        )
        self._reformatter = VideoReformatter()
        self._scalers: dict[tuple[int, int], VideoReformatter] = {}
        self._graph: Graph | None = None
        self._graph_key: tuple[object, ...] = ()

    def decode(self, packet: av.Packet, skippable: bool = False) -> Iterator[av.VideoFrame]:
        """A `skippable` packet is left out if that is safe: H.264 marks frames that no other depends on."""
        if not packet.size and not is_flush(packet):
            return
        self.clock.enter(packet)
        if self._codec.name == "h264" and not self.clock.in_stored_order:
            self._codec.skip_frame = "NONREF" if skippable else "DEFAULT"
        for frame in decode_packet(self._codec, packet):
            frame.pts = self.clock.frame_time(frame)
            if frame.pts is not None:
                yield frame

    def shown_size(self, frame: av.VideoFrame, orientation: str) -> tuple[int, int]:
        """Width and height on a screen of square pixels. Raises Rejection for a frame that we do not take."""
        check_size(frame.width, frame.height)
        if self._is_dolby_vision and frame.color_trc == ColorTrc.UNSPECIFIED:  # it would be green and purple
            detail = (
                "the picture is Dolby Vision with no HLG or HDR10 layer (profile 5); convert it to SDR first"
            )
            raise Rejection(Reason.HDR, detail)
        changed = (frame.width, frame.height) != self._first_size
        pixel_aspect = self._codec.sample_aspect_ratio if changed else self._first_pixel_aspect
        width, height = round(frame.width * (pixel_aspect or 1)), frame.height
        check_shape(width, height)
        return (height, width) if "transpose" in orientation else (width, height)

    def to_rgb_over_white(self, frame: av.VideoFrame, orientation: str) -> np.ndarray:
        """As `to_rgb`, for a frame with transparency."""
        rgba = self._reformatter.reformat(frame, format="rgba", threads=1).to_ndarray()
        return over_white(turn(rgba, orientation))

    def to_scaled_hdr(self, frame: av.VideoFrame, orientation: str, size: tuple[int, int]) -> np.ndarray:
        """Upright uint16 (H, W, 3) of this width and height. Eight bits of an HDR signal would show bands."""
        width, height = size[::-1] if "transpose" in orientation else size
        if frame.colorspace == _UNTAGGED_MATRIX:
            frame.colorspace = _BT2020_MATRIX
        reformatter = self._scalers.setdefault(size, VideoReformatter())
        flags = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT
        scaled = reformatter.reformat(frame, width, height, "rgb48le", interpolation=flags, threads=1)
        return turn(scaled.to_ndarray(), orientation)

    def to_rgb(self, frame: av.VideoFrame, orientation: str) -> np.ndarray:
        """Upright uint8 (H, W, 3), in stored pixels.

        The pixels are those of `frame.to_ndarray(format="rgb24")`. A filter graph reuses its buffers,
        and fresh memory for each frame costs more than the conversion does.
        """
        if frame.format.name not in ("yuv420p", "yuvj420p") or frame.height % 2:
            # These interpolate their chroma, and the graph's scaler would ignore where it is sited.
            frame = self._reformatter.reformat(frame, format="rgb24", threads=1)
            if not orientation:
                return np.ascontiguousarray(frame.to_ndarray())
        # Only the matrix and the range count, and the scaler refuses the reserved values of these two.
        frame.color_trc, frame.color_primaries = ColorTrc.UNSPECIFIED, ColorPrimaries.UNSPECIFIED
        key = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
        if self._graph is None or key != self._graph_key:
            self._graph, self._graph_key = _build_graph(frame, orientation), key
        self._graph.vpush(frame)
        return np.ascontiguousarray(self._graph.vpull().to_ndarray())


def find_orientation(frame: av.VideoFrame) -> str:
    """The filters that apply a frame's display matrix: a phone's rotation, or a photo's EXIF tag."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return ""
    # A stored point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    turned = abs(b) > abs(a)
    steps = {"transpose": turned, "hflip": (c if turned else a) < 0, "vflip": (b if turned else d) < 0}
    return ",".join(name for name, needed in steps.items() if needed)


def has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(component.is_alpha for component in frame.format.components)


def is_transparent(frame: av.VideoFrame) -> bool:
    """Whether laying the frame over white changes it."""
    if not has_alpha(frame):
        return False
    rgba = frame.to_ndarray(format="rgba", threads=1)
    return bool((rgba[rgba[..., 3] < 255][:, :3] < 255).any())


def over_white(rgba: np.ndarray) -> np.ndarray:
    """uint8 (H, W, 4) to (H, W, 3)."""
    image = Image.fromarray(np.ascontiguousarray(rgba))
    canvas = Image.new("RGB", image.size, "white")
    canvas.paste(image, mask=image)
    return np.array(canvas)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        detail = f"the picture is {width}x{height}; the limit is {MAX_PIXELS:,} pixels"
        raise Rejection(Reason.TOO_LARGE, detail)


def check_shape(width: int, height: int) -> None:
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        detail = f"the picture is {width}x{height}; the limit is a shape of {MAX_ASPECT_RATIO} to 1"
        raise Rejection(Reason.TOO_LARGE, detail)


def turn(pixels: np.ndarray, orientation: str) -> np.ndarray:
    """What the orientation's filters do, as a view."""
    pixels = pixels.swapaxes(0, 1) if "transpose" in orientation else pixels
    return pixels[:: -1 if "vflip" in orientation else 1, :: -1 if "hflip" in orientation else 1]


def _build_graph(frame: av.VideoFrame, orientation: str) -> Graph:
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=str(frame.time_base or Fraction(1, 1000)),
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    turns = [graph.add(name) for name in orientation.split(",") if name]
    convert = graph.add("scale", flags="bilinear"), graph.add("format", "rgb24")
    graph.link_nodes(source, *turns, *convert, graph.add("buffersink")).configure()
    return graph
