"""Early Open-Sora's layout: Hugging Face datasets, `part-*`, of video names and text states."""

import importlib.util
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from vg_assets.encoders.spec import Inputs
from vg_assets.errors import VgAssetsError
from vg_assets.layouts.layout import TEXT, Layout, Slot, Staged, own_slot
from vg_assets.store.disk import link_or_copy, read_json
from vg_assets.store.keys import digest
from vg_assets.store.locations import RowLocations
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import MEMMAP, Version

SCHEMA = pa.schema({"video_file": pa.string(), "text_latent_states": pa.list_(pa.list_(pa.float32()))})


class PartsLayout(Layout):
    needs_empty_prompt = False

    def slot(self, asset: str, inputs: Inputs, bucket: str) -> Slot:
        return Slot(f"{MEMMAP}/clips", "clip_row") if inputs == "clip" else own_slot(asset)

    def require_packages(self) -> None:
        if importlib.util.find_spec("datasets") is None:
            raise VgAssetsError("Open-Sora's set needs the `datasets` package: install the `opensora` extra.")

    def finish(self, staged: Staged) -> None:
        version = staged.published.version
        names, states = _lines(staged.published)
        parts = [version.path / f"part-{number:05d}" for number in range(version.manifest.settings["parts"])]
        if staged.previous and (known := _shared_lines(staged.previous, version, names, states)):
            _add_to_parts(staged.previous.path, parts, names[known:], states[known:])
        else:
            _write_parts(parts, names, states)


def _lines(published: PublishedRows) -> tuple[pd.Series, RowLocations]:
    rows, entry = published.rows, published.version.manifest.entry(TEXT)
    assert entry
    names = rows["file"].where(rows["file"] != "", rows["path"].str.rpartition("/")[2])
    return names, RowLocations.in_block(published.version.block(entry), published.block_rows(entry))


def _shared_lines(previous: Version, version: Version, names: pd.Series, states: RowLocations) -> int:
    """How many lines `previous` has, if this version starts with just those. Otherwise 0."""
    same_parts = previous.manifest.settings.get("parts") == version.manifest.settings["parts"]
    if not same_parts or previous.state != "whole" or previous.damage() or previous.altered(everything=True):
        return 0
    old_names, old_states = _lines(PublishedRows(previous))
    count = len(old_names)
    same = old_names.equals(names[:count]) and np.array_equal(old_states.records, states.records[:count])
    return count if same else 0


def _write_parts(parts: list[Path], names: pd.Series, states: RowLocations) -> None:
    import datasets

    datasets.disable_progress_bars()
    videos, distinct = pd.factorize(names)
    order = np.argsort(videos, kind="stable")
    ends = np.cumsum([len(part) for part in np.array_split(np.arange(len(distinct)), len(parts))])
    for part, lines in zip(parts, np.split(order, np.searchsorted(videos[order], ends[:-1])), strict=True):
        _write_arrow(scratch := part.with_suffix(".arrow"), names.iloc[lines], states[lines], SCHEMA)
        shards = None if len(lines) else 1  # an empty part would otherwise get no data file, and not load
        datasets.Dataset.from_file(str(scratch)).save_to_disk(part, num_shards=shards)
        scratch.unlink()


def _add_to_parts(previous: Path, parts: list[Path], names: pd.Series, states: RowLocations) -> None:
    """Link the old data files. A video's new captions join its part, and new videos the smallest parts."""
    homes: dict[str, int] = {}
    for number, part in enumerate(parts):
        part.mkdir()
        for file in (previous / part.name).iterdir():
            if file.name.startswith("data-"):
                link_or_copy(file, part / file.name)
                with pa.memory_map(str(file)) as source:
                    table = pa.ipc.open_stream(source).read_all()
                    schema = table.schema
                    homes |= dict.fromkeys(table["video_file"].to_pylist(), number)
            elif file.name in ("state.json", "dataset_info.json"):
                shutil.copyfile(file, part / file.name)
    sizes = np.bincount(list(homes.values()), minlength=len(parts))
    for name in names.unique():
        if name not in homes:
            homes[name] = int(sizes.argmin())
            sizes[homes[name]] += 1
    for number, lines in names.groupby(names.map(homes)).indices.items():
        state = read_json(file := parts[number] / "state.json")
        name = f"data-added-{len(state['_data_files']):05d}.arrow"
        _write_arrow(parts[number] / name, names.iloc[lines], states[lines], schema)
        state["_data_files"].append({"filename": name})
        # `datasets` names the results that it caches by this.
        state["_fingerprint"] = digest(
            state["_fingerprint"], names.iloc[lines].tolist(), states[lines].records
        )
        file.write_text(json.dumps(state, indent=2))


def _write_arrow(file: Path, names: pd.Series, states: RowLocations, schema: pa.Schema) -> None:
    with pa.ipc.new_stream(str(file), schema) as writer:
        for span, ragged in _ragged(states):
            writer.write_batch(pa.record_batch([names.iloc[span].tolist(), ragged], schema=schema))


def _ragged(states: RowLocations) -> Iterator[tuple[slice, pa.Array]]:
    for span in states.spans(states.blocks[0].row_bytes):
        rows = states[span].read()
        values, lengths = rows["text_latent_states"], rows["length"]
        tokens = values[np.arange(values.shape[1]) < lengths[:, None]]
        vectors = pa.ListArray.from_arrays(np.arange(len(tokens) + 1) * tokens.shape[1], tokens.reshape(-1))
        yield span, pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), vectors)
