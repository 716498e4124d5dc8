"""One split's build: the loop above the stages. It alone repeats a stage, when a later one finds a fault."""

import logging
import time
from dataclasses import dataclass, replace
from functools import cached_property

from vg_assets.config import Config
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.changes import record_build, setup_of
from vg_assets.pipeline.owner import claim
from vg_assets.pipeline.tables import Tables
from vg_assets.stages import checks
from vg_assets.stages.audit.early import EarlyAudit
from vg_assets.stages.audit.stage import RoundingFault, audit_lines, fall_back
from vg_assets.stages.encode.features import Features
from vg_assets.stages.encode.stage import Tally, encode
from vg_assets.stages.publish.draft import Draft, draft, kept_version
from vg_assets.stages.publish.shrink import shrink_faults
from vg_assets.stages.publish.stage import RevokedRows, check_published_files, stage_version
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable
from vg_assets.store.compaction import tidy
from vg_assets.store.disk import read_json, write_json
from vg_assets.store.gc import pack_old_versions
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import Version

log = logging.getLogger(__name__)

BUILT = "built-from.json"
"""In a split's `work`: the last build's `sources` and `table`, as digests, and its `version`."""
MOST_TRIES = 8


@dataclass(frozen=True)
class Outcome:
    version: Version
    previous: Version | None

    @property
    def changed(self) -> bool:
        return self.previous is None or self.previous.name != self.version.name


class Build:
    def __init__(
        self, split: Split, *, download: bool = True, run_id: str = "", allow_shrink: bool = False
    ) -> None:
        self.split, self._run_id, self._allow_shrink = split, run_id, allow_shrink
        self._setup = setup_of(split)  # now, since a checkpoint may be replaced during the build
        self.tables, self.features, self.tally = (
            Tables(split, run_id),
            Features(split, download=download),
            Tally(),
        )

    @classmethod
    def of(
        cls, config: Config, dataset: str, split: str, *, download: bool = True, computes: bool = True
    ) -> "Build":
        return cls(replace(Split.of(config, dataset, split), computes=computes), download=download)

    def sibling(self, name: str) -> Tables:
        """Another split of the dataset, as its sources are now."""
        return Tables(replace(self.split, name=name), self._run_id)

    @property
    def asset_groups(self) -> list[tuple[str, ...]]:
        """The assets that are encoded together: those of text, then those of media."""
        return [group for group in (self.split.dataset.text_assets, self.split.dataset.media_assets) if group]

    def begin(self) -> None:
        """Before any step that writes."""
        self.split.dataset.layout.require_packages()
        self.split.store.open()
        claim(self.split)

    def run(self) -> Outcome:
        """Every stage, without Dagster."""
        with self.split.store.in_run():
            for assets in self.asset_groups:
                self.encode(assets)
            return self.publish()

    @cached_property
    def trainer_notes(self) -> list[str]:
        """Logged before a split's first version is encoded, while there is time to act on them."""
        table = self.tables.selected
        notes = (
            [] if self.split.folder.last() else self.split.dataset.trainer_notes(table.rows["id"][table.good])
        )
        for note in notes:
            log.warning("%s: %s", self.split, note)
        return notes

    def shrink_faults(self, table: RowTable) -> list[str]:
        built, current = read_json(self.split.folder.work / BUILT) or {}, self.split.folder.current()
        is_built = current and [built.get("table"), built.get("version")] == [table.digest, current.name]
        return [] if self._allow_shrink or is_built else shrink_faults(table, self.split)

    def encode(self, assets: tuple[str, ...]) -> None:
        """`assets` are all of text or all of media."""
        self.begin()
        tidy(self.split.store)
        with self.split.store.in_use():
            table, _ = self.tables.selected, self.trainer_notes
            while True:
                try:
                    return encode(table, self.features, assets, self.tally, EarlyAudit(table, self.split))
                except RoundingFault as fault:
                    self._recover(fault)

    def publish(self) -> Outcome:
        self.begin()
        tidy(self.split.store)
        for _ in range(MOST_TRIES):
            try:
                outcome = self._publish_once()
                break
            except (RoundingFault, RevokedRows) as fault:
                self._recover(fault)
            for assets in self.asset_groups:
                self.encode(assets)
        else:
            raise VgAssetsError(
                f"Rows of {self.split} are damaged again each time they are written. Check the disk."
            )
        tidy(self.split.store)
        if keep := self.split.dataset.keep_versions:
            for name in pack_old_versions(self.split.store, self.split.folder, keep - 1).packed:
                log.info("Packed %s", name)
        return outcome

    def _recover(self, fault: RoundingFault | RevokedRows) -> None:
        note = fall_back(fault) if isinstance(fault, RoundingFault) else str(fault)
        self.tally.notes.append(note)
        log.warning("%s: %s", self.split, note)

    def _publish_once(self) -> Outcome:
        store, folder = self.split.store, self.split.folder
        with store.in_use():
            selected = self.tables.selected
        with store.publishing():
            folder.copy_manifests()
            check_published_files(selected, self.features)
            wanted, previous = draft(selected, self.features), folder.current()
            checks.require(self.split, self.shrink_faults(wanted.table))
            version = kept_version(self.split, wanted) or self._new_version(wanted, previous)
            if previous is None or previous.name != version.name:
                folder.make_current(version)
            built = {
                "sources": self.tables.sources_digest,
                "table": wanted.table.digest,
                "version": version.name,
            }
            write_json(folder.work / BUILT, built)
            record_build(self.split, self.tables.source, selected, self._setup, version)
        return Outcome(version, previous)

    def _new_version(self, wanted: Draft, previous: Version | None) -> Version:
        with stage_version(wanted, self.features, self.tally) as staged:
            started, manifest = time.monotonic(), staged.version.manifest
            results = audit_lines(
                PublishedRows(staged.version), staged.new_lines, wanted.table, self.features
            )
            self.tally.seconds["audit"] = time.monotonic() - started
            # Rows from an earlier version have had their audit.
            results = (previous.manifest.audit if previous else {}) | results
            manifest.audit = {
                asset: results[asset] for asset in self.split.dataset.assets if asset in results
            }
            manifest.notes, manifest.seconds = self.tally.notes, dict(self.tally.seconds)
            manifest.dagster_run = self._run_id
            return self.split.folder.add(staged.version)
