"""Makes the files of previews. This is the part that decodes clips and loads models."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vg_assets.errors import TRANSIENT_REASONS, Rejection, VgAssetsError
from vg_assets.extract.pools import usable_cores
from vg_assets.extract.readers import ReaderPool
from vg_assets.extract.tasks import ClipJob
from vg_assets.media.requests import FramesByStride, FramesByTime, Probe, Request, Resize, Sound
from vg_assets.media.write import write_audio, write_video
from vg_assets.pipeline.build import Build
from vg_assets.review import pictures
from vg_assets.review.choice import Preview, media_entries, stored_latents
from vg_assets.review.decoder import AUDIO, VIDEO, LatentDecoder, has_decoder, same_feature, shortfall
from vg_assets.review.files import OUTLIER, row_file
from vg_assets.review.usage import requests_of, used_span
from vg_assets.store.published import PublishedRows

STRIP_REQUEST = FramesByStride(
    pictures.STRIP_FRAMES, Resize(pictures.STRIP_HEIGHT, pictures.STRIP_FRAME_WIDTH, "cover")
)
LONGEST_GLANCE_SECONDS = 10
SLOWEST_FPS, FASTEST_FPS = 8.0, 30.0
"""For frames spread over a clip. The grid runs at the fastest rate for as long as the slowest clip lasts."""


class Renderer:
    """Writes into `folder`. What cannot be shown becomes a note on its preview."""

    def __init__(self, build: Build, published: PublishedRows, folder: Path) -> None:
        self._build, self._published, self._folder = build, published, folder
        self._decoder = LatentDecoder(build.split.compute, build.split.store.output)

    def render(self, previews: list[Preview]) -> None:
        if self._build.split.dataset.preview_latents_only:
            return self._save_latents(previews)
        clips = self._decode(previews)
        for outlier, _, inputs in (clip for clip in clips if clip[0].distance is not None):
            with _noting("No picture", outlier):
                request, array = inputs[""]
                write = pictures.write_strip if isinstance(request, FramesByTime) else pictures.write_waveform
                write(self._path(outlier, OUTLIER, ".jpg"), array)
        clips = [clip for clip in clips if clip[0].distance is None]
        try:
            if VIDEO not in self._build.split.dataset.assets:
                for preview, _, inputs in clips:
                    with _noting("No preview", preview):
                        self._show_inputs(preview, inputs)
            elif clips:
                with _noting("No preview", *(preview for preview, *_ in clips)):
                    self._show_videos(clips)
        finally:
            self._decoder.close()

    def _path(self, preview: Preview, kind: str, suffix: str) -> Path:
        (self._folder / kind).mkdir(exist_ok=True)
        return self._folder / preview.add_file(kind, suffix)

    def _decode(self, previews: list[Preview]) -> list[tuple[Preview, Probe, dict[str, tuple[Request, Any]]]]:
        """For each clip that can be read: by asset, what its encoder asked for and the array that it got."""
        build, started, clips = self._build, [], []
        decoders = min(build.split.compute.decode_workers or usable_cores(), len(previews))
        pool = ReaderPool(decoders, build.split.store.downloads, build.split.compute.decode_timeout_seconds)
        with closing(pool):
            for preview in previews:
                with _noting("No preview", preview):
                    job = self._job(preview)
                    requests = (
                        self._requests(preview) if preview.distance is None else self._glance(preview, job)
                    )
                    started.append((preview, job, requests, pool.decode([job], list(requests.values()))))
            for preview, job, requests, wait in started:
                with _noting("No preview", preview):
                    pairs = zip(requests.values(), wait(0)[0], strict=True)
                    clips.append((preview, job.probe, dict(zip(requests, pairs, strict=True))))
        return clips

    def _job(self, preview: Preview) -> ClipJob:
        table = self._build.tables.selected
        if not len(rows := np.flatnonzero(table.rows["clip_key"] == preview.clip_key)):
            raise VgAssetsError("its source file is gone, or has changed since this version was built")
        return next(table.jobs(rows[:1]))

    def _glance(self, outlier: Preview, job: ClipJob) -> dict[str, Request]:
        """A few frames or, where the latents are of sound alone, that sound."""
        requests = list(requests_of(self._published.version.manifest, outlier.bucket))
        has_picture = any(isinstance(each, FramesByTime | FramesByStride) for each in requests)
        if not has_picture:
            return {"": requests[0]}
        seconds = max(used_span(each, job.probe.frames, job.probe.fps)[1] for each in requests)
        seconds = min(seconds, job.probe.video_seconds, LONGEST_GLANCE_SECONDS)
        count = 1 if job.probe.frames == 1 else pictures.STRIP_FRAMES
        return {
            "": FramesByTime(
                count, pictures.STRIP_FRAMES / seconds, pictures.shrunk(job.probe, pictures.STRIP_FRAME_WIDTH)
            )
        }

    def _requests(self, preview: Preview) -> dict[str, Request]:
        requests = {}
        for entry in media_entries(self._published, preview):
            asset = entry.asset
            if VIDEO in self._build.split.dataset.assets and asset != VIDEO:
                continue
            if request := same_feature(self._build.features, entry).spec.request():
                requests[asset] = request
        return requests or {"": STRIP_REQUEST}

    def _show_inputs(self, preview: Preview, inputs: dict[str, tuple[Request, Any]]) -> None:
        """Each encoder's frames play with the sound, so that a fault in their timing can be heard."""
        sounds = [(array, each.sample_rate) for each, array in inputs.values() if isinstance(each, Sound)]
        for asset, (request, array) in inputs.items():
            if isinstance(request, Sound):
                write_audio(self._path(preview, asset, ".flac"), array, request.sample_rate)
                continue
            if not preview.file_of(pictures.STRIP):
                pictures.write_strip(self._path(preview, pictures.STRIP, ".jpg"), array)
            if asset:
                fps = request.fps if isinstance(request, FramesByTime) else SLOWEST_FPS
                write_video(self._path(preview, asset, ".mp4"), array, fps, *(sounds[0] if sounds else ()))
        if AUDIO in inputs and has_decoder(feature := self._build.features.get(AUDIO)):
            with _noting("No mel spectrogram", preview):
                mean = stored_latents(self._published, preview)[AUDIO]
                true, decoded = self._decoder.mels(feature, inputs[AUDIO][1], mean)
                pictures.write_mel(self._path(preview, pictures.MEL, ".jpg"), true, true)
                pictures.write_mel(self._path(preview, pictures.MEL_RECONSTRUCTION, ".jpg"), decoded, true)

    def _show_videos(self, clips: list[tuple[Preview, Probe, dict[str, tuple[Request, Any]]]]) -> None:
        import torch

        from vg_assets.review.log_video import log_video

        previews, inputs, rates = [], [], []
        for preview, probe, decoded in clips:
            request, frames = decoded.pop(VIDEO)
            pictures.write_strip(self._path(preview, pictures.STRIP, ".jpg"), frames)
            previews.append(preview)
            # Half precision holds all 256 levels, in half the memory.
            inputs.append(torch.from_numpy(frames).movedim(-1, 0).half().div_(127.5).sub_(1))
            rates.append(_rate(request, probe))
        columns = {"inputs": inputs}
        with _noting("No reconstruction", *previews):
            if reconstructions := self._reconstruct(previews, inputs):
                columns["reconstructions"] = reconstructions
        captions = [preview.caption for preview in previews]
        log_video(
            self._folder, captions, inputs=inputs, reconstructions=columns.get("reconstructions"), fps=rates
        )
        for kind in columns:
            # `log_video` numbered only the clips that could be read.
            for number, preview in reversed(list(enumerate(previews))):
                written = self._folder / row_file(kind, number, ".mp4")
                written.rename(self._path(preview, kind, ".mp4"))

    def _reconstruct(self, previews: list[Preview], inputs: list[Any]) -> list[Any]:
        """Of every preview or of none, from the stored latents."""
        features = [self._build.features.get(VIDEO, preview.bucket) for preview in previews]
        if not has_decoder(features[0]):
            return []
        frames = self._decoder.affordable_frames(features[0], [clip.shape[1:] for clip in inputs])
        for preview, clip in zip(previews, inputs, strict=True):
            if frames < clip.shape[1]:
                preview.notes.append(shortfall(frames))
        return [
            self._decoder.video(
                feature, stored_latents(self._published, preview)[VIDEO], frames, clip.shape[1]
            )
            for preview, feature, clip in zip(previews, features, inputs, strict=True)
            if frames
        ]

    def _save_latents(self, previews: list[Preview]) -> None:
        latents = [row for each in previews for row in stored_latents(self._published, each).values()]
        if len(latents) == len(previews):
            from vg_assets.review.log_video import log_video

            captions = [preview.caption for preview in previews]
            one_shape = len({row.shape for row in latents}) == 1
            batch = np.stack(latents) if one_shape else latents
            log_video(self._folder, captions, latents=batch, only_log_video_latents=True)


def _rate(request: Request, probe: Probe) -> float:
    if isinstance(request, FramesByStride):
        return min(max(probe.fps / request.choose(probe.frames).step, SLOWEST_FPS), FASTEST_FPS)
    assert isinstance(request, FramesByTime)
    return request.fps


@contextmanager
def _noting(what: str, *previews: Preview) -> Iterator[None]:
    """The set is published already, so neither a source nor a user's encoder may fail the build now."""
    finished = [len(preview.files) for preview in previews]
    try:
        yield
    except Exception as error:
        is_ours = isinstance(error, Rejection | VgAssetsError)
        cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
        for preview, count in zip(previews, finished, strict=True):
            del preview.files[count:]
            preview.notes.append(f"{what}: {cause.rstrip('.')}.")
            preview.try_again |= not isinstance(error, Rejection) or error.reason in TRANSIENT_REASONS
