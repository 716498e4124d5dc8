"""The shapes of the inputs that MMAudio's models were trained on. The specs and the networks share them."""

from dataclasses import dataclass

TEXT_TOKENS = 77

# Synchformer gives 8 rows for each segment of 16 frames, and takes a segment every 8 frames.
SEGMENT_ROWS = 8
SEGMENT_FRAMES = 16
STEP_FRAMES = 8


@dataclass(frozen=True)
class Mel:
    """The log-mel spectrogram that a VAE was trained on."""

    sample_rate: int
    bins: int
    fft_samples: int
    hop_samples: int
    log_base: float

    @property
    def latent_samples(self) -> int:
        """A latent frame covers two mel frames."""
        return 2 * self.hop_samples
