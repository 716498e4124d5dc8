"""Small films whose shots, bars and copies are known."""

import io

import av
import numpy as np
from PIL import Image

from vg_assets import Score
from vg_assets.footage.scan import scan
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip
from vg_assets.media.write import write_video

FPS, WIDTH, HEIGHT = 24, 128, 72


def scene(seed, count, speed=0.5, size=(WIDTH, HEIGHT), places=None):
    """A camera that drifts over a landscape of its own. `places` are its positions instead, in pixels."""
    random = np.random.default_rng(seed)
    layers = [
        Image.fromarray(random.integers(30, 226, (rows, 8 * rows, 1), np.uint8).repeat(3, 2)).resize(
            (1024, 128), 3
        )
        for rows in (6, 20)
    ]
    land = Image.fromarray(
        (np.array(Image.blend(*layers, 0.4)) * random.uniform(0.9, 1.1, 3)).astype(np.uint8)
    )
    places = np.arange(count) * speed if places is None else places
    return np.stack([land.resize(size, 3, (x, 20, x + WIDTH, 20 + HEIGHT)) for x in places])


def mixed(old, new):
    shares = np.linspace(0, 1, len(old) + 2)[1:-1, None, None, None]
    return (old * (1 - shares) + new * shares).astype(np.uint8)


def barred(frames, top=0, left=0):
    return np.pad(frames, ((0, 0), (top, top), (left, left), (0, 0)))


def write(path, *parts, fps=FPS, sound_seconds=0.0):
    time = np.arange(round(sound_seconds * 16000)) / 16000
    sound = 0.5 * np.sin(2 * np.pi * (200 + 20 * time) * time) if sound_seconds else None
    write_video(path, np.concatenate(parts), fps, sound, 16000)
    return path


def recode(source, path, codec="libx264", size=None, rotation=0, hdr=False, **options):
    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream(codec, old.streams.video[0].average_rate, options)
        context = old.streams.video[0].codec_context
        stream.codec_context.width, stream.codec_context.height = size or (context.width, context.height)
        if rotation:
            stream.set_display_rotation(rotation)
        if hdr:
            stream.codec_context.color_trc = av.video.reformatter.ColorTrc.ARIB_STD_B67
        for frame in old.decode(video=0):
            new.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"))))
        new.mux(stream.encode())
    return path


def samples_of(path):
    return np.concatenate(list(scan(str(path), probe(Clip(str(path))))))


def from_jpeg(data):
    return np.array(Image.open(io.BytesIO(data)))


class MeanRed(Score):
    frames, size = 2, 32

    def __call__(self, frames):
        assert frames.shape == (2, 18, 32, 3)
        return frames[..., 0].mean() / 255


class Broken(Score):
    def __call__(self, frames):
        raise KeyError("planted")
