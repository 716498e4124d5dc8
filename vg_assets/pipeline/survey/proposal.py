"""A dataset's settings while they are worked out, with what its files look like under them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vg_assets.captions.options import CaptionOptions
from vg_assets.config import parse_config
from vg_assets.extract.compute import Compute
from vg_assets.media.requests import Probe
from vg_assets.pipeline.survey.sample import Sample
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.sources.files import Folder
from vg_assets.sources.locations import is_remote
from vg_assets.stages.read import read_rows, split_names
from vg_assets.stages.split import Split
from vg_assets.store.keys import digest
from vg_assets.store.store import Store

READ_WITH = {*CaptionOptions.model_fields, "media", "splits", "captions"}


@dataclass
class Proposal:
    config_file: Path
    name: str
    settings: dict[str, Any]
    """As they will be written. They start as what the user gave."""
    caption_files: list[str]
    others: list[tuple[DatasetConfig, dict[str, Any]]]
    """The datasets that the config has already, each with its settings as they are written."""
    scratch: Store
    notes: list[str] = field(default_factory=list)
    """What was chosen, and why."""
    kept: set[str] = field(default_factory=set)
    """The settings that must stay equal to another dataset's."""
    lacks_captions: bool = False
    """Whether the user has no captions, and gave no default."""
    _samples: dict[str, list[Sample]] = field(default_factory=dict)

    @cached_property
    def media(self) -> str:
        media = self.settings["media"]
        return (
            media if is_remote(media) else str((self.config_file.parent / Path(media).expanduser()).resolve())
        )

    @cached_property
    def files(self) -> list[str]:
        return Folder(self.media, self.scratch.downloads).names()

    def dataset(self, **changes: Any) -> DatasetConfig:
        return parse_config({"datasets": {self.name: self.settings | changes}}, self.config_file).datasets[
            self.name
        ]

    def samples(self, **changes: Any) -> list[Sample]:
        """One for each split. The files are read again only for settings that change which rows there are."""
        dataset = self.dataset(**changes)
        key = digest(
            dataset.media_kind, bool(dataset.captioner), dataset.model_dump(mode="json", include=READ_WITH)
        )
        if key not in self._samples:
            splits = [
                Split(self.config_file, self.name, dataset, name, self.scratch, Compute())
                for name in split_names(dataset, self.scratch)
            ]
            self._samples[key] = [Sample(read_rows(split), split) for split in splits]
        return self._samples[key]

    def clips(self, **changes: Any) -> list[Probe]:
        """The sampled clips of every split."""
        return [clip for sample in self.samples(**changes) for clip in sample.clips]
