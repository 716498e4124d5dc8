"""Mixes channels down, and finds those that would cancel the others because they are wired the wrong way."""

import av
import numpy as np

_MAX_CHANNELS = 63  # the bits of a stored integer
_CANCELLED = 0.25  # of the power that is left: two equal channels with a correlation below -0.6
_AGREED = 0.5
_AUDIBLE_ENERGY = 1.0  # the sum of squares of 20 ms at -30 dB, or of 2 s at -50 dB
_SURROUND = {6: [[2, 4], [2, 5]], 8: [[2, 4, 6], [2, 5, 7]]}
"""For 5.1 and 7.1, the channels that join the left and the right one, 3 dB down. The bass channel does not."""


class Cancellation:
    """Sums the products of each pair of channels, from which the power of any mix follows."""

    def __init__(self) -> None:
        self._sums = np.zeros((0, 0))
        self._frames = 0
        self.is_ruled_out = False
        """Whether enough audible sound was heard, and its channels clearly agree."""

    def add(self, frame: av.AudioFrame) -> None:
        channels = _channels(frame).astype(np.float64)
        channels -= channels.mean(axis=1, keepdims=True)  # a constant offset is no sound
        if not self._sums.any():
            self._sums = np.zeros((len(channels), len(channels)))
        if len(channels) == len(self._sums) and np.isfinite(channels).all():
            self._sums += channels @ channels.T
            self._frames += 1
            is_audible = self._frames >= 4 and self._sums.sum() > _AUDIBLE_ENERGY * len(channels) ** 2
            self.is_ruled_out = is_audible and not self.inverted(_AGREED)

    def inverted(self, share: float = _CANCELLED) -> int:
        """A bit for each channel to invert, if the plain mix has less than `share` of the power that gives."""
        if not 1 < len(self._sums) <= _MAX_CHANNELS:
            return 0
        signs = np.where(self._sums[self._sums.diagonal().argmax()] < 0, -1, 1)
        if self._sums.sum() >= share * (signs @ self._sums @ signs):
            return 0
        return sum(1 << channel for channel, sign in enumerate(signs.tolist()) if sign != signs[0])


def mix_channels(frame: av.AudioFrame, inverted: int) -> np.ndarray:
    """Their average, as float32 (samples,) in -1..1. `inverted` has a bit for each channel to invert first."""
    channels = _channels(frame)
    if inverted:
        channels = channels * np.array(
            [[1 - 2 * (inverted >> n & 1)] for n in range(len(channels))], np.float32
        )
    if len(channels) == 1:
        return channels[0]
    return np.add.reduce(channels, axis=0) / np.float32(len(channels))


def mix_to_stereo(frame: av.AudioFrame) -> np.ndarray:
    """float32 (samples, 2) in -1..1. A layout other than stereo, 5.1 or 7.1 gives its average on both sides."""
    channels = _channels(frame)
    if sides := _SURROUND.get(len(channels)):
        mixes = [channels[side] + 0.707 * channels[more].sum(0) for side, more in enumerate(sides)]
        channels = np.stack(mixes) / (1 + 0.707 * len(sides[0]))
    return channels.T if len(channels) == 2 else channels.mean(0)[:, None].repeat(2, axis=1)


def _channels(frame: av.AudioFrame) -> np.ndarray:
    """float32 (channels, samples) in -1..1."""
    samples = frame.to_ndarray()
    if len(samples) == 1:  # packed, or mono
        samples = samples.reshape(frame.samples, -1).T
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    scaled = samples.astype(np.float32) / 2 ** (8 * samples.itemsize - 1)
    return scaled - 1 if samples.dtype.kind == "u" else scaled
