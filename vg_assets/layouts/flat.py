"""MMAudio's layout: every tensor in one folder, with a row for each line of the index."""

from vg_assets.encoders.spec import Inputs
from vg_assets.layouts.layout import TEXT, Layout, Slot, Staged
from vg_assets.store.disk import link_or_copy
from vg_assets.store.version import MEMMAP

EMPTY_STRING = "empty_string.pth"


class FlatLayout(Layout):
    def slot(self, asset: str, inputs: Inputs, bucket: str) -> Slot:
        return Slot(MEMMAP)

    def finish(self, staged: Staged) -> None:
        version, previous = staged.published.version, staged.previous
        text = version.manifest.entry(TEXT)
        earlier = previous.manifest.entry(TEXT) if previous and previous.state == "whole" else None
        is_same = text and earlier and text.fingerprint == earlier.fingerprint
        if previous and is_same and not (previous.damage() or previous.altered()):  # spares importing torch
            return link_or_copy(previous.path / EMPTY_STRING, version.path / EMPTY_STRING)
        import torch

        states = next(iter(staged.empty_prompt(TEXT).values()))
        return torch.save(torch.from_numpy(states), version.path / EMPTY_STRING)
