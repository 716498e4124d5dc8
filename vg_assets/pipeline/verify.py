"""Checks a published version against its checksums and against its sources."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.pipeline import contract
from vg_assets.pipeline.audit import (
    AuditFailed,
    RoundingFault,
    add_result,
    audit_tasks,
    fall_back,
    judge,
    run_audit,
)
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.draft import altered
from vg_assets.pipeline.features import changes
from vg_assets.pipeline.tables import PublishedRows
from vg_assets.store.features import FeatureStore, published_block
from vg_assets.store.version import Version

SAMPLE_ROWS = 8


@dataclass
class Verdict:
    faults: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """Where the sources or the config have moved on. Such rows cannot be audited."""
    audit: dict[str, Any] = field(default_factory=dict)


def verify(build: Build, version: Version, sample_rows: int = SAMPLE_ROWS) -> Verdict:
    """Rows found wrong are withdrawn from reuse, so that the next build replaces them."""
    with build.store.in_use():
        verdict = Verdict(version.damage())
        if verdict.faults:
            return verdict
        published = PublishedRows(version)
        verdict.faults += [
            f"{name} does not match its checksum." for name in altered(version, everything=True)
        ]
        try:
            if faults := contract.length_faults(version):
                verdict.faults += faults
                return verdict
            for entry in version.manifest["features"]:
                verdict.faults += _block_faults(build, published, entry)
        except (ValueError, KeyError, OSError):
            if not verdict.faults:  # otherwise an altered table is why it cannot be read
                raise
        if not verdict.faults:
            _audit(build, published, sample_rows, verdict)
        return verdict


def _block_faults(build: Build, published: PublishedRows, entry: dict[str, Any]) -> list[str]:
    block, rows, ids = (
        published_block(published.version, entry),
        published.block_rows(entry),
        published.index["id"],
    )
    records, faults = block.records(), []
    if len(damaged := block.damaged_rows()):
        FeatureStore(build.store, entry["fingerprint"], block.tensors).revoke(records[damaged])
        where = contract.listed(ids[np.isin(rows, damaged)]) or "the empty prompt"
        faults.append(f"{entry['asset']} does not match its checksums at {where}.")
    if (misplaced := (rows >= 0) & (records["key"][rows] != published.keys(entry))).any():
        faults.append(f"{entry['asset']} holds another row's features at {contract.listed(ids[misplaced])}.")
    return faults


def _audit(build: Build, published: PublishedRows, sample_rows: int, verdict: Verdict) -> None:
    def lines(ids: pd.Series, captions: pd.Series, keys: pd.Series) -> pd.Series:
        return ids + "\0" + captions + "\0" + keys

    now, ids = build.index.rows, published.index["id"]
    then = lines(ids, published.captions, published.rows["clip_key"])
    fresh = then.isin(lines(now["id"], now["caption"], now["clip_key"])).to_numpy()
    if not fresh.all():
        verdict.outdated.append(
            f"The caption or the file has changed, or is gone, at {contract.listed(ids[~fresh])}."
        )
    candidates = []
    for entry in published.version.manifest["features"]:
        asset = entry["asset"]
        differences = (
            changes(entry, build.feature(asset, entry["bucket"]).description)
            if asset in build.assets
            else ["removed"]
        )
        if differences:
            verdict.outdated.append(
                f"{asset} is not what the config now asks for ({'; '.join(differences)})."
            )
        candidates.append(np.flatnonzero(fresh & (published.block_rows(entry) >= 0) & (not differences)))
    with closing(run_audit(build, list(audit_tasks(build, published, candidates, sample_rows)))) as audits:
        for task, result, names in audits:
            try:
                add_result(verdict.audit, task, result, judge(build, task, result, names))
            except AuditFailed as failed:
                verdict.faults.append(str(failed))
            except RoundingFault as fault:
                fall_back(build, fault)
                verdict.faults.append(f"{fault}. The next build computes it in float32.")
