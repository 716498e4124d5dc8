import math
import zlib

import numpy as np
import torch

from vg_assets.encoders.spec import Runtime
from vg_assets.media.requests import FramesByTime, Resize


def error(ours, expected):
    ours, expected = torch.as_tensor(ours), torch.as_tensor(expected)
    assert ours.shape == expected.shape
    return ((ours - expected).norm() / expected.norm()).item()


def clips(frames, height=32, width=64, batch=1):
    shape = (batch, frames, height, width, 3)
    return torch.from_numpy(np.random.RandomState(frames).randint(256, size=shape, dtype=np.uint8))


def noise(samples, batch=1):
    return torch.from_numpy(np.random.RandomState(0).uniform(-0.2, 0.2, (batch, 2, samples))).float()


def seeded_tensor(name, shape):
    """The same values for one name, in every release of NumPy and torch."""
    values = torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)).float()
    if len(shape) == 1 or name.endswith("gamma"):
        return 0.1 * values + (not name.endswith("bias"))
    return values * math.sqrt(2 / math.prod(shape[1:]))


def pixels(batch):
    return batch.movedim(-1, 1) / 127.5 - 1


def request(frames, height=32, width=64):
    return FramesByTime(frames, 8, Resize(height, width, "cover"))


def make(cls, source, models=None, **settings):
    """A spec whose other checkpoints are also at `source`, unless `models` names them."""
    models = {"connectors": source} | (models or {})
    weights = cls.locate(str(source), {name: str(path) for name, path in models.items()}, download=False)
    return cls(weights=weights, **settings)


def make_vae(cls, source, frames, height=32, width=64, **settings):
    return make(cls, source, frames=request(frames, height, width), frame_count=frames, **settings)


def run(spec, batch, runtime=None):
    """The spec's rows, which must be what it said that it gives."""
    with torch.inference_mode():
        rows = spec.encode(spec.load(runtime or Runtime()), batch)
    found = {name: (tuple(row.shape[1:]), str(row.dtype)) for name, row in rows.items()}
    assert found == {name: (each.shape, f"torch.{each.dtype}") for name, each in spec.tensors().items()}
    return rows
