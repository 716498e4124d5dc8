"""Caption layouts and signed addresses, from `vg-assets build` to what it wrote."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest

from vg_assets_tests.captions.conftest import tar_bytes
from vg_assets_tests.project import Project, clip_bytes
from vg_assets_tests.sources.servers import site

__all__ = ["site"]

SECRET = "hunter2"


def test_cuts_of_whole_and_of_cut_files(project, cli):
    project.write_clip("whole", 0, seconds=4)
    for seed, name in enumerate(["named_000030_000032", "late", "early", "short"], 1):
        project.write_clip(name, seed, seconds=2)
    rows = ["whole,2,4", "named,30,32", "late,30,32", "early,1,3", "short,30,40"]
    (project.folder / "t.csv").write_text("youtube_id,time_start,time_end,label\n" + ",x\n".join([*rows, ""]))
    project.dataset["splits"] = {"train": "t.csv"}
    assert cli(project, "build").code == 0
    built = pd.read_parquet(project.current() / "rows.parquet")
    assert project.table()["id"].tolist() == ["whole", "named", "late", "early"]
    assert built[["start", "end"]].fillna(-1).values.tolist() == [[2, 4], *[[-1, -1]] * 3]
    assert project.rejected() == {"short": "too_short"}


def test_shards_give_the_tensors_of_loose_clips(project, tmp_path, cli):
    files = {
        "a.mp4": clip_bytes(0),
        "a.txt": b"x",
        "b.mp4": clip_bytes(1),
        "b.txt": b"y",
        "c.mp4": clip_bytes(2),
    }
    packed = Project(tmp_path / "packed")
    (packed.media / "0.tar").write_bytes(tar_bytes(files))
    for name, content in files.items():
        (project.media / name).write_bytes(content)
    project.dataset["splits"] = packed.dataset["splits"] = {"train": "media"}
    project.build()
    assert cli(packed, "build").code == 0
    assert packed.rejected() == {"0.tar/c": "no_caption"}
    for name, value in project.tensors().items():
        np.testing.assert_array_equal(packed.tensors()[name], value)
    assert packed.build() == {}

    packed.dataset["default_caption"] = "z"
    assert set(packed.build().values()) == {1}
    assert packed.table()["label"].tolist() == ["x", "y", "z"]


@pytest.mark.parametrize("header", ["", "file,text,url,more\n"])
def test_no_signature_is_stored_or_printed(project, site, header):
    site.token = SECRET
    urls = [f"{site.put(f'media/{n}.mp4', clip_bytes(n))}?token={SECRET}" for n in range(3)]
    (site.root / "media/2.mp4").unlink()
    more = json.dumps(json.dumps([f"https://me:123/{SECRET}@host.invalid/a"])).replace('\\"', '""')
    lines = [f"{url},see {url},https://host.invalid/watch?v=ID&s={SECRET},{more}\n" for url in urls]
    captions = site.put("t.csv", (header + "".join(lines)).encode())
    project.dataset["media"] = f"{site.url}/media?token={SECRET}".replace("://", f"://me:p@{SECRET}@")
    project.dataset["splits"] = {"train": f"{captions}?token={SECRET}"}
    with project.popen("build", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as build:
        printed = build.communicate()[0]
    assert (build.returncode == 0) is bool(header), printed
    assert SECRET not in printed

    files = [file for file in project.folder.rglob("*") if file.is_file() and file != project.config_file]
    assert any(file.suffix == ".db" for file in files) or not header
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    for file in files:
        assert file.suffix != ".parquet" or SECRET not in pd.read_parquet(file).to_csv()
    if header:
        assert set(project.table()["url"]) == {"https://host.invalid/watch?v=ID"}
