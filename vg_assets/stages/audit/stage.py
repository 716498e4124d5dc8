"""Computes a sample of a version's rows again, from the source files in plain float32, and compares."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.extract.backlog import Backlog
from vg_assets.extract.dispatch import working
from vg_assets.extract.encode_worker import EncodeWorker
from vg_assets.extract.producers import step_down
from vg_assets.extract.tasks import Feature, Finding, Task, TaskResult, TextJob
from vg_assets.stages.encode.features import Features
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable, release_memory
from vg_assets.store.keys import digest
from vg_assets.store.locations import RowLocations
from vg_assets.store.manifest import AuditResult, FeatureEntry
from vg_assets.store.published import PublishedRows

Names = dict[bytes, str]
"""What to call each audited row, by its key."""
FEWEST_ROWS, MOST_ROWS, ROWS_A_SAMPLE = 3, 64, 400


class AuditFailed(VgAssetsError):
    pass


class RoundingFault(Exception):
    """A path is too far from float32 on some card, with these weights."""

    def __init__(self, feature: Feature, findings: list[Finding], names: Names) -> None:
        wrong = [finding for finding in findings if finding.blamed]
        error = max(finding.error for finding in wrong)
        fault = f"is {error:.1e} from float32" if np.isfinite(error) else "overflows"
        where = ", ".join(names[finding.key] for finding in wrong)
        self.feature, self.blamed = feature, sorted({each.blamed for each in findings if each.blamed})
        paths = " and ".join(f"{each.path} on {each.card}" for each in self.blamed)
        super().__init__(f"{feature.asset} in reduced precision ({paths}) {fault} at {where}")


def fall_back(fault: RoundingFault) -> str:
    """Step down the cards at fault. Returns a note for the user."""
    for producer in fault.blamed:
        step_down(fault.feature.stored, producer, str(fault))
    return f"{fault}, so that card takes the next path down and that path's rows are computed again."


def judge(split: Split, task: Task, result: TaskResult, names: Names) -> float:
    """The largest error of an audit task, if it passes. Otherwise the shards at fault are invalidated."""
    assert task.audited is not None
    (feature,) = task.features
    if not result.findings:
        detail = result.failures[0].detail
        raise AuditFailed(f"{split} {feature.asset}: no sampled row could be computed again ({detail}).")
    worst = max(finding.error for finding in result.findings)
    if any(finding.blamed for finding in result.findings):
        raise RoundingFault(feature, result.findings, names)
    if wrong := [finding.key for finding in result.findings if finding.error > feature.spec.audit_limit]:
        origins = task.audited.records["origin"][np.isin(task.audited.records["key"], wrong)]
        for block in [*task.audited.blocks, *feature.stored.shards()]:
            records = block.records()
            feature.stored.revoke(records[np.isin(records["origin"], origins)])
        raise AuditFailed(
            f"{split} {feature.asset} fails the audit at {', '.join(names[key] for key in wrong)}: the stored rows "
            f"differ from a fresh float32 computation by up to {worst:.1e}, and the limit is "
            f"{feature.spec.audit_limit:.0e}. The next build computes them, and the rows written with them, again."
        )
    return worst


def sample_size(rows: int) -> int:
    return max(FEWEST_ROWS, min(MOST_ROWS, rows // ROWS_A_SAMPLE))


def audit_lines(
    published: PublishedRows,
    candidates: list[np.ndarray],
    table: RowTable,
    features: Features,
    size: int | None = None,
    on_fault: Callable[[AuditFailed | RoundingFault], None] | None = None,
) -> dict[str, AuditResult]:
    """Audit a sample of each feature's `candidates`, which are lines of `index.tsv`. On one worker, a model at a time.

    The first fault is raised, unless `on_fault` takes it.
    """
    split, backlog = features.split, Backlog()
    names: Names = {}
    results: dict[str, AuditResult] = {}
    tasks = list(audit_tasks(published, candidates, table, features, size))
    for task, own in tasks:
        backlog.add(task)
        names |= own
    if not tasks:
        return {}
    release_memory()
    audited = tuple(task.features[0] for task, _ in tasks)
    with working(EncodeWorker, backlog, split.compute, split.store, audited, most_workers=1) as done:
        for task, result in done:
            try:
                error = judge(split, task, result, names)
            except (AuditFailed, RoundingFault) as fault:
                if not on_fault:
                    raise
                on_fault(fault)
                continue
            (feature,) = task.features
            whole = results.setdefault(
                feature.asset, AuditResult(rows=0, error=0.0, limit=feature.spec.audit_limit)
            )
            whole.rows, whole.error = whole.rows + len(result.findings), max(whole.error, error)
    return results


def audit_tasks(
    published: PublishedRows,
    candidates: list[np.ndarray],
    table: RowTable,
    features: Features,
    size: int | None,
) -> Iterator[tuple[Task, Names]]:
    """Inputs come from what `index.tsv` says and tensors from the same place, as a trainer pairs them."""
    for entry, lines in zip(published.version.manifest.features, candidates, strict=True):
        if not len(lines):
            continue
        block, keys = published.version.block(entry), published.keys(entry)
        lines = np.sort(lines[np.unique(keys[lines], return_index=True)[1]])
        random = np.random.default_rng(int(digest(block.records()["origin"]), 16))
        count = min(len(lines), size or sample_size(len(lines)))
        # The last row is always among them: a shift that starts anywhere shows there.
        lines = np.append(np.sort(random.choice(lines[:-1], count - 1, replace=False)), lines[-1])
        jobs = _jobs(published, entry, lines, keys[lines], table, features.split)
        stored = RowLocations.in_block(block, published.block_rows(entry)[lines])
        task = Task((features.get(entry.asset, entry.bucket),), jobs, stored)
        yield task, dict(zip((job.key for job in jobs), published.index["id"].iloc[lines], strict=True))


def _jobs(
    published: PublishedRows,
    entry: FeatureEntry,
    lines: np.ndarray,
    keys: np.ndarray,
    table: RowTable,
    split: Split,
) -> list[Any]:
    wanted = published.lines.iloc[lines]
    if entry.inputs == "caption":
        return list(map(TextJob, keys.tolist(), wanted["caption"]))
    columns = ["id", "clip_key", "caption"] if entry.inputs == "both" else ["id", "clip_key"]
    sources = (
        table.rows.loc[table.rows["id"].isin(wanted["id"]), columns].reset_index().drop_duplicates(columns)
    )
    found = wanted[columns].merge(sources, "left")
    if (lost := found["index"].isna()).any():
        ids = ", ".join(found["id"][lost])
        raise AuditFailed(f"{split} {entry.asset}: the rows of {ids} are not those of their media files.")
    return list(table.jobs(found["index"].to_numpy(int), keys))
