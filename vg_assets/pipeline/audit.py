"""Computes a sample of a version's rows again, from the source files in plain float32, and compares."""

import logging
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import VgAssetsError
from vg_assets.extract.backlog import Backlog
from vg_assets.extract.dispatch import working
from vg_assets.extract.encode_worker import EncodeWorker
from vg_assets.extract.tasks import Feature, Finding, Task, TaskResult, TextJob
from vg_assets.pipeline.build import Build, caption_keys
from vg_assets.pipeline.features import FALLBACK
from vg_assets.pipeline.tables import PublishedRows
from vg_assets.recipes.dataset import TEXT
from vg_assets.store.disk import write_json
from vg_assets.store.features import published_block
from vg_assets.store.keys import digest
from vg_assets.store.locations import RowLocations

log = logging.getLogger(__name__)

FEWEST_ROWS, MOST_ROWS, ROWS_A_SAMPLE = 3, 64, 400


class AuditFailed(VgAssetsError):
    pass


class RoundingFault(Exception):
    """A feature's reduced precision is too far from float32 on these weights."""

    def __init__(self, feature: Feature, findings: list[Finding], names: dict[bytes, str]) -> None:
        wrong = [finding for finding in findings if finding.rounding]
        error = max(finding.error for finding in wrong)
        fault = f"is {error:.1e} from float32" if np.isfinite(error) else "overflows"
        where = ", ".join(names[finding.key] for finding in wrong)
        super().__init__(f"{feature.asset} in reduced precision {fault} at {where}")
        self.feature = feature


def fall_back(build: Build, fault: RoundingFault) -> None:
    write_json(fault.feature.stored.folder / FALLBACK, {"why": str(fault)})
    build.forget_features()
    build.notes.append(note := f"{fault}, so it starts again in float32.")
    log.warning("%s: %s", build, note)


def judge(build: Build, task: Task, result: TaskResult, names: dict[bytes, str]) -> float:
    """The largest error of an audit task, if it passes. Otherwise the shards at fault are withdrawn."""
    assert task.audited is not None
    (feature,) = task.features
    if not result.findings:
        detail = result.failures[0].detail
        raise AuditFailed(f"{build} {feature.asset}: no sampled row could be computed again ({detail}).")
    worst = max(finding.error for finding in result.findings)
    if any(finding.rounding for finding in result.findings):
        raise RoundingFault(feature, result.findings, names)
    if wrong := [finding.key for finding in result.findings if finding.error > feature.spec.audit_limit]:
        origins = task.audited.records["origin"][np.isin(task.audited.records["key"], wrong)]
        for block in [*task.audited.blocks, *feature.stored.shards()]:
            records = block.records()
            feature.stored.revoke(records[np.isin(records["origin"], origins)])
        raise AuditFailed(
            f"{build} {feature.asset} fails the audit at {', '.join(names[key] for key in wrong)}: the stored rows "
            f"differ from a fresh float32 computation by up to {worst:.1e}, and the limit is "
            f"{feature.spec.audit_limit:.0e}. The next build computes them, and the rows written with them, again."
        )
    return worst


def sample_size(rows: int) -> int:
    return max(FEWEST_ROWS, min(MOST_ROWS, rows // ROWS_A_SAMPLE))


def audit_tasks(
    build: Build, published: PublishedRows, candidates: list[np.ndarray], size: int | None = None
) -> Iterator[tuple[Task, dict[bytes, str]]]:
    """A task for each of the version's features, from its `candidates` among the lines of `index.tsv`.

    Inputs come from what `index.tsv` says and tensors from the same place, as a trainer pairs them.
    """
    for entry, lines in zip(published.version.manifest["features"], candidates, strict=True):
        block, block_rows = published_block(published.version, entry), published.block_rows(entry)
        lines = lines[np.unique(published.keys(entry)[lines], return_index=True)[1]]
        if not len(lines):
            continue
        random = np.random.default_rng(int(digest(block.records()["origin"]), 16))
        count = min(len(lines), size or sample_size(len(lines)))
        # The last row is always among them: a shift that starts anywhere shows there.
        lines = np.sort(lines)
        lines = np.append(np.sort(random.choice(lines[:-1], count - 1, replace=False)), lines[-1])
        jobs = _jobs(build, published, entry, lines)
        places = RowLocations.in_block(block, block_rows[lines])
        task = Task((build.feature(entry["asset"], entry["bucket"]),), jobs, places)
        yield task, dict(zip((job.key for job in jobs), published.index["id"].iloc[lines], strict=True))


def _jobs(build: Build, published: PublishedRows, entry: dict[str, Any], lines: np.ndarray) -> list[Any]:
    if entry["asset"] == TEXT:
        captions = published.captions.iloc[lines]
        return list(map(TextJob, caption_keys(captions).tolist(), captions))
    wanted = pd.DataFrame({"id": published.index["id"], "clip_key": published.rows["clip_key"]}).iloc[lines]
    sources = build.index.rows[["id", "clip_key"]].reset_index().drop_duplicates(["id", "clip_key"])
    found = wanted.merge(sources, "left")
    if (lost := found["index"].isna()).any():
        ids = ", ".join(found["id"][lost])
        raise AuditFailed(f"{build} {entry['asset']}: the rows of {ids} are not those of their media files.")
    return list(build.index.jobs(found["index"].to_numpy(int)))


def run_audit(
    build: Build, tasks: list[tuple[Task, dict[bytes, str]]]
) -> Generator[tuple[Task, TaskResult, dict[bytes, str]]]:
    """On one worker, a model at a time."""
    if not tasks:
        return
    backlog = Backlog()
    for task, _ in tasks:
        backlog.add(task)
    names = {task.features[0].fingerprint: names for task, names in tasks}
    features = tuple(task.features[0] for task, _ in tasks)
    with working(EncodeWorker, backlog, build.compute, build.store, features, most_workers=1) as done:
        for task, result in done:
            yield task, result, names[task.features[0].fingerprint]


def add_result(results: dict[str, Any], task: Task, result: TaskResult, error: float) -> None:
    """Gather an asset's buckets into one entry: the rows audited, the largest error and the limit."""
    (feature,) = task.features
    entry = results.setdefault(feature.asset, {"rows": 0, "error": 0.0, "limit": feature.spec.audit_limit})
    entry.update(rows=entry["rows"] + len(result.findings), error=max(entry["error"], error))
