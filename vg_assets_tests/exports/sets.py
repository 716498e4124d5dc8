"""Small sets whose frames are known exactly, so that other projects' code can be given the same ones."""

import shutil
import textwrap
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from vg_assets.config import load_config
from vg_assets.exports.run import export_version
from vg_assets.stages.split import Split
from vg_assets_tests.project import Project

CAPTIONS = {"wide": "A  cat &amp; a dog.", "tall": "Rain", "still": "Rain"}
SHAPES = {"wide": (9, 32, 64), "tall": (9, 64, 32), "still": (1, 32, 64)}


def frames_of(seed, shape):
    """Smooth colours that move, with a little noise."""
    random = np.random.RandomState(seed)
    time, y, x = np.meshgrid(*map(np.arange, shape), indexing="ij")
    waves = [np.sin(a * time + b * y + c * x + 20 * d) for a, b, c, d in random.uniform(-0.25, 0.25, (3, 4))]
    return (128 + 100 * np.stack(waves, -1) + random.randint(-2, 3, (*shape, 3))).astype(np.uint8)


def sound_of(samples=30_000):
    """Stereo noise at 48 kHz, as 16-bit (samples, 2)."""
    return (np.random.RandomState(0).randint(-4000, 4000, (samples, 2)) * [1, 3]).astype(np.int16)


def write_lossless(path, frames, fps=16, sound=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "png", fps, width=frames.shape[2], height=frames.shape[1], pix_fmt="rgb24"
        )
        if sound is not None:
            track = container.add_stream("pcm_s16le", 48_000, layout="stereo")
            samples = av.AudioFrame.from_ndarray(sound.reshape(1, -1), format="s16", layout="stereo")
            samples.sample_rate, samples.pts = 48_000, 0
            container.mux(track.encode(samples) + track.encode())
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def video_project(folder, recipe, models, **settings):
    """Two clips and a still, in three buckets. Only `wide` has sound."""
    buckets = [{"frames": 9, "height": 32, "width": 64}, {"frames": 9, "height": 64, "width": 32}]
    project = Project(folder, recipe=recipe, models=models, encoders={}, buckets=buckets, fps=16, **settings)
    for seed, (name, shape) in enumerate(SHAPES.items()):
        if shape[0] == 1:
            Image.fromarray(frames_of(seed, shape)[0]).save(project.media / f"{name}.png")
        else:
            write_lossless(
                project.media / f"{name}.mov", frames_of(seed, shape), sound=None if seed else sound_of()
            )
    project.write_captions(CAPTIONS.items())
    return project


def copy_of(built, folder):
    project = video_project(folder, "wan", built.dataset["models"], task="i2v")
    shutil.copytree(built.output, project.output, symlinks=True)
    return project


def export(project, name, to=None, version="current"):
    split = Split.of(load_config(project.save()), "vgg", "train")
    return export_version(split, split.folder.find(version), name, to and str(to))


def contents(folder):
    """The files of an export that are not hidden."""
    files = sorted(file for file in Path(folder).rglob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def reference(name):
    """By clip, the tensors that a trainer's own caching code wrote. reference/README.md says how."""
    found = {clip: {} for clip in SHAPES}
    for key, value in np.load(Path(__file__).parent / "reference" / f"{name}.npz").items():
        clip, tensor = key.split("/", 1)
        found[clip][tensor] = value
    return found


def assert_rounded(ours, theirs):
    """`theirs` is float32, and ours is that in bfloat16."""
    assert ours.dtype == torch.bfloat16
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours.float(), theirs, rtol=2**-8, atol=2e-5)
    np.testing.assert_array_equal(ours.float() == 0, theirs == 0)


def samples(done):
    """By id, read with the lines that the export printed."""
    names = {}
    exec(textwrap.dedent(done.instructions.partition("\n\n")[2]), names)
    found = list(names["dataset"])
    assert len(found) == done.rows == sum(shard["rows"] for shard in names["shards"])
    return {sample["json"]["id"]: sample for sample in found}
