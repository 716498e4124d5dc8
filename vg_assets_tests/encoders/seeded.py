"""Full-size checkpoints in the published layouts, with weights fixed by a formula.

`reference/layouts/` lists the published files' keys and shapes. `reference/encoders.npz` has what MMAudio's
own code computed from these weights, in float32 on a CPU.
"""

import json
import math
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch

REFERENCE = Path(__file__).parent / "reference"
MODELS = ("clip", "sync", "audio_vae_16k", "audio_vae_44k")


def layout(model):
    return json.loads((REFERENCE / "layouts" / f"{model}.json").read_bytes())


def noise(name, shape):
    """Values in [-1, 1) that depend on the name alone. NumPy never changes RandomState's stream."""
    stream = np.random.RandomState(zlib.crc32(name.encode()))
    return torch.tensor(stream.uniform(-1, 1, shape), dtype=torch.float32)


def weight(key, shape, source=noise):
    """Matrices keep activations near unit scale. Gains lie within 0.2 of 1, and the rest within 0.2 of 0."""
    if len(shape) >= 2 and shape[0] != 1:
        return source(key, shape) * (2 / math.sqrt(math.prod(shape[1:])))
    return 0.2 * source(key, shape) + (1 if key.endswith(("weight", "data_std")) else 0)


def write_checkpoint(model, folder, source=noise):
    published = layout(model)
    state = {key: weight(key, tuple(shape), source).cpu() for key, shape in published["tensors"].items()}
    path = folder / published["file"]
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    torch.save(state, partial)
    return partial.replace(path)


def seeded_checkpoints(folder=None, models=MODELS):
    """Paths by model. Files are kept, and reused, in $VG_ASSETS_SEEDED or a temporary folder: 6 GB in all."""
    folder = Path(
        folder or os.environ.get("VG_ASSETS_SEEDED") or Path(tempfile.gettempdir(), "vg-assets-seeded")
    )
    paths = {model: folder / layout(model)["file"] for model in models}
    return {
        model: path if path.exists() else write_checkpoint(model, folder) for model, path in paths.items()
    }
