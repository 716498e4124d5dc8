"""Runs every benchmark, each beside its baseline, and prints a line of JSON for each.

    python -m benchmarks [NAME ...]

A name may be a pattern, such as 'mmaudio*'. Without a GPU, whole builds are shorter and take the demo's
stand-in models, and the encoders' own benchmarks are left out.
"""

import json
import sys
from fnmatch import fnmatchcase
from typing import Any

import torch

from benchmarks.extraction import apart
from benchmarks.workloads import Workload

GPU = torch.cuda.is_available()
P360, P1080, P2160 = (640, 360), (1920, 1080), (3840, 2160)


def build(recipe: str, on_gpu: tuple[int, int], on_cpu: tuple[int, int], **options: Any) -> tuple[str, tuple]:
    """Each pair is how many files we build, and how many of them the baseline does."""
    stand_ins = not GPU and recipe != "opensora-text"
    load = Workload(recipe, *(on_gpu if GPU else on_cpu), stand_ins=stand_ins, **options)
    return "benchmarks.extraction:run", (load,)


BENCHMARKS = {
    "mmaudio-16k": build("mmaudio-16k", (400, 40), (24, 24), skilled=GPU),
    "mmaudio-16k, 360p, few captions": build(
        "mmaudio-16k", (200, 24), (24, 24), size=P360, distinct_captions=4
    ),
    "mmaudio-44k, 1080p, 60 s": build("mmaudio-44k", (100, 24), (12, 12), size=P1080, seconds=60),
    "mmaudio-audio-16k": build("mmaudio-audio-16k", (4000, 800), (600, 600)),
    "mmaudio-audio-44k, 60 s": build("mmaudio-audio-44k", (800, 160), (120, 120), seconds=60),
    "scepter, 4K": build("scepter", (32, 4), (6, 6), size=P2160),
    "cogvideox": build("cogvideox", (64, 6), (24, 24)),
    "wan": build("wan", (64, 6), (24, 24)),
    "wan-5b": build("wan-5b", (32, 4), (4, 4)),
    "ltx-2": build("ltx-2", (64, 6), (6, 6)),
    "ltx-2 text": ("benchmarks.ltx_text:run", ()),
    "opensora-text": build("opensora-text", (400, 20), (400, 20), captions_a_file=3),
    "opensora-text, 360p, few captions": build(
        "opensora-text", (400, 20), (400, 20), size=P360, distinct_captions=10
    ),
    **{
        name: (f"benchmarks.{name}:run", ())
        for name in (
            "decoding",
            "reading",
            "exporting",
            "captions",
            "commands",
            "versions",
            "scaling",
            "scale",
            "explorer",
        )
    },
}
BENCHMARKS["looking"] = ("benchmarks.looking:run", ())
if GPU:
    BENCHMARKS |= {f"{name} VAE": ("benchmarks.video_encoders:run", (name,)) for name in ("cogvideox", "wan")}
    BENCHMARKS["mmaudio encoders"] = ("benchmarks.mmaudio_encoders:run", ())

if __name__ == "__main__":
    chosen = {
        word: [name for name in BENCHMARKS if fnmatchcase(name, word)] for word in sys.argv[1:] or ["*"]
    }
    if unknown := [word for word, names in chosen.items() if not names]:
        sys.exit(f"No benchmark is named {unknown[0]!r}. Here there are: {'; '.join(BENCHMARKS)}.")
    for name in dict.fromkeys(name for names in chosen.values() for name in names):
        function, arguments = BENCHMARKS[name]
        print(json.dumps({name: apart(function, *arguments)}), flush=True)
