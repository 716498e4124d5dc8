import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vg_assets.encoders.spec import TensorSpec
from vg_assets.store import ledger, locations
from vg_assets.store.features import FeatureStore
from vg_assets.store.keys import row_keys
from vg_assets.store.store import Store

NUMBERS = st.lists(st.integers(0, 12), min_size=1, max_size=10)


def rows_of(numbers):
    values = np.array(numbers, np.float32)[:, None] * np.float32([1, 2, 0])
    return {"values": values, "number": np.array(numbers, np.int64)}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(shards=st.lists(NUMBERS, max_size=4), wanted=NUMBERS, padded=st.booleans())
def test_rows_are_found_and_copied_by_key(tmp_path_factory, shards, wanted, padded):
    folder = tmp_path_factory.mktemp("store")
    tensors = {"values": TensorSpec({"width": 3}, zero_padded=padded), "number": TensorSpec({}, "int64")}
    feature = FeatureStore(Store(folder), "feature", tensors)
    for numbers in shards:
        with feature.new_shard() as shard:
            shard.append(row_keys(map(str, numbers)), rows_of(numbers))

    located = feature.locate(row_keys(map(str, wanted)), feature.shards())

    stored = {number for numbers in shards for number in numbers}
    assert located.found.tolist() == [number in stored for number in wanted]
    if kept := [number for number in wanted if number in stored]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(locations, "CHUNK_BYTES", 60)
            located[located.found].copy_to(copy := feature.block_in(folder / "copy"))
        for name, value in copy.read(0, len(kept)).items():
            np.testing.assert_array_equal(value, rows_of(kept)[name])
        assert not len(copy.damaged_rows())


def test_a_shard_that_fails_leaves_nothing(tmp_path):
    feature = FeatureStore(store := Store(tmp_path), "feature", {"number": TensorSpec({}, "int64")})
    with pytest.raises(KeyboardInterrupt), feature.new_shard() as shard:
        shard.append(row_keys("1"), {"number": np.ones(1, np.int64)})
        raise KeyboardInterrupt
    assert feature.shards() == []
    assert list(store.unfinished.iterdir()) == []


def test_padding_takes_no_disk(tmp_path):
    feature = FeatureStore(Store(tmp_path), "feature", {"text": TensorSpec({"n": 1 << 20}, zero_padded=True)})
    rows = np.zeros((4, 1 << 20), np.float32)
    rows[:, :1000] = 1
    with feature.new_shard() as shard:
        shard.append(row_keys("abcd"), {"text": rows})
    (block,) = feature.shards()
    np.testing.assert_array_equal(block.read(0, 4)["text"], rows)
    assert block.file("text").stat().st_blocks * 512 < rows.nbytes / 4


def test_a_ledger_keeps_the_last_entry_of_each_key_when_it_merges(tmp_path):
    table, expected = ledger.Ledger(tmp_path, ("key",)), {}
    for number in range(3 * ledger.MERGE_ABOVE_FILES):
        expected[number % 7] = number
        table.append(pd.DataFrame({"key": [number % 7], "value": [number]}))
        assert dict(table.read().to_numpy()) == expected
    assert len(list(tmp_path.iterdir())) <= ledger.MERGE_ABOVE_FILES + 1
