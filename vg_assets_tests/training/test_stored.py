"""What every reader owes to the files under it."""

import fcntl
import json
import os
import pickle
import subprocess
import sys

import pytest
from torch.utils.data import DataLoader

from vg_assets.errors import VgAssetsError
from vg_assets.training.stored import Memmaps
from vg_assets_tests.training.sets import RECIPES, any_set, plain, reader_of
from vg_assets_tests.training.test_without_root import AS_A_USER

TWO_KINDS = pytest.mark.parametrize("recipe", ["mmaudio-16k", "wan"])


@TWO_KINDS
@pytest.mark.parametrize(
    ("damage", "message"), [(os.unlink, "is missing"), (lambda file: os.truncate(file, 8), "has 8 bytes")]
)
def test_a_damaged_file_is_named(tmp_path, recipe, damage, message):
    current = any_set(tmp_path, recipe)
    damage(next((current / "memmap").rglob("text_features.memmap")))
    with pytest.raises(VgAssetsError, match=f"text_features.memmap {message}.*vg-assets build"):
        reader_of(current, recipe)


@TWO_KINDS
def test_a_version_is_held_while_its_reader_lives(tmp_path, recipe):
    current = any_set(tmp_path, recipe)
    reader = reader_of(current, recipe)
    with (current / "manifest.json").open("rb") as manifest:
        with pytest.raises(BlockingIOError):
            fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
        del reader
        fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)


@AS_A_USER
@TWO_KINDS
def test_a_read_only_folder_loads(tmp_path, recipe):
    current = any_set(tmp_path, recipe)
    for path in tmp_path.rglob("*"):
        path.chmod(0o555)
    assert len(list(reader_of(current, recipe))) >= 7


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_pickle_is_small_and_stays_with_its_version(tmp_path, recipe):
    reader = reader_of(any_set(tmp_path, recipe, rows=2000), recipe)
    item = plain(reader[5])
    getattr(reader, "df_list", None)
    any_set(tmp_path, recipe, name="v2")
    pickled = pickle.dumps(reader)
    assert len(pickled) < 2000
    assert plain(pickle.loads(pickled)[5]) == item


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_read_the_version_that_was_opened(tmp_path, start):
    readers = [reader_of(any_set(tmp_path / recipe, recipe), recipe) for recipe in RECIPES]
    for recipe in RECIPES:
        any_set(tmp_path / recipe, recipe, name="v2")
    rows = sum(readers[1:], readers[0])
    loader = DataLoader(rows, batch_size=None, num_workers=1, multiprocessing_context=start)
    assert [plain(item) for item in loader] == [plain(item) for item in rows]


def test_a_tensor_larger_than_memory_opens(tmp_path):
    shape = [1 << 28, 1024]
    (tmp_path / "meta.json").write_text(json.dumps({"mean": {"shape": shape, "dtype": "torch.float32"}}))
    (tmp_path / "mean.memmap").touch()
    os.truncate(tmp_path / "mean.memmap", 1 << 40)  # sparse
    tensor = Memmaps(tmp_path).tensor("mean")
    (tmp_path / "mean.memmap").unlink()
    assert tensor[-1].tolist() == [0] * 1024


def test_readers_import_neither_dagster_nor_a_decoder():
    code = (
        "import sys; from vg_assets import BatchLoader, ExtractedVGG, Integrator, VideoGenDataset;"
        "print(sorted({'dagster', 'av', 'decord'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
