"""How long the explorer takes for a page of a 200,000-row set and for a 720p preview, through `vg-assets ui`.

    python -m benchmarks.explorer [720P_FILE]

The set's tables are those of a small build, repeated with made-up ids, captions and scores. The baselines are a script
that searches the same tables with pandas, and the ffmpeg command making the same videos.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import urlopen

import numpy as np
import pandas as pd
import yaml

from benchmarks.clips import make_clips
from vg_assets.config import load_config
from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.media.requests import FramesByTime, Request, Resize, Sound
from vg_assets.pipeline.build import Build
from vg_assets.stages.publish.manifest import describe_files
from vg_assets.store.published import PublishedRows, tsv_bytes
from vg_assets.store.version import INDEX, MANIFEST, ROWS, Version

ROW_COUNT, TURNS = 200_000, 5
REQUESTS: dict[str, dict[str, Request]] = {
    "wan": {"video_latents": FramesByTime(81, 16, Resize(480, 832, "cover"))},
    "mmaudio-16k": {
        "audio_latents": Sound(16000, 128000, normalize=True, slack_samples=160),
        "clip_features": FramesByTime(64, 8, Resize(384, 384, "squash")),
        "sync_features": FramesByTime(200, 25, Resize(224, 224, "cover")),
    },
}


@dataclass(frozen=True, kw_only=True)
class NoModel(EncoderSpec):
    """Asks of a clip what the recipe's encoder does."""

    recipe: str
    asset: str

    def request(self) -> Request | None:
        return REQUESTS[self.recipe].get(self.asset)

    def tensors(self) -> dict[str, TensorSpec]:
        return {self.asset: TensorSpec({f"{self.asset}_dim": 1})}

    def load(self, runtime: Runtime) -> None:
        return None

    def encode(self, model: None, batch: Any) -> dict[str, Any]:
        import torch

        return {self.asset: torch.ones(len(batch), 1)}


def write_project(folder: Path, clip: Path) -> None:
    """Each copy of the clip has a path of its own, so that no preview comes from the explorer's memory."""
    (folder / "media").mkdir()
    for number in range(TURNS + 1):
        shutil.copy(clip, folder / f"media/{number}{clip.suffix}")
    (folder / "train.tsv").write_text("id\tlabel\n" + "".join(f"{n}\ta clip\n" for n in range(TURNS + 1)))
    datasets = {
        recipe.partition("-")[0]: {
            "recipe": recipe,
            "media": "media",
            "captions": "train.tsv",
            "encoders": {
                asset: {"encoder": "benchmarks.explorer:NoModel", "recipe": recipe, "asset": asset}
                for asset in ("text_latents", *requests)
            },
        }
        for recipe, requests in REQUESTS.items()
    }
    (file := folder / "vg_assets.yaml").write_text(
        yaml.safe_dump({"compute": {"devices": ["cpu"]}, "datasets": datasets})
    )
    versions = {name: Build.of(load_config(file), name, "train").run().version for name in datasets}
    add_large_version(versions["wan"])


def add_large_version(small: Version) -> None:
    random, published = np.random.default_rng(0), PublishedRows(small)
    version = Version(small.path.with_name("v0002-large"), small.manifest.model_copy(deep=True))
    shutil.copytree(small.path, version.path, ignore=shutil.ignore_patterns(MANIFEST))
    repeats = np.arange(ROW_COUNT) % len(published.index)
    words = np.array([random.bytes(3).hex() for _ in range(5000)])
    keys = [random.bytes(32).hex() for _ in repeats]
    index = published.index.iloc[repeats].assign(
        id=[key[:11] for key in keys],
        label=list(map(" ".join, random.choice(words, (ROW_COUNT, 20)).tolist())),
        aesthetic=random.uniform(1, 10, ROW_COUNT).round(3),
    )
    (version.path / INDEX).write_bytes(tsv_bytes(index.reset_index(drop=True)))
    paths = [f"{small.path}/{key[:11]}.mp4" for key in keys]
    rows = published.rows.iloc[repeats].assign(content=keys, clip_key=[key[32:] for key in keys], path=paths)
    rows.to_parquet(version.path / ROWS, index=False)
    manifest = version.manifest
    manifest.version, manifest.rows, manifest.files = version.path.name, ROW_COUNT, describe_files(version)
    (version.path / MANIFEST).write_text(manifest.model_dump_json())


@contextmanager
def running_ui(folder: Path) -> Iterator[str]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent), "DAGSTER_HOME": ""}
    command = [sys.executable, "-m", "vg_assets", "ui", "--port", str(port)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/explore"
        finally:
            server.terminate()


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    function(*arguments)
    return round(time.perf_counter() - started, 3)


def fetch(expected: str, address: str) -> None:
    with urlopen(address) as response:
        assert expected in response.read().decode(), address


def search_with_pandas(version: Path, word: str) -> None:
    index = pd.read_csv(version / INDEX, sep="\t", dtype=str, na_filter=False)
    table = index.join(pd.read_parquet(version / ROWS))
    table[table["label"].str.contains(word, case=False)].head(50).to_html()


def preview_with_ffmpeg(clip: Path, requests: list[Request]) -> None:
    outputs = []
    shown = [FramesByTime(8 * 12, 12, Resize(270, 480, "squash")), *requests]
    for number, each in enumerate(each for each in shown if isinstance(each, FramesByTime)):
        size = f"{each.resize.width}:{each.resize.height}"
        fit = f":force_original_aspect_ratio=increase,crop={size}" if each.resize.fit == "cover" else ""
        outputs += ["-t", str(each.count / each.fps), "-vf", f"fps={each.fps},scale={size}{fit}"]
        outputs += ["-preset", "ultrafast", "-crf", "18", f"{clip}.{number}.mp4"]
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", clip, *outputs], check=True)


def measure_pages(url: str, version: Path) -> dict[str, Any]:
    """The median and the worst of some turns."""
    large, page = f"{url}/wan/train/v2", partial(fetch, 'id="rows"')
    figures: dict[str, Any] = {
        "first page after the start, of a small version": seconds(page, f"{url}/wan/train/v1"),
        "first page of the large one, which reads its tables": seconds(page, large),
    }
    sorts = ["id", "caption", "aesthetic", "content", "path"]
    kinds: dict[str, Callable[[int], None]] = {
        "another page": lambda turn: page(f"{large}?page={700 * turn + 2}"),
        "search": lambda turn: page(f"{large}?search=a{turn}b"),
        "filter and sort": lambda turn: page(
            f"{large}?column=aesthetic&test=at+least&value={turn + 2}&sort=aesthetic&descending=1"
        ),
        "sort everything": lambda turn: page(f"{large}?sort={sorts[turn]}"),
        "one row": lambda turn: fetch("Features", f"{large}/rows/{40_000 * turn + 7}"),
        "baseline: pandas": lambda turn: search_with_pandas(version, f"a{turn}b"),
    }
    for name, ask in kinds.items():
        turns = [seconds(ask, turn) for turn in range(TURNS)]
        figures[name] = [median(turns), max(turns)]
    figures["a row's versions, first and next"] = [
        seconds(fetch, "shown here", f"{large}/rows/{number}/versions") for number in range(2)
    ]
    figures["comparing two versions"] = seconds(fetch, "added", f"{url}/wan/train?old=v1&new=v2")
    return figures


def run(clip: Path | None = None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_project(folder, clip or make_clips(folder / "made", 1, size=(1280, 720), seconds=10)[0])
        with running_ui(folder) as url:
            time.sleep(10)  # for Dagster's daemon to start
            figures = {"pages": measure_pages(url, folder / "features/wan/train/versions/v0002-large")}
            for recipe, requests in REQUESTS.items():
                rows = f"{url}/{recipe.partition('-')[0]}/train/v1/rows"
                first, *turns = (seconds(fetch, "Input of", f"{rows}/{n}/preview") for n in range(TURNS + 1))
                figures[recipe] = {"first preview": first, "preview": [median(turns), max(turns)]}
                if shutil.which("ffmpeg"):
                    source = next(folder.glob("media/0.*"))
                    turns = [seconds(preview_with_ffmpeg, source, list(requests.values())) for _ in range(3)]
                    figures[recipe]["baseline: ffmpeg"] = median(turns)
        return figures


if __name__ == "__main__":
    print(json.dumps(run(*map(Path, sys.argv[1:])), indent=1))
