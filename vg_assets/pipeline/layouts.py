"""Where each recipe's trainer expects to find the rows. docs/format.md describes the result."""

import importlib.util
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from vg_assets.errors import VgAssetsError
from vg_assets.extract.tasks import Feature
from vg_assets.pipeline.build import EMPTY_PROMPT, Build
from vg_assets.pipeline.rows import EXTRA
from vg_assets.recipes.dataset import TEXT, DatasetConfig
from vg_assets.store.blocks import Block, checksums
from vg_assets.store.locations import DamagedRows, RowLocations
from vg_assets.store.version import MEMMAP


@dataclass(frozen=True)
class Placement:
    """One feature's rows in a version. `row_column` of the index gives a line's row; "" means its own number."""

    feature: Feature
    bucket: str
    folder: str
    row_column: str
    keys: np.ndarray

    def block_in(self, version: Path) -> Block:
        return Block(version / self.folder, version / self.records_file, self.feature.stored.tensors)

    @property
    def records_file(self) -> str:
        return f"records/{'-'.join(filter(None, (self.feature.asset, self.bucket)))}.npy"


def lay_out(build: Build, kept: pd.DataFrame) -> tuple[pd.DataFrame, list[Placement]]:
    """The lines of `index.tsv`, and the blocks that they point into."""
    layout = build.dataset.layout
    index = pd.DataFrame({"id": kept["id"], build.dataset.caption_column: kept["caption"]})
    if layout == "buckets":
        index = index.assign(bucket=kept["bucket"], bucket_row=0)
    placements = []
    for need in (need for asset in build.assets for need in build.needs(asset, kept)):
        if layout == "rows":
            placements.append(Placement(need.feature, "", MEMMAP, "", need.keys))
            continue
        is_text = need.feature.asset == TEXT
        keys = np.append(EMPTY_PROMPT, need.keys) if is_text and layout == "buckets" else need.keys
        rows, distinct = pd.factorize(keys)
        column, folder = (
            ("text_row", "text") if is_text else ("bucket_row" if need.bucket else "clip_row", need.bucket)
        )
        if column not in index:
            index[column] = 0
        index.loc[need.rows, column] = rows[len(keys) - len(need.keys) :]
        placements.append(
            Placement(
                need.feature,
                need.bucket,
                f"{MEMMAP}/{folder or 'clips'}",
                column,
                distinct.astype(keys.dtype),
            )
        )
    for name in (name for name in kept if name.startswith(EXTRA)):
        own = name.removeprefix(EXTRA)
        index[own if own not in (*index, "label", "caption", "bucket", "text_row") else name] = kept[name]
    return index, placements


def name_faults(build: Build) -> list[str]:
    """Tensors that share a folder need names of their own, and none that its `meta.json` uses."""
    taken, faults = {"shape", "device", "_type"}, []
    for asset in build.assets if build.dataset.layout == "rows" else build.dataset.media_assets:
        names = build.feature(asset).stored.tensors
        faults += [
            f"{asset} gives a tensor named {name!r}, which is taken." for name in names if name in taken
        ]
        taken.update(names)
    return faults


def write_tensordict_meta(version: Path, placements: list[Placement]) -> None:
    """The `meta.json` files that `TensorDict.memmap` would write. Making them here spares importing torch."""
    folders: dict[str, dict[str, object]] = defaultdict(dict, {MEMMAP: {"shape": []}})
    for placement in placements:
        meta, rows = folders[placement.folder], len(placement.keys)
        meta["shape"] = [rows]
        for name, tensor in placement.feature.stored.tensors.items():
            shape = [rows, *tensor.shape]
            meta[name] = {
                "device": "cpu",
                "shape": shape,
                "dtype": f"torch.{tensor.dtype}",
                "is_nested": False,
            }
        if placement.folder != MEMMAP:
            folders[MEMMAP][Path(placement.folder).name] = {"type": "TensorDict"}
    for folder, meta in folders.items():
        meta |= {"device": "cpu", "_type": "<class 'tensordict._td.TensorDict'>"}
        (version / folder / "meta.json").write_text(json.dumps(meta))


def require_extras(dataset: DatasetConfig) -> None:
    if dataset.layout == "parts" and importlib.util.find_spec("datasets") is None:
        raise VgAssetsError(f"{dataset.recipe} needs the `datasets` package: install the `opensora` extra.")


def write_extras(build: Build, version: Path, kept: pd.DataFrame, index: pd.DataFrame, text: Block) -> None:
    if build.dataset.layout == "rows":
        _write_empty_string(build, version)
    elif build.dataset.layout == "parts":
        _write_parts(
            version, kept, index["text_row"].to_numpy(), text, build.dataset.recipe_settings()["parts"]
        )


def _write_empty_string(build: Build, version: Path) -> None:
    import torch

    places = build.locate(build.feature(TEXT), EMPTY_PROMPT)
    if not places.found.all():
        raise VgAssetsError(f"{build} lacks the empty prompt's text features. Materialize {TEXT} first.")
    rows = places.read()
    if checksums(rows) != places.records["checksum"]:
        raise DamagedRows(places.records)
    torch.save(torch.from_numpy(next(iter(rows.values()))), version / "empty_string.pth")


def _write_parts(version: Path, kept: pd.DataFrame, text_rows: np.ndarray, text: Block, parts: int) -> None:
    import datasets

    datasets.disable_progress_bars()
    names = kept["file"].where(kept["file"] != "", kept["path"].str.rpartition("/")[2])
    videos, distinct = pd.factorize(names)
    order = np.argsort(videos, kind="stable")
    ends = np.cumsum([len(part) for part in np.array_split(np.arange(len(distinct)), parts)])
    schema = pa.schema({"video_file": pa.string(), "text_latent_states": pa.list_(pa.list_(pa.float32()))})
    places = RowLocations.in_block(text, text_rows)
    scratch = version / "part.arrow"
    for number, lines in enumerate(np.split(order, np.searchsorted(videos[order], ends[:-1]))):
        with pa.ipc.new_stream(str(scratch), schema) as writer:
            for span, states in _ragged(places[lines], text.row_bytes):
                writer.write_batch(pa.record_batch([names.iloc[lines[span]].tolist(), states], schema=schema))
        shards = None if len(lines) else 1  # an empty part would otherwise get no data file, and not load
        datasets.Dataset.from_file(str(scratch)).save_to_disk(
            version / f"part-{number:05d}", num_shards=shards
        )
        scratch.unlink()


def _ragged(places: RowLocations, row_bytes: int) -> Iterator[tuple[slice, pa.Array]]:
    for span in places.spans(row_bytes):
        rows = places[span].read()
        states, lengths = rows["text_latent_states"], rows["length"]
        tokens = states[np.arange(states.shape[1]) < lengths[:, None]]
        vectors = pa.ListArray.from_arrays(np.arange(len(tokens) + 1) * tokens.shape[1], tokens.reshape(-1))
        yield span, pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), vectors)
