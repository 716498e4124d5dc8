"""The `captioner` stage: a caption for each row that has none."""

import logging
from contextlib import suppress
from typing import Any

import pandas as pd

from vg_assets.encoders.weights import NotDownloaded, find_weights
from vg_assets.errors import NotComputed, Reason, VgAssetsError
from vg_assets.extract.frames_worker import CAPTIONER_FILES, CaptionWorker, EndpointWorker, LocalModel
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.footage.stored import TRIED_AGAIN, show_frames
from vg_assets.stages.split import Split
from vg_assets.stages.stage import Stage
from vg_assets.stages.table import Column, Columns, RowTable

log = logging.getLogger(__name__)

_DECIDING = {"prompt", "frames", "size", "max_tokens"}
"""With the model, the settings that decide a caption. A server that moves to another `url` gives the same ones."""


class CaptionStage(Stage):
    asset = "captioner"
    description = "One row is a clip with its own caption, or with one that the captioner wrote."

    def applies(self, dataset: DatasetConfig) -> bool:
        return dataset.captioner is not None

    def uses_gpu(self, dataset: DatasetConfig) -> bool:
        return bool(dataset.captioner and not dataset.captioner.url)

    def columns(self, dataset: DatasetConfig) -> Columns:
        return {"caption_model": Column(str, "The model that wrote the caption; empty for one of your own.")}

    def settings(self, dataset: DatasetConfig) -> Any:
        assert dataset.captioner
        own = dataset.captioner.model_dump(include={"model", *_DECIDING}), self.uses_gpu(dataset)
        return [*own, dataset.default_caption, dataset.prompt_prefix, dataset.recipe_settings()]

    def other_inputs(self, split: Split) -> Any:
        hashes = []
        if self.uses_gpu(split.dataset):
            with suppress(VgAssetsError):  # `run` says so, if any row needs the model
                hashes = _weight_hashes(split, download=False)
        return [split.dataset.requests(""), hashes]

    def run(self, table: RowTable, split: Split) -> RowTable:
        dataset, rows = split.dataset, table.rows.assign(caption_model="")
        assert dataset.captioner
        wanted = rows[table.good & (rows["caption"] == "")]
        found = _captions(table, wanted[wanted["frames"] > 0], split).reindex(wanted.index)
        found = found.fillna({"reason": Reason.NO_VIDEO.value, "detail": "the captioner needs a picture"})
        written, rest = found[found["reason"] == ""], found[found["reason"] != ""]
        rows.loc[written.index, "caption"] = dataset.prompt_prefix + written["caption"].astype(str)
        rows.loc[written.index, "caption_model"] = _model_name(dataset.captioner.model)
        may_change = bool(rest["reason"].isin(TRIED_AGAIN).any())
        if dataset.default_caption and len(silent := rest[rest["reason"] == Reason.NO_CAPTION]):
            log.warning(
                "%s: %s rows get default_caption for now: %s", split, len(silent), silent["detail"].iloc[0]
            )
            rows.loc[silent.index, "caption"] = dataset.prompt_prefix + dataset.default_caption
            rest = rest.drop(silent.index)
        for name in ("reason", "detail"):
            rows.loc[rest.index, name] = rest[name].astype(str)
        return table.with_rows(rows, self.columns(dataset), provisional=may_change)


def _model_name(source: str) -> str:
    """A folder goes by its name, so that moving the project makes no new version."""
    return source.rstrip("/").rpartition("/")[2] if source.startswith("/") else source


def _weight_hashes(split: Split, *, download: bool) -> list[str]:
    assert split.dataset.captioner
    try:
        weights = find_weights(split.dataset.captioner.model, CAPTIONER_FILES, download=download)
    except NotDownloaded as absent:
        raise NotComputed(f"{absent}; a build downloads it and writes captions") from None
    except VgAssetsError as error:
        raise VgAssetsError(str(error).replace("`models:`", "`captioner:`")) from None
    return split.store.weight_hashes(weights.files)


def _captions(table: RowTable, rows: pd.DataFrame, split: Split) -> pd.DataFrame:
    settings = split.dataset.captioner
    assert settings
    if rows.empty:
        return pd.DataFrame(columns=["reason", "detail", "caption"])
    hashes = [] if settings.url else _weight_hashes(split, download=split.computes)
    worker, model = (
        (EndpointWorker, settings) if settings.url else (CaptionWorker, LocalModel(settings, hashes))
    )
    identity = [hashes or settings.model, settings.model_dump(include=_DECIDING)]
    return show_frames(
        table,
        split,
        rows,
        worker,
        model,
        identity=identity,
        frames=settings.frames,
        size=settings.size,
        value="caption",
    )
