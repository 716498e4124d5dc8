import subprocess

import pandas as pd

from vg_assets_tests.project import Project, assert_same_set
from vg_assets_tests.sources.servers import bucket, site

__all__ = ["bucket", "site"]


def test_a_build_from_s3_equals_the_local_one_and_survives_dropped_connections(project, tmp_path, bucket):
    project.add_clips(3)
    project.build()
    bucket.put_folder(project.media, "media")
    bucket.put("train.tsv", (project.folder / "train.tsv").read_bytes())
    remote = Project(
        tmp_path / "remote", media=f"{bucket.url}/media", splits={"train": f"{bucket.url}/train.tsv"}
    )
    remote.plan().tables.source.rows  # noqa: B018 - the captions are fetched, so the drops fall on clips
    bucket.proxy.drops = 2
    remote.build()
    assert bucket.proxy.drops == 0
    assert_same_set(remote, project)

    downloads = list(bucket.proxy.downloads)
    assert remote.build() == {}
    assert bucket.proxy.downloads == downloads


def test_no_credential_is_stored_or_shown(project, tmp_path, site):
    project.write_captions([*project.add_clips(2), ("absent", "caption")])
    for file in project.media.iterdir():
        site.put(f"media/{file.name}", file.read_bytes())
    site.put("train.tsv", (project.folder / "train.tsv").read_bytes())
    url = site.url.replace("://", "://me:hunter2@")
    remote = Project(
        tmp_path / "remote", media=f"{url}/media", splits={"train": f"{url}/train.tsv?key=hunter2"}
    )
    with remote.popen("build", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as build:
        printed = build.communicate()[0]
    assert build.returncode == 0, printed
    assert len(remote.table()) == 2

    assert "hunter2" not in printed
    files = [file for file in remote.folder.rglob("*") if file.is_file() and file != remote.config_file]
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []
    for table in (pd.read_parquet(file) for file in files if file.suffix == ".parquet"):
        assert "hunter2" not in table.to_csv()
