from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader, Subset, random_split

from vg_assets import BatchLoader, BucketBatchSampler, VideoGenDataset
from vg_assets.errors import VgAssetsError
from vg_assets_tests.training.sets import video_set


class Rows(list):
    """A dataset whose every row is its bucket."""

    @property
    def buckets(self):
        return list(self)


@pytest.mark.filterwarnings("ignore:drop_last leaves")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    rows=st.lists(st.integers(0, 3), max_size=60).map(Rows),
    size=st.integers(1, 5),
    ranks=st.integers(1, 4),
    options=st.fixed_dictionaries(
        {"shuffle": st.booleans(), "drop_last": st.booleans(), "seed": st.integers(0, 9)}
    ),
)
def test_ranks_keep_step_and_share_the_rows(rows, size, ranks, options):
    samplers = [BucketBatchSampler(rows, size, rank=r, num_replicas=ranks, **options) for r in range(ranks)]
    steps = list(zip(*samplers, strict=True))
    assert {len(sampler) for sampler in samplers} == {len(steps)}
    for step in steps:
        assert len({rows[row] for batch in step for row in batch}) == 1
        (length,) = {len(batch) for batch in step}
        assert length == size if options["drop_last"] else 1 <= length <= size
    seen = [row for step in steps for batch in step for row in batch]
    for bucket, count in Counter(rows).items():
        drawn = [row for row in seen if rows[row] == bucket]
        if options["drop_last"]:
            assert len(drawn) == len(set(drawn)) == count - count % (size * ranks)
        else:
            assert len(set(drawn)) == count and len(drawn) < count + ranks


def test_the_order_follows_seed_and_epoch():
    def order(seed, epoch):
        sampler = BucketBatchSampler(Rows([0, 1] * 30), 3, seed=seed)
        sampler.set_epoch(epoch)
        return [tuple(batch) for batch in sampler]

    assert order(0, 1) == order(0, 1)
    assert len({frozenset(order(*pair)) for pair in [(0, 0), (0, 1), (1, 0)]}) == 3
    assert {batch[0] % 2 for batch in order(0, 0)[:10]} == {0, 1}


def test_a_dataset_without_buckets_is_one_bucket():
    assert list(BucketBatchSampler(range(5), 2, shuffle=False)) == [[0, 1], [2, 3], [4]]


def test_a_bucket_that_is_never_seen_gets_a_warning():
    with pytest.warns(UserWarning, match="leaves 1 rows out of every epoch"):
        list(BucketBatchSampler(Rows([0, 0, 1]), 2, drop_last=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"batch_size": 0}, "batch_size is 0"), ({"batch_size": 1, "rank": 2, "num_replicas": 2}, "rank is 2")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(VgAssetsError, match=message):
        BucketBatchSampler(range(5), **options)


def test_buckets_stay_apart_in_a_mix_of_sets_and_in_a_part_of_one(tmp_path):
    one, other = (VideoGenDataset(video_set(tmp_path / name, "wan", name=name)[0]) for name in ("v1", "v2"))
    part, _ = random_split(
        ConcatDataset([one, Subset(other, [7, 2, 3, 0])]), [10, 2], torch.Generator().manual_seed(0)
    )
    for loader in (BatchLoader(part, 16), DataLoader(part, batch_sampler=BucketBatchSampler(part, 16))):
        batches = [batch["meta"]["id"] for batch in loader]
        assert len(batches) == 2  # equal buckets of the two sets share a batch
        assert sorted(name for ids in batches for name in ids) == sorted(item["meta"]["id"] for item in part)
