import threading

import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from vg_assets import BatchLoader, BucketBatchSampler, ExtractedVGG
from vg_assets.errors import VgAssetsError
from vg_assets_tests.training.sets import DATA_DIM, RECIPES, any_set, plain, reader_of


def assert_same_as_dataloader(dataset):
    expected = DataLoader(dataset, batch_sampler=BucketBatchSampler(dataset, 3))
    loader = BatchLoader(dataset, 3)
    assert len(loader) == len(expected)
    assert [plain(batch) for batch in loader] == [plain(batch) for batch in expected]


@pytest.mark.parametrize("recipe", RECIPES)
def test_batches_are_a_dataloaders(tmp_path, recipe):
    assert_same_as_dataloader(reader_of(any_set(tmp_path, recipe), recipe))


def test_a_mix_of_readers_loads(tmp_path):
    video, audio = (reader_of(any_set(tmp_path / recipe, recipe), recipe) for recipe in RECIPES[:2])
    assert_same_as_dataloader(video + audio)


def test_a_subclass_keeps_its_own_items(tmp_path):
    class Numbered(ExtractedVGG):
        def __getitem__(self, idx):
            return super().__getitem__(idx) | {"row": idx}

    current = any_set(tmp_path, "mmaudio-16k")
    assert_same_as_dataloader(
        Numbered(current / "index.tsv", premade_mmap_dir=current / "memmap", data_dim=DATA_DIM)
    )


def test_each_pass_is_a_new_epoch_that_can_be_had_again(tmp_path):
    reader = reader_of(any_set(tmp_path, "wan", std=1.0, p_zero=0.5), "wan")
    loader, resumed = BatchLoader(reader, 2), BatchLoader(reader, 2, threads=1)
    first, second = ([plain(batch) for batch in loader] for _ in range(2))
    resumed.set_epoch(1)
    assert [plain(batch) for batch in resumed] == second
    assert [batch["meta"] for batch in first] != [batch["meta"] for batch in second]


def test_each_step_and_epoch_draws_its_own_numbers(tmp_path):
    loader = BatchLoader(reader_of(any_set(tmp_path, "wan", std=1.0), "wan"), batch_sampler=[[0]] * 3)
    assert len({batch["video_latent"].sum().item() for _ in range(2) for batch in loader}) == 6


@pytest.mark.parametrize("through_loader", [True, False])
def test_a_given_sampler_gets_its_epoch(through_loader):
    sampler = DistributedSampler(range(20), num_replicas=2, rank=1)
    loader = BatchLoader(range(20), batch_sampler=BatchSampler(sampler, 4, drop_last=False))
    (loader if through_loader else sampler).set_epoch(5)
    assert torch.cat(list(loader)).tolist() == list(sampler) and sampler.epoch == 5


def test_an_error_reaches_the_trainer(tmp_path):
    with pytest.raises(IndexError, match="no row 7"):
        list(BatchLoader(reader_of(any_set(tmp_path, "mmaudio-16k")), batch_sampler=[[0], [7]]))


def test_leaving_early_reads_little_and_ends_the_threads():
    rows = iter([[row] for row in range(100)])
    next(iter(BatchLoader(range(100), batch_sampler=rows, threads=2)))
    assert next(rows) == [3]
    for thread in threading.enumerate():
        if thread.name.startswith("BatchLoader"):
            thread.join(30)
            assert not thread.is_alive()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="pinned memory needs a GPU")
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_tensor_is_pinned(tmp_path, recipe):
    reader = reader_of(any_set(tmp_path, recipe), recipe)
    for dataset in reader, reader + reader:
        (batch,) = BatchLoader(dataset, batch_sampler=[[0, 2]], pin_memory=True)
        tensors = [value for value in batch.values() if torch.is_tensor(value) and value.numel()]
        assert {tensor.is_pinned() for tensor in tensors} == {True}
        assert plain(batch) == plain(reader.gather([0, 2]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either batch_size or batch_sampler"),
        ({"batch_size": 2, "batch_sampler": [[0]]}, "either batch_size or batch_sampler"),
        ({"batch_size": 2, "threads": 0}, "threads is 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(VgAssetsError, match=message):
        BatchLoader(range(4), **options)
