"""`format_1` was written by release 0.1.0, and is never written again: later releases must open it whole.

It holds a pinned version of two clips, and the shards of a third that was not yet published.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from vg_assets import ExtractedVGG
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.verify import byte_faults, verify
from vg_assets_tests.project import Project
from vg_assets_tests.toys import caption_row


@pytest.fixture
def stored(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "stored", symlinks=True)
    return Project(folder, splits={"train": "train.tsv"})


def read(version):
    return ExtractedVGG(
        version / "index.tsv", premade_mmap_dir=version / "memmap", data_dim={"latent_dim": 4}
    )


def test_a_stored_set_opens_and_its_rows_are_reused(stored):
    item = read(stored.current())[1]
    assert (item["id"], item["caption"]) == ("c1", "caption 1")
    np.testing.assert_allclose(item["text_features"], caption_row("caption 1"), rtol=1e-6)
    old = stored.version()
    build = stored.plan()
    assert verify(old, build.tables, build.features).faults == []
    assert stored.plan().split.folder.is_pinned(old)

    assert stored.build() == {}
    assert stored.table()["id"].tolist() == ["c0", "c1", "c2"]
    assert (stored.current() / "memmap/mean.memmap").samefile(old.path / "memmap/mean.memmap")
    assert byte_faults(old) == byte_faults(stored.version()) == []
    assert len(read(old.path)) == 2


def test_a_stored_set_becomes_writable_and_can_be_packed_and_restored(stored, cli):
    old, tensors = stored.version(), stored.tensors()
    for file in old.path.rglob("*.memmap"):
        file.chmod(0o444)  # as it was written
    stored.write_captions([("c1", "caption 1")])
    assert stored.build() == {}
    assert all(file.stat().st_mode & 0o200 for file in old.path.rglob("*.memmap"))
    cli(stored, "unpin", "vgg", "train", "v1")
    assert "Packed" in cli(stored, "gc").out
    assert cli(stored, "restore", "vgg", "train", "v1").code == 0
    assert byte_faults(old) == []
    np.testing.assert_equal(stored.tensors(), tensors)


@pytest.mark.parametrize("name", [".store/format.json", "vgg/train/current/manifest.json"])
def test_a_newer_format_is_refused(stored, name):
    file = stored.output / name
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 3}))
    with pytest.raises(VgAssetsError, match=r"is in format 3.*Upgrade vg_assets"):
        stored.build()
    if "manifest" in name:
        with pytest.raises(VgAssetsError, match="is in format 3"):
            read(stored.current())
