"""What a version costs on disk: a first build's peak, and ten additions of one clip each.

python -m benchmarks.versions [ROWS]
"""

import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.scale import disk_bytes
from benchmarks.small_project import command, write_project

ADDITIONS = 10


def written_bytes() -> int:
    """By the commands that have ended, as the kernel counts it."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock * 512


def run(rows: int = 4100) -> dict[str, Any]:
    """Rows of 1.2 MB, as MMAudio's are. Each new line goes to the top of the caption file."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as thread:
        folder = write_project(Path(scratch), rows + ADDITIONS, text_width=75_000)
        output, captions = folder / "features", folder / "train.tsv"
        header, *lines = captions.read_text().splitlines()
        captions.write_text("\n".join([header, *lines[ADDITIONS:]]))
        first, peak = thread.submit(command, folder, "build"), 0
        while not first.done():
            with suppress(FileNotFoundError):
                peak = max(peak, disk_bytes(output))
            time.sleep(0.05)
        size, before, seconds = disk_bytes((output / "vgg/train/current").resolve()), written_bytes(), []
        for added in range(1, ADDITIONS + 1):
            captions.write_text("\n".join([header, *lines[ADDITIONS - added :]]))
            result = command(folder, "build", "--json")
            assert set(json.loads(result["printed"])[0]["computed"].values()) == {1}
            seconds.append(result["seconds"])
        return {
            "set GB": round(size / 1e9, 2),
            "first build seconds": first.result()["seconds"],
            "first build's peak over the set": round(peak / size, 3),
            "MB written by the additions": round((written_bytes() - before) / 1e6),
            "disk after them over the set": round(disk_bytes(output) / size, 3),
            "seconds an addition": sorted(seconds)[ADDITIONS // 2],
        }


if __name__ == "__main__":
    print(json.dumps(run(*map(int, sys.argv[1:])), indent=2))
