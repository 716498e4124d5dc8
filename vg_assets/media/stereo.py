"""Lays a sound track on the clip's clock in stereo, then cuts and resamples it as LTX-2's trainer does."""

import av
import numpy as np
import torch
from torchaudio.functional import resample

from vg_assets.media.channels import mix_to_stereo
from vg_assets.media.requests import Probe, Sound, StereoSound
from vg_assets.media.sound import SoundReader, rate_ratio


class StereoReader(SoundReader):
    sample_shape = (2,)

    def __init__(self, probe: Probe, request: StereoSound, is_cut: bool) -> None:
        super().__init__(probe, [Sound(request.sample_rate, request.samples, False, 0)], [0], is_cut)
        self.request = request

    def stereo(self) -> np.ndarray:
        request = self.request
        source = self._stretches[0][: int(request.seconds * self._rate)]
        self._check_damage(request, source, len(source))
        ratio = rate_ratio(self._rate, request.sample_rate)
        resampled = resample(torch.from_numpy(source.T.copy()), *ratio.as_integer_ratio()).numpy()
        # From some rates it is a sample short. A spectrogram would mirror the end too.
        missing = max(request.samples - resampled.shape[1], 0)
        return np.pad(resampled[:, : request.samples], ((0, 0), (0, missing)), "reflect")

    def _mix(self, frame: av.AudioFrame) -> np.ndarray:
        return mix_to_stereo(frame)


def silence(request: StereoSound) -> np.ndarray:
    return np.zeros((2, request.samples), np.float32)
