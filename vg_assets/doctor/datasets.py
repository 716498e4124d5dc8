"""Examines each dataset of a config, and works out how long its encoders will take."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from vg_assets.config import Config
from vg_assets.doctor.encoders import EncoderReport, examine_encoder
from vg_assets.doctor.file_system import FileSystemReport
from vg_assets.encoders.networks.cards import card_name
from vg_assets.errors import VgAssetsError
from vg_assets.extract.pools import local_devices, usable_cores, worker_config
from vg_assets.recipes.dataset import MAIN_SPLIT
from vg_assets.stages.encode.features import Features
from vg_assets.stages.read import read_rows, split_names
from vg_assets.stages.split import Split
from vg_assets.store.store import Store

log = logging.getLogger(__name__)

EXAMPLE_ROWS = 100_000


@dataclass
class DatasetReport:
    """`hours` is the encoders' time for all `rows` on this machine's `devices`, with nothing stored yet."""

    dataset: str
    recipe: str
    devices: dict[str, int]
    rows: int = EXAMPLE_ROWS
    hours: float | None = None
    assets: list[EncoderReport] = field(default_factory=list)
    file_system: FileSystemReport | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def has_faults(self) -> bool:
        return any(each.fault for each in self.assets) or bool(self.file_system and self.file_system.faults)


def examine_dataset(config: Config, name: str, *, count_rows: bool = True) -> DatasetReport:
    """Each model of card is tried once. A dataset with buckets is tried at its first shape."""
    dataset, compute = config.datasets[name], config.compute
    cards = {device: card_name(device) for device in local_devices(compute)}
    report = DatasetReport(name, dataset.recipe, dict(Counter(cards.values())))
    if compute.ray:
        report.notes.append("This tries only this machine. Run it on a node of the Ray cluster too.")
    features = Features(Split.of(config, name, next(iter(dataset.splits), MAIN_SPLIT)))
    for card, device in {card: device for device, card in reversed(cards.items())}.items():
        worker = worker_config(compute, config.output, device, usable_cores() // len(cards))
        for asset in dataset.assets:
            log.info("%s: trying %s on %s", name, asset, card)
            try:
                report.assets.append(examine_encoder(features.get(asset), worker))
            except VgAssetsError as error:
                report.assets.append(EncoderReport(asset, card, fault=str(error)))
    captions = EXAMPLE_ROWS
    try:
        if count_rows:
            report.rows, captions = _count_rows(config, name)
    except (VgAssetsError, OSError) as error:
        report.notes.append(f"The rows could not be counted, so the hours are for an example. {error}")
    if not report.has_faults:
        counts = {
            asset: captions if asset in dataset.text_assets else report.rows for asset in dataset.assets
        }
        report.hours = hours(report.assets, counts, report.devices)
    return report


def hours(assets: list[EncoderReport], rows: dict[str, int], devices: dict[str, int]) -> float:
    """The devices share the rows by their speed."""
    alone = dict.fromkeys(devices, 0.0)
    for each in assets:
        alone[each.card] += (each.seconds or 0) * rows[each.asset] / 3600
    return 1 / sum(devices[card] / own for card, own in alone.items()) if all(alone.values()) else 0.0


def _count_rows(config: Config, name: str) -> tuple[int, int]:
    """The rows that have a media file, and their distinct captions. No media file is opened."""
    dataset, rows, captions = config.datasets[name], 0, set()
    for split in split_names(dataset, Store(config.output)):
        if split not in dataset.holdout:  # its rows come out of another split
            table = read_rows(Split.of(config, name, split))
            rows += int(table.good.sum())
            captions.update(table.rows["caption"][table.good])
    return rows, len(captions)
