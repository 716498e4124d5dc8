"""A user's folder, as the tests set it up: clips, caption files and a config."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml

from vg_assets.config import load_config
from vg_assets.demo.clips import write_clip
from vg_assets.pipeline.build import Build
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import Version

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
TOYS = {"text_latents": "Text", "audio_latents": "Audio", "clip_features": "Clip", "sync_features": "Sync"}
MEDIA_ASSETS = ("audio_latents", "clip_features", "sync_features")


@functools.cache
def clip_bytes(seed, seconds=1.2, sound=True):
    with tempfile.TemporaryDirectory() as folder:
        write_clip(Path(folder, "clip.mp4"), seed, seconds=seconds, size=(48, 32), fps=25, sound=sound)
        return Path(folder, "clip.mp4").read_bytes()


def toy(asset, **settings):
    return {"encoder": f"vg_assets_tests.toys:{TOYS[asset]}", **settings}


class Project:
    """The dataset `vgg` of the recipe mmaudio-16k, with toy encoders unless `settings` says otherwise."""

    def __init__(self, folder, **settings):
        self.folder, self.media, self.output = folder, folder / "media", folder / "features"
        self.media.mkdir(parents=True, exist_ok=True)
        self.config_file = folder / "vg_assets.yaml"
        self.compute = {"devices": ["cpu"], "decode_workers": 1}
        self.dataset = {
            "recipe": "mmaudio-16k",
            "media": "media",
            "splits": {},
            "max_rejected": 0.5,
            "encoders": {asset: toy(asset) for asset in TOYS},
            **settings,
        }
        self.other_datasets = {}

    def add_clips(self, count, split="train", first=0):
        """The clips `c0`, `c1`, ... with the captions `caption 0`, ... Returns the split's rows."""
        numbers = range(first, first + count)
        for number in numbers:
            self.write_clip(f"c{number}", number)
        return self.write_captions([(f"c{number}", f"caption {number}") for number in numbers], split)

    def write_clip(self, name, seed, **options):
        (path := self.media / f"{name}.mp4").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(clip_bytes(seed, **options))

    def write_captions(self, rows, split="train"):
        pd.DataFrame(rows, columns=["id", "label"]).to_csv(
            self.folder / f"{split}.tsv", sep="\t", index=False
        )
        self.dataset["splits"][split] = f"{split}.tsv"
        return list(rows)

    def save(self):
        datasets = {"vgg": self.dataset, **self.other_datasets}
        document = {"output": str(self.output), "compute": self.compute, "datasets": datasets}
        self.config_file.write_text(yaml.safe_dump(document, sort_keys=False))
        return self.config_file

    def plan(self, split="train", dataset="vgg"):
        return Build.of(load_config(self.save()), dataset, split)

    def encode(self, split="train", dataset="vgg"):
        build = self.plan(split, dataset)
        for assets in build.asset_groups:
            build.encode(assets)
        return build

    def build(self, split="train", dataset="vgg"):
        """The stages without Dagster. Returns what each encoder computed."""
        (build := self.plan(split, dataset)).run()
        return {asset: count for asset, count in build.tally.computed.items() if count}

    def current(self, split="train", dataset="vgg"):
        return self.output / dataset / split / "current"

    def version(self, split="train", dataset="vgg"):
        return Version.open(self.current(split, dataset))

    def table(self, name="index.tsv", split="train", dataset="vgg"):
        return pd.read_csv(self.current(split, dataset) / name, sep="\t", dtype=str, na_filter=False)

    def rejected(self, split="train"):
        return dict(self.table("rejected.tsv", split)[["id", "reason"]].to_numpy())

    def tensors(self, split="train", dataset="vgg"):
        return read_tensors(self.version(split, dataset))

    def popen(self, *arguments, **options):
        """`vg-assets` in a process of its own."""
        self.save()
        environment = {key: value for key, value in os.environ.items() if key != "DAGSTER_HOME"}
        command = [sys.executable, "-m", "vg_assets", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=environment | {"PYTHONPATH": str(ROOT)}, text=True, **options
        )


def read_tensors(version):
    found = {}
    for entry in version.manifest.features:
        rows = version.block(entry).read(0, entry.rows)
        found |= {f"{entry.bucket}/{name}".lstrip("/"): value for name, value in rows.items()}
    return found


def by_line(version):
    """Each line's id, caption and tensors, in an order that does not depend on the set's history."""
    published = PublishedRows(version)
    index = published.index.drop(columns=[name for name in published.index if name.endswith("_row")])
    order, found = published.lines.sort_values(["id", "caption", "clip_key"]).index, {}
    for entry in version.manifest.features:
        rows = published.block_rows(entry)[order]
        tensors = version.block(entry).read(0, entry.rows)
        found |= {f"{entry.bucket}/{name}": value[rows[rows >= 0]] for name, value in tensors.items()}
    return index.loc[order].reset_index(drop=True), found


def assert_same_set(one, other, atol=0.0):
    """Two projects' `train` splits have the same lines, rejections and tensors."""
    (index, ours), (other_index, theirs) = by_line(one.version()), by_line(other.version())
    assert index.equals(other_index)
    assert one.rejected() == other.rejected()
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        np.testing.assert_allclose(value, theirs[name], rtol=0, atol=atol, err_msg=name)


def overwrite(file, offset, data):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def flip_bit(file, offset):
    overwrite(file, offset, bytes([file.read_bytes()[offset] ^ 1]))


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
