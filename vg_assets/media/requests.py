"""What can be asked of a clip. Plain values: importing this loads neither a decoder nor torch."""

import math
from dataclasses import dataclass
from typing import Literal

from vg_assets.errors import Reason, Rejection

CODE_VERSION = 1
"""Raise it when a decoded array changes by more than rounding. Every clip is then encoded again."""
PROBE_VERSION = 4
"""Raise it when a probe changes for any file. Every file is then probed again."""

_MAX_WINDOWS = 5


@dataclass(frozen=True)
class Clip:
    """A local file, or the part of it from `start_seconds` to `end_seconds`."""

    path: str
    start_seconds: float | None = None
    end_seconds: float | None = None

    @property
    def is_cut(self) -> bool:
        return bool(self.start_seconds) or self.end_seconds is not None


@dataclass(frozen=True)
class Probe:
    """What a clip contains, as a player shows it. A missing stream has zeros. Fields are flat scalars."""

    width: int = 0
    height: int = 0
    frames: int = 0
    fps: float = 0.0
    video_seconds: float = 0.0
    is_still: bool = False
    sample_rate: int = 0
    samples: int = 0
    audio_seconds: float = 0.0

    revision: str = ""
    """Part of the clip's key. A fix that changes how some files decode marks those, and only they are encoded again."""

    # A stream that is there but cannot be used. The other one still can.
    picture_reason: str = ""
    picture_detail: str = ""
    sound_detail: str = ""

    # Where the decoder finds the clip. Times are the file's own; `_pts` counts in the picture's time base.
    orientation: str = ""  # the FFmpeg filters that turn a stored frame upright
    origin_seconds: float = 0.0  # time zero of both picture and sound
    origin_pts: int = 0
    first_pts: int = 0  # before the origin when a cut starts on a frame that is held
    last_pts: int = 0
    seeks: bool = False
    seek_seconds: float = 0.0
    keyframe_pts: int = 0  # where decoding starts after the seek
    in_stored_order: bool = False  # the file's times count its packets, and are not its frames'

    # What must be done to show and play the clip as a viewer does.
    by_pillow: bool = False  # a still image that FFmpeg would not get right
    is_hdr: bool = False
    hdr_peak: float = 0.0  # in units of white; 0 if the file does not say
    is_transparent: bool = False
    inverted_channels: int = 0  # a bit for each channel that would cancel the others

    crop: str = ""
    """What `crop_bars` keeps, as in crop.py; `width` and `height` are then of that part. Part of the clip's key."""


@dataclass(frozen=True)
class Resize:
    """`squash` ignores the aspect ratio. `cover` scales until the frame is covered, then crops the centre.

    With `short_side`, `cover` scales the short side to that length instead (256, to crop 224).
    """

    height: int
    width: int
    fit: Literal["squash", "cover"]
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    short_side: int | None = None
    floor_crop: bool = False
    """Where the margin is odd, torchvision rounds its half and transformers floors it."""


@dataclass(frozen=True)
class FramesByTime:
    """The first `count` frames at `fps`, chosen as FFmpeg's fps filter does. Gives uint8 (T, H, W, 3)."""

    count: int
    fps: float
    resize: Resize

    def check(self, probe: Probe) -> None:
        """Raise a Rejection if the probe already shows that the clip will not do."""
        if self.available(probe) < self.count:
            check_picture(probe, self)
            found = "a still image" if probe.is_still else f"{probe.video_seconds:.2f} s of picture"
            needed = f"{self.count / self.fps:.2f} s ({self.count} frames at {self.fps:g} fps)"
            raise Rejection(Reason.TOO_SHORT, f"found {found}, need {needed}", self)

    def available(self, probe: Probe) -> int:
        """How many frames the clip can give at this rate."""
        if probe.is_still or not probe.frames:
            return probe.frames
        return int(probe.video_seconds * self.fps + 0.500001) or 1  # a half rounds up, float error or not


@dataclass(frozen=True)
class FramesByStride:
    """scepter's choice: up to `max_count` frames spread over the clip. Gives uint8 (T, H, W, 3).

    `keep` cuts the choice to its first frames.
    """

    max_count: int
    resize: Resize
    skip_start: int = 0
    skip_end: int = 0
    decoder: Literal["pyav", "decord"] = "pyav"
    keep: int | None = None

    def choose(self, frames: int) -> range:
        """The numbers of the frames to take, of `frames` shown."""
        start = self.skip_start
        if start >= frames:
            return range(0)
        end = max(frames - self.skip_end, start + 1)
        chosen = range(start, end, max((end - start) // self.max_count, 1))[: self.max_count]
        return chosen[: (len(chosen) - 1) // 4 * 4 + 1][: self.keep]

    def check(self, probe: Probe) -> None:
        if probe.frames <= self.skip_start:
            check_picture(probe, self)
            detail = f"found {probe.frames} frames, need more than the {self.skip_start} that are skipped"
            raise Rejection(Reason.TOO_SHORT, detail, self)


@dataclass(frozen=True)
class Sound:
    """The first `samples` of mono sound at `sample_rate`. Gives float32 (samples,).

    Sound that falls short by less than `slack_samples` is padded with silence.
    """

    sample_rate: int
    samples: int
    normalize: bool
    slack_samples: int

    def check(self, probe: Probe) -> None:
        check_sound(probe, self)
        self.check_length(probe.samples, probe.sample_rate)

    def check_length(self, samples: int, sample_rate: int) -> None:
        """Raise a Rejection if so many samples, at the source's rate, are too few."""
        missing = self.samples + (-samples * self.sample_rate // sample_rate)  # resampling rounds up
        if missing > 0 and missing >= self.slack_samples:
            found, needed = samples / sample_rate, self.samples / self.sample_rate
            raise Rejection(Reason.TOO_SHORT, f"found {found:.2f} s of sound, need {needed:.2f} s", self)


@dataclass(frozen=True)
class StereoSound:
    """The first `seconds` of sound at `sample_rate`. Gives float32 (2, samples), with silence where there is none."""

    sample_rate: int
    seconds: float

    @property
    def samples(self) -> int:
        return math.ceil(round(self.seconds * self.sample_rate, 6))

    def check(self, probe: Probe) -> None:
        if probe.sound_detail:
            check_sound(probe, self)


Request = FramesByTime | FramesByStride | Sound | StereoSound


def sound_windows(probe: Probe, seconds: float = 8.0) -> list[int]:
    """The first samples of up to five windows, spread over the sound as MMAudio spreads them.

    A window is 0.1 s longer than the `seconds` that are kept of it. Empty if not even one fits.
    """
    length = int((seconds + 0.1) * probe.sample_rate)
    count = min(_MAX_WINDOWS, probe.samples // length) if length else 0
    step = (probe.samples - length) // max(count - 1, 1)
    return [number * step for number in range(count)]


def check_picture(probe: Probe, request: Request | None = None) -> None:
    if probe.picture_reason:
        raise Rejection(Reason(probe.picture_reason), probe.picture_detail, request)
    if not probe.frames:
        raise Rejection(Reason.NO_VIDEO, "the file has no picture (cover art does not count)", request)


def check_sound(probe: Probe, request: Request | None = None) -> None:
    if probe.sound_detail and not probe.sample_rate:
        raise Rejection(Reason.UNREADABLE, probe.sound_detail, request)
    if not probe.sample_rate:
        raise Rejection(Reason.NO_AUDIO, "the clip has no sound", request)
