"""Time, memory and disk of `vg-assets build` as the rows grow, with small features (17 kB a row).

python -m benchmarks.scale [ROWS ...]
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from benchmarks.small_project import command, write_project


def disk_bytes(folder: Path) -> int:
    return sum({(stat := file.lstat()).st_ino: stat.st_blocks * 512 for file in folder.rglob("*")}.values())


def measure(rows: int) -> dict[str, Any]:
    """Peak memory is the driver's, whose process also holds the one worker."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_project(Path(scratch), rows)
        figures: dict[str, Any] = {"rows": rows}

        def step(name: str, computed: tuple[int, int] | None, *arguments: str) -> None:
            figures[name] = result = command(folder, *arguments)
            printed = result.pop("printed")
            if computed:
                assert tuple(json.loads(printed)[0]["computed"].values()) == computed, printed

        step("first build", (rows + 1, rows), "build", "--json")
        published = disk_bytes((folder / "features/vgg/train/current").resolve())
        figures["disk over the published set"] = round(disk_bytes(folder / "features") / published, 3)
        step("idle build", (0, 0), "build", "--json")
        step("status", None, "status")
        captions = folder / "train.tsv"
        captions.write_text(captions.read_text() + ", edited")
        step("one caption edited", (1, 0), "build", "--json")
        step("diff", None, "diff", "vgg", "train")
        step("verify", None, "verify")
        step("gc", None, "gc")
        config = yaml.safe_load((folder / "vg_assets.yaml").read_text())
        config["datasets"]["vgg"]["filter"] = "line % 2 = 0"
        (folder / "vg_assets.yaml").write_text(yaml.safe_dump(config))
        step("a filter that drops half", (0, 0), "build", "--json")
        return figures


def run(sizes: tuple[int, ...] = (20_000, 200_000)) -> dict[str, Any]:
    return {str(rows): measure(rows) for rows in sizes}


if __name__ == "__main__":
    for size in sys.argv[1:] or ("20000", "200000"):
        print(json.dumps(measure(int(size))), flush=True)
