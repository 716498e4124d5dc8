"""How long the commands take to start, and how near publishing comes to the disk's copy speed.

python -m benchmarks.commands
"""

import json
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.small_project import command, timed, write_project
from vg_assets.config import load_config
from vg_assets.pipeline.build import Build
from vg_assets.store.disk import sync

REPEATS = 5


def start_up(folder: Path) -> dict[str, float]:
    """Median seconds, with a built split of 1,000 rows."""
    command(write_project(folder, 1000), "build")
    jobs = {
        "--help": lambda: command(folder, "--help"),
        "import dagster and pandas": lambda: timed(folder, "-c", "import dagster, pandas"),
        "load the definitions": lambda: timed(folder, "-c", "import vg_assets.definitions"),
        "idle build": lambda: command(folder, "build"),
        "status": lambda: command(folder, "status"),
    }
    rounds = [{name: job()["seconds"] for name, job in jobs.items()} for _ in range(REPEATS)]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in jobs}
    return seconds | {
        "idle build over the import": round(seconds["idle build"] / seconds["import dagster and pandas"], 2)
    }


def _level(source: Path, spare: Path) -> None:
    """Start each side alike: its source on the disk alone, as a large set is, and the memory used before.

    A virtual machine's first use of a page costs many times more than copying it.
    """
    shutil.rmtree(shutil.copytree(source, spare))
    os.sync()
    for path in filter(Path.is_file, source.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def publishing(folder: Path, rows: int) -> dict[str, float]:
    """Rows of 1.2 MB, as MMAudio's are. Both sides end with an fsync; ours also checks, audits and deletes shards."""
    build = Build.of(load_config(write_project(folder, rows, text_width=75_000)), "vgg", "train")
    for assets in (build.split.dataset.text_assets, build.split.dataset.media_assets):
        build.encode(assets)
    _level(build.split.store.features, folder / "copy")
    started = time.perf_counter()
    version = build.publish().version
    ours = time.perf_counter() - started
    _level(version.path, folder / "copy")
    started = time.perf_counter()
    for file in shutil.copytree(version.path, folder / "copy").rglob("*"):
        sync(file)
    copy = time.perf_counter() - started
    size = version.size_bytes / 1e6
    return {
        "MB": round(size),
        "publish MB/s": round(size / ours),
        "copy MB/s": round(size / copy),
        "ratio": round(copy / ours, 2),
    }


def run(publish_rows: int = 4000) -> dict[str, Any]:
    """Publishing is given round by round, since a disk's speed swings widely."""

    def in_scratch(job: Callable[..., dict[str, float]], *arguments: int) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as scratch:
            return job(Path(scratch), *arguments)

    rounds = [in_scratch(publishing, publish_rows) for _ in range(REPEATS)]
    return {"start-up": in_scratch(start_up), "publishing": rounds}


if __name__ == "__main__":
    print(json.dumps(run(), indent=2))
