"""CPU seconds of one tick of the sensor `look_DATASET`, beside `vg-assets status` in benchmarks.scale.

python -m benchmarks.looking [FILES]
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import dagster as dg

from benchmarks.small_project import write_project
from vg_assets import build_definitions
from vg_assets.config import load_config
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.changes import record_build, setup_of
from vg_assets.pipeline.tables import Tables


def run(files: int = 200_000) -> dict[str, Any]:
    """A tick opens no clip. So one clip is built, and the others are empty files that are recorded as built."""
    with tempfile.TemporaryDirectory() as scratch, dg.instance_for_test() as instance:
        folder = write_project(Path(scratch), 1)
        version = (build := Build.of(load_config(folder), "vgg", "train")).run().version
        for number in range(1, files):
            (folder / f"media/{number:07d}.wav").touch()
        text = "\n".join(["id\tcaption", *(f"{n:07d}\ta made-up noise, number {n}" for n in range(files))])
        (folder / "train.tsv").write_text(text)
        rows, started = Tables(build.split).source, time.process_time()
        record_build(build.split, rows, rows, setup_of(build.split), version)
        figures: dict[str, Any] = {"recording, in a build": round(time.process_time() - started, 2)}
        sensor, seen = build_definitions(folder).resolve_sensor_def("look_vgg"), dict[str, Any]()
        for name in ("first tick", "idle tick", "tick after an edit"):
            if "edit" in name:
                (folder / "train.tsv").write_text(text + ", edited")
            context = dg.build_sensor_context(instance, json.dumps(seen | {"list_again": 0}))
            started = time.process_time()
            result = sensor.evaluate_tick(context)
            figures[name] = round(time.process_time() - started, 2)
            assert ("edited captions" in str(result.skip_message)) == ("edit" in name), result.skip_message
            seen = json.loads(result.cursor or "")
        return figures


if __name__ == "__main__":
    print(json.dumps(run(*map(int, sys.argv[1:]))))
