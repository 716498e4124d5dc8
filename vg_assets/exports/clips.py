"""The frames that the VAE saw, as H.264 clips with `.txt` captions, for trainers that encode videos themselves."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.exports.format import File, Format, text_file
from vg_assets.exports.rows import PIXELS, ExportRows
from vg_assets.extract.pools import usable_cores
from vg_assets.extract.readers import ReaderPool
from vg_assets.extract.tasks import ClipJob
from vg_assets.media.requests import FramesByStride, FramesByTime, Request, Resize, StereoSound
from vg_assets.pipeline.tables import Tables
from vg_assets.recipes import find_recipe
from vg_assets.recipes.video import VIDEO, VideoConfig
from vg_assets.stages.footage.cuts import CutStage
from vg_assets.stages.probe.stage import ProbeStage
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable

QUALITY = 12
"""x264's CRF. The clips will be encoded by a VAE, so the loss should be far below what an eye sees."""
SAMPLE_RATE = 48_000


class Clips(Format):
    def __init__(self, split: Split, rows: ExportRows, target: str) -> None:
        super().__init__(split, rows, target)
        decoders = split.compute.decode_workers or usable_cores()
        self._readers = ReaderPool(decoders, split.store.downloads, split.compute.decode_timeout_seconds)
        self._lock = Lock()

    @classmethod
    def suits(cls, recipe: str) -> bool:
        return issubclass(find_recipe(recipe), VideoConfig)

    def files(self, earlier_groups: list[tuple[str, ...]]) -> Iterator[File]:
        rows, target = self.rows, Path(self.target)
        if target.is_relative_to(self.split.dataset.media) and not target.is_relative_to(
            self.split.store.output
        ):
            raise VgAssetsError(
                f"{target} is inside the dataset's media, so the next build would read them as new clips. "
                "Give another folder with --to."
            )
        self._sources = rows.published.rows[["clip_key", "path", "frames", "fps"]]
        for line, (stem, clip_key) in enumerate(zip(rows.stems, self._sources["clip_key"], strict=True)):
            entry = next(each for each in rows.entries(line) if each.asset == VIDEO)
            suffix = ".png" if rows.shape(line).frames == 1 else ".mp4"
            key = self.key(clip_key, entry.input, entry.decoder_version, bool(rows.has_sound[line]))
            yield File(stem + suffix, key, partial(self._write, line, entry.input or {}))
            yield text_file(f"{stem}.txt", rows.captions[line])

    def _write(self, line: int, stored_request: dict[str, Any], path: Path) -> None:
        from PIL import Image

        from vg_assets.media.write import write_video

        fields: dict[str, Any] = stored_request | {"resize": Resize(**stored_request["resize"])}
        request = FramesByTime(**fields) if "fps" in fields else FramesByStride(**fields)
        count, is_stored = self.rows.shape(line).frames, self.rows.has(PIXELS)
        fps = self._fps(line, request)
        requests: list[Request] = [] if is_stored else [request]
        if self.rows.has_sound[line] and count > 1:
            requests.append(StereoSound(SAMPLE_RATE, count / fps))
        arrays = self._decode(line, requests) if requests else []
        frames = self.rows.pixels(line) if is_stored else arrays.pop(0)
        if count == 1:
            Image.fromarray(frames[0]).save(path)
        else:
            write_video(path, frames, fps, arrays[0] if arrays else None, SAMPLE_RATE, quality=QUALITY)

    def _fps(self, line: int, request: FramesByTime | FramesByStride) -> float:
        """The rate at which the clip plays at its own speed."""
        if isinstance(request, FramesByTime):
            return request.fps
        source = self._sources.iloc[line]
        return source["fps"] / request.choose(source["frames"]).step

    def _decode(self, line: int, requests: list[Request]) -> list[np.ndarray]:
        try:
            return self._readers.decode([self._job(line)], requests)(0)[0]
        except Rejection as rejection:
            raise self._cannot_export(line, str(rejection)) from None

    def _job(self, line: int) -> ClipJob:
        with self._lock:
            table, places = self._table
        if (place := places.get(self._sources["clip_key"].iloc[line])) is None:
            raise self._cannot_export(line, "since the version was built, it has changed or left the dataset")
        return next(table.jobs(np.array([place])))

    @cached_property
    def _table(self) -> tuple[RowTable, dict[str, int]]:
        """The sources as they are now. A clip is found by its content and its cut, wherever it has moved."""
        last = CutStage if CutStage().applies(self.split.dataset) else ProbeStage  # later stages load models
        table = Tables(self.split).of(last.asset)
        return table, {key: place for place, key in enumerate(table.rows["clip_key"].tolist())}

    def _cannot_export(self, line: int, cause: str) -> VgAssetsError:
        clip, path = self.rows.published.index["id"].iloc[line], self._sources["path"].iloc[line]
        return VgAssetsError(
            f"Cannot export the clip {clip!r} of {self.rows} from {path}: {cause}. "
            "Put it back, or build again and export the new version."
        )

    def instructions(self) -> str:
        sizes = ", ".join("x".join(map(str, shape)) for shape in self.rows.shapes)
        return (
            f"Give the trainer this folder of clips with .txt captions:\n\n  {self.target}\n\n"
            f"So that it does not cut or scale them again, give it their frames x height x width: {sizes}."
        )

    def close(self) -> None:
        self._readers.close()
