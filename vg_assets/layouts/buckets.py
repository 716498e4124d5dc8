"""The video recipes' layout: a folder for each shape and for each text encoder, with each distinct row once."""

from vg_assets.encoders.spec import Inputs
from vg_assets.layouts.layout import Layout, Slot, own_slot
from vg_assets.store.version import MEMMAP


class BucketLayout(Layout):
    index_columns = ("bucket",)

    def slot(self, asset: str, inputs: Inputs, bucket: str) -> Slot:
        if inputs == "clip":
            return Slot(f"{MEMMAP}/{bucket}", "bucket_row")
        return own_slot(asset, bucket, empty_prompt=inputs == "caption")
