"""Checks a published version against its checksums and against its sources."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from vg_assets.errors import NotComputed, listed
from vg_assets.pipeline.tables import Tables
from vg_assets.stages import checks
from vg_assets.stages.audit.stage import AuditFailed, RoundingFault, audit_lines, fall_back
from vg_assets.stages.encode.features import Features, changes
from vg_assets.store.features import FeatureStore
from vg_assets.store.manifest import AuditResult, FeatureEntry
from vg_assets.store.published import PublishedRows
from vg_assets.store.store import Store
from vg_assets.store.version import Version

SAMPLE_ROWS = 8


@dataclass
class Verdict:
    faults: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """Where the sources or the config have moved on. Such rows cannot be audited."""
    audit: dict[str, AuditResult] = field(default_factory=dict)


def verify(version: Version, tables: Tables, features: Features, sample_rows: int = SAMPLE_ROWS) -> Verdict:
    """Rows found wrong are invalidated, so that the next build replaces them."""
    with features.split.store.in_use():
        verdict = Verdict(byte_faults(version, features.split.store))
        if not verdict.faults:
            _audit(PublishedRows(version), tables, features, sample_rows, verdict)
        return verdict


def byte_faults(version: Version, store: Store | None = None) -> list[str]:
    """This needs only the version's own folder."""
    if version.state != "whole":
        version.require_whole()
    if faults := version.damage():
        return faults
    faults = [f"{name} does not match its checksum." for name in version.altered(everything=True)]
    try:
        if wrong_lengths := checks.length_faults(version):
            return faults + wrong_lengths
        published = PublishedRows(version)
        for entry in version.manifest.features:
            faults += _block_faults(published, entry, store)
    except (ValueError, KeyError, IndexError, OSError):
        if not faults:  # otherwise an altered table is why it cannot be read
            raise
    return faults


def _block_faults(published: PublishedRows, entry: FeatureEntry, store: Store | None) -> list[str]:
    block, rows, ids = published.version.block(entry), published.block_rows(entry), published.index["id"]
    records, faults = block.records(), []
    if len(damaged := block.damaged_rows()):
        if store:
            FeatureStore(store, entry.fingerprint, block.tensors).revoke(records[damaged])
        where = listed(ids[np.isin(rows, damaged)]) or "the empty prompt"
        faults.append(f"{entry.asset} does not match its checksums at {where}.")
    if (misplaced := (rows >= 0) & (records["key"][rows] != published.keys(entry))).any():
        faults.append(f"{entry.asset} has another row's features at {listed(ids[misplaced])}.")
    return faults


def _line_hashes(lines: pd.DataFrame) -> pd.Series:
    columns = (lines[name] for name in ("id", "caption", "clip_key"))
    return pd.Series(np.fromiter(map(hash, zip(*columns, strict=True)), np.int64))


def _audit(
    published: PublishedRows, tables: Tables, features: Features, sample_rows: int, verdict: Verdict
) -> None:
    try:
        table, assets = tables.selected, features.split.dataset.assets
    except NotComputed as pending:
        verdict.outdated.append(f"No row was audited, since {pending}.")
        return
    fresh = _line_hashes(published.lines).isin(_line_hashes(table.rows)).to_numpy()
    if not fresh.all():
        ids = listed(published.index["id"][~fresh])
        verdict.outdated.append(f"The caption or the file has changed, or is gone, at {ids}.")
    candidates = []
    for entry in published.version.manifest.features:
        differences, same_key = ["removed"], fresh
        if entry.asset in assets:
            feature = features.get(entry.asset, entry.bucket)
            differences = changes(entry.identity, feature.description)
            if entry.inputs != "clip" and not differences:
                same_key = published.keys(entry) == features.keys(feature, published.lines)[0]
                differences = [] if same_key.all() else [f"a fix changes {(~same_key).sum():,} of its rows"]
        if differences:
            verdict.outdated.append(
                f"{entry.asset} is not what the config now asks for ({'; '.join(differences)})."
            )
        candidates.append(np.flatnonzero(fresh & (published.block_rows(entry) >= 0) & (not differences)))

    def note(fault: AuditFailed | RoundingFault) -> None:
        if isinstance(fault, RoundingFault):
            fall_back(fault)
            verdict.faults.append(f"{fault}. The next build computes those rows again, one path down.")
        else:
            verdict.faults.append(str(fault))

    verdict.audit = audit_lines(published, candidates, table, features, sample_rows, note)
