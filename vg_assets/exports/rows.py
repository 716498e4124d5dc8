"""A version's rows as trainers want them: named, checked, and with normalized latents."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.exports.names import file_stems
from vg_assets.store.blocks import Block, Rows, checksums
from vg_assets.store.keys import digest
from vg_assets.store.manifest import FeatureEntry
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import Version

PIXELS = "video"


class Shape(NamedTuple):
    frames: int
    height: int
    width: int


class _Feature(NamedTuple):
    entry: FeatureEntry
    block: Block
    records: np.ndarray


class ExportRows:
    """A `line` is a line of the version's index."""

    def __init__(self, version: Version) -> None:
        version.require_whole()
        if altered := version.altered():
            raise VgAssetsError(
                f"{version.path / altered[0]} has changed. Run `vg-assets build` to repair the set."
            )
        self.version, self.published = version, PublishedRows(version)
        self.settings, self.reader = version.manifest.settings, version.manifest.reader
        index = self.published.index
        self.captions: list[str] = self.published.captions.tolist()
        self.stems = file_stems(index["id"])
        entries = version.manifest.features
        self.buckets: list[str] = (
            index["bucket"].tolist() if any(entry.bucket for entry in entries) else [""] * len(index)
        )
        self._rows = {
            entry.row_column: index[entry.row_column].to_numpy(int) if entry.row_column else range(len(index))
            for entry in {entry.row_column: entry for entry in entries}.values()
        }
        features = [_Feature(entry, block := version.block(entry), block.records()) for entry in entries]
        self._features = {
            bucket: [each for each in features if each.entry.bucket in ("", bucket)]
            for bucket in dict.fromkeys(self.buckets)
        }
        self._reader_digest = digest(self.reader)

    def __str__(self) -> str:
        manifest = self.version.manifest
        return f"{manifest.dataset}/{manifest.split} {manifest.version}"

    def __len__(self) -> int:
        return len(self.stems)

    def has(self, tensor: str) -> bool:
        return any(tensor in entry.tensors for entry in self.version.manifest.features)

    def shape(self, line: int) -> Shape:
        return _shape(self.buckets[line])

    @cached_property
    def shapes(self) -> list[Shape]:
        return [_shape(bucket) for bucket in self._features]

    @cached_property
    def has_sound(self) -> np.ndarray:
        """For each line: the set is one with sound, and the clip's file has a sound track."""
        return (self.published.rows["sample_rate"] > 0).to_numpy() & self.has("audio_mean")

    def entries(self, line: int) -> list[FeatureEntry]:
        return [feature.entry for feature in self._features[self.buckets[line]]]

    def clip_key(self, line: int) -> str:
        """Changes when `clip_tensors` does."""
        return self._reader_digest + self._key(line, of_caption=False)

    def text_key(self, line: int) -> str:
        return self._key(line, of_caption=True)

    def text_tensors(self, line: int) -> Rows:
        return self._read(line, self._of(line, of_caption=True))

    def empty_prompt_tensors(self) -> Rows:
        """The video recipes keep the empty prompt in row 0."""
        features = self._of(0, of_caption=True)
        return {name: row for each in features for name, row in self._read_row(each, 0).items()}

    def pixels(self, line: int) -> np.ndarray:
        features = self._of(line, of_caption=False)
        return self._read(line, [each for each in features if PIXELS in each.entry.tensors])[PIXELS]

    def clip_tensors(self, line: int, *, everything: bool = False) -> Rows:
        """A video VAE's `mean` becomes `latent`, `audio_mean` becomes `audio_latent`, and `image_mean` becomes the
        whole condition, `image_latent`.

        `everything` adds `latent_std` and the stored pixels.
        """
        features = self._of(line, of_caption=False)
        found = self._read(
            line, [each for each in features if everything or PIXELS not in each.entry.tensors]
        )
        if not self.buckets[line]:
            return found
        found["latent"] = latent = self._normalized(found.pop("mean"), "shift", "scale")
        if (std := found.pop("std", None)) is not None and everything:
            found["latent_std"] = np.multiply(std, self._by_channel("scale"), out=std)
        if missing := -latent.shape[1] % self.reader.get("latent_frame_multiple", 1):
            for name in found.keys() & {"latent", "latent_std"}:
                found[name] = np.pad(found[name], ((0, 0), (missing, 0), (0, 0), (0, 0)), "edge")
        if "audio_mean" in found:
            found["audio_latent"] = self._normalized(found.pop("audio_mean"), "audio_shift", "audio_scale")
        if "image_mean" in found:
            found.pop("image_std", None)
            image = self._normalized(found.pop("image_mean"), "shift", "image_scale")
            mask = self.reader.get("image_mask_channels", 0)
            found["image_latent"] = condition = np.zeros(
                (mask + len(image), *found["latent"].shape[1:]), np.float32
            )
            condition[:mask, 0] = 1
            condition[mask:, : image.shape[1]] = image
        return found

    def _by_channel(self, name: str) -> np.ndarray:
        """To go with C x F x H x W or, where each band has its own number, with C x T x bands."""
        values = np.asarray(self.reader[name], np.float32)
        return values[:, None, None, None] if values.ndim == 1 else values[:, None]

    def _normalized(self, mean: np.ndarray, shift: str, scale: str) -> np.ndarray:
        mean -= self._by_channel(shift)
        mean *= self._by_channel(scale)
        return mean

    def _of(self, line: int, *, of_caption: bool) -> list[_Feature]:
        features = self._features[self.buckets[line]]
        return [each for each in features if (each.entry.inputs == "caption") == of_caption]

    def _key(self, line: int, *, of_caption: bool) -> str:
        return "".join(
            f"{entry.fingerprint}{records['checksum'][self._rows[entry.row_column][line]]:016x}"
            for entry, _, records in self._of(line, of_caption=of_caption)
        )

    def _read(self, line: int, features: list[_Feature]) -> Rows:
        found: Rows = {}
        for feature in features:
            found |= self._read_row(feature, int(self._rows[feature.entry.row_column][line]))
        return found

    def _read_row(self, feature: _Feature, row: int) -> Rows:
        read = feature.block.read(row)
        if checksums(read)[0] != feature.records["checksum"][row]:
            raise VgAssetsError(
                f"Row {row} of {feature.entry.asset} in {self} is damaged. "
                "Run `vg-assets verify`, then `vg-assets build`, and export again."
            )
        return {name: tensor[0, ...] for name, tensor in read.items()}


def _shape(bucket: str) -> Shape:
    return Shape(*map(int, bucket.split("x")))


def unpadded(states: np.ndarray) -> np.ndarray:
    """Without the rows of zeros at either end."""
    used = np.flatnonzero(states.reshape(len(states), -1).view(np.uint8).max(axis=1))
    return states[used[0] : used[-1] + 1] if len(used) else states[:0]
