"""WebDataset shards: tar files of one bucket each, and `shards.json`, which lists them."""

import io
import json
import os
import shutil
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, ClassVar

import numpy as np

from vg_assets.exports.format import File, Format, text_file
from vg_assets.exports.rows import unpadded
from vg_assets.store.blocks import Rows

SHARD_BYTES, SHARD_ROWS = 1_000_000_000, 10_000
WRITE_AHEAD_BYTES = 8 << 20
MOST_SMALL_SHARDS = 8
"""A bucket's shards that are less than half full are packed anew when there are more than this."""
LIST, EMPTY_PROMPT, EMPTY_STRING = "shards.json", "empty_prompt.npz", "empty_string.pth"


class WebDataset(Format):
    takes_url: ClassVar = True

    def files(self, earlier_groups: list[tuple[str, ...]]) -> Iterator[File]:
        rows, shards = self.rows, []
        index = rows.published.index
        self._columns = index.drop(
            columns=[each.row_column for each in rows.version.manifest.features], errors="ignore"
        )
        cells = self._columns.itertuples(index=False, name=None)
        names = list(self._columns)
        lines = {
            self.key(stem, names, values, rows.clip_key(line), rows.text_key(line)): line
            for line, (stem, values) in enumerate(zip(rows.stems, cells, strict=True))
        }
        for bucket, members in self._group(lines, earlier_groups):
            key = self.key(members)
            name = f"{bucket or 'rows'}/{key}.tar"
            shards.append({"path": name, "bucket": bucket, "rows": len(members)})
            yield File(
                name, key, partial(self._write_shard, [lines[each] for each in members]), members=members
            )
        if rows.buckets[0] and rows.text_key(0):
            key = self.key([each.fingerprint for each in rows.entries(0) if each.inputs == "caption"])
            yield File(EMPTY_PROMPT, key, self._write_empty_prompt)
        manifest = rows.version.manifest
        if facts := manifest.files.get(EMPTY_STRING):
            yield File(
                EMPTY_STRING,
                self.key(facts.sha256),
                partial(shutil.copyfile, rows.version.path / EMPTY_STRING),
            )
        summary = manifest.model_dump(include={"dataset", "split", "version", "recipe", "rows", "data_dim"})
        yield text_file(LIST, json.dumps(summary | {"shards": shards}, indent=2) + "\n", editable=False)

    def _group(
        self, lines: dict[str, int], earlier: list[tuple[str, ...]]
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Earlier shards whose rows are all unchanged stay. The other rows are shuffled, by key, into new ones."""
        keys, kept = defaultdict(set), defaultdict(list)
        for key, line in lines.items():
            keys[self.rows.buckets[line]].add(key)
        for members in earlier:
            if all(key in lines for key in members):
                kept[self.rows.buckets[lines[members[0]]]].append(members)
        for bucket, rest in sorted(keys.items()):
            entries = self.rows.entries(lines[min(rest)])
            row_bytes = sum(tensor.row_bytes for entry in entries for tensor in entry.tensors.values())
            most = min(max(SHARD_BYTES // row_bytes, 1), SHARD_ROWS)
            full = [members for members in kept[bucket] if 2 * len(members) >= most]
            shards = full if len(kept[bucket]) - len(full) > MOST_SMALL_SHARDS else kept[bucket]
            new = sorted(rest.difference(*shards))
            count = -(-len(new) // most)
            shards += [tuple(new[first::count]) for first in range(count)]
            yield from ((bucket, members) for members in sorted(shards))

    def _write_shard(self, lines: list[int], path: Path) -> None:
        rows, sent = self.rows, 0
        with path.open("wb") as file:
            for line in lines:
                stem = rows.stems[line]
                _add(file, f"{stem}.json", json.dumps(self._columns.iloc[line].to_dict()).encode())
                _add(file, f"{stem}.txt", rows.captions[line].encode())
                tensors = rows.clip_tensors(line, everything=True) | rows.text_tensors(line)
                for name, tensor in self._without_padding(line, tensors).items():
                    header = io.BytesIO()
                    np.lib.format.write_array_header_1_0(
                        header, np.lib.format.header_data_from_array_1_0(tensor)
                    )
                    _add(
                        file, f"{stem}.{name}.npy", header.getvalue(), tensor.reshape(-1).view(np.uint8).data
                    )
                if file.tell() - sent > WRITE_AHEAD_BYTES and hasattr(os, "posix_fadvise"):
                    # Starts the disk on this part now, and not only at the final sync.
                    os.posix_fadvise(file.fileno(), sent, 0, os.POSIX_FADV_DONTNEED)
                    sent = file.tell()
            file.write(bytes(2 * tarfile.BLOCKSIZE))

    def _write_empty_prompt(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, **self._without_padding(0, self.rows.empty_prompt_tensors()))

    def _without_padding(self, line: int, tensors: Rows) -> Rows:
        entries = self.rows.entries(line)
        padded = {name for entry in entries for name, tensor in entry.tensors.items() if tensor.zero_padded}
        return {name: unpadded(tensor) if name in padded else tensor for name, tensor in tensors.items()}

    def instructions(self) -> str:
        scheme, is_url, _ = self.target.partition("://")
        opener = (
            f"  wds.gopen_schemes[{scheme!r}] = lambda url, *_, **__: fsspec.open(url).open()\n"
            if is_url
            else ""
        )
        return (
            "Read it with the webdataset package. A shard has rows of one bucket.\n\n"
            "  import fsspec, json, webdataset as wds\n"
            f"  root = {self.target!r}\n{opener}"
            f"  shards = json.load(fsspec.open(root + '/{LIST}').open())['shards']\n"
            "  urls = [root + '/' + shard['path'] for shard in shards]\n"
            "  dataset = wds.WebDataset(urls, shardshuffle=100, nodesplitter=wds.split_by_node).decode()"
        )


def _add(file: IO[bytes], name: str, *parts: bytes | memoryview) -> None:
    """One member of a tar file. `TarFile.addfile` would copy each tensor twice more."""
    member = tarfile.TarInfo(name)
    member.size = sum(map(len, parts))
    file.writelines([member.tobuf(), *parts, bytes(-member.size % tarfile.BLOCKSIZE)])
