"""Hashes and probes a split's files, except those that the store remembers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS
from vg_assets.extract.backlog import Backlog
from vg_assets.extract.compute import Compute
from vg_assets.extract.dispatch import working
from vg_assets.extract.index_worker import IndexWorker
from vg_assets.extract.progress import Progress
from vg_assets.extract.tasks import Cut, IndexJob, Source
from vg_assets.media.requests import PROBE_VERSION, Probe
from vg_assets.sources.locations import redact
from vg_assets.store.store import Store

FILES_A_WORKER = 1000


def cut_of(start: float, end: float) -> Cut:
    return (float(start) if start > 0 else None, None if np.isnan(end) else float(end))


def cut_text(cut: Cut) -> str:
    """Part of a row's key, so it never changes. A whole file adds nothing to its hash."""
    return "" if cut == (None, None) else f"[{cut[0] or 0.0!r},{cut[1]!r}]"


def examine(clips: pd.DataFrame, store: Store, compute: Compute, label: str) -> pd.DataFrame:
    """For each clip, in order: `content`, the fields of its Probe, and `reason` and `detail` if it has none."""
    hashes, probes = store.ledger("files", "path"), store.ledger(f"probes-{PROBE_VERSION}", "content", "cut")
    empty = pd.DataFrame([vars(Probe()) | dict.fromkeys(("reason", "detail", "content", "cut"), "")]).iloc[:0]
    known_hashes, known_probes = hashes.read(), probes.read()
    table = clips.assign(content="")
    if known_hashes is not None:
        table = clips.merge(known_hashes, "left", ["path", "stamp"]).fillna({"content": ""})
    known_probes = empty if known_probes is None else known_probes
    # By position and not by a join, whose gaps would turn 64-bit timestamps into floats.
    places = pd.Index(known_probes["content"] + known_probes["cut"]).get_indexer(
        table["content"] + table["cut"]
    )
    if (places >= 0).all():
        return known_probes.iloc[places].reset_index(drop=True)

    unknown = table[places < 0].drop_duplicates(["location", "cut"])
    files = unknown["location"].nunique()
    fresh, progress = [], Progress(f"{label} clip_index", files, "files")
    backlog = Backlog([((), _jobs(unknown))], files)
    with working(IndexWorker, backlog, compute, store, most_workers=1 + files // FILES_A_WORKER) as done:
        for task, result in done:
            entries = result.probes + [
                {"source": job.source, "content": "", "cut": cut, "reason": reason.value, "detail": detail}
                for job, reason, detail, _ in result.failures
                for cut in job.cuts
            ]
            fresh.append(batch := pd.DataFrame(map(_flat, entries)))
            settled = batch[batch["settled"] & (batch["content"] != "")]
            hashes.append(settled[["path", "stamp", "content"]].drop_duplicates("path"))
            probes.append(batch.loc[~batch["reason"].isin(TRANSIENT_REASONS), empty.columns])
            progress.advance(len(task.jobs))
    found = pd.concat(fresh, ignore_index=True)
    new_places = pd.Index(found["location"] + "\0" + found["cut"]).get_indexer(
        table["location"] + "\0" + table["cut"]
    )
    everything = pd.concat([known_probes, found[empty.columns]], ignore_index=True)
    return everything.iloc[np.where(places >= 0, places, len(known_probes) + new_places)].reset_index(
        drop=True
    )


def _jobs(clips: pd.DataFrame) -> Iterator[IndexJob]:
    """One job a file, so that a long video with many cuts is hashed once."""
    job = None
    columns = ["location", "stamp", "size", "content", "start", "end"]
    for location, stamp, size, content, start, end in clips.sort_values("location")[columns].itertuples(
        index=False
    ):
        if job is None or job.source.location != location:
            if job:
                yield job
            job = IndexJob(Source(location, stamp, int(size)), content, [])
        job.cuts.append(cut_of(start, end))
    if job:
        yield job


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    source = entry.pop("source")
    where = {"location": source.location, "path": redact(source.location), "stamp": source.stamp}
    return vars(Probe()) | {"settled": False} | entry | where | {"cut": cut_text(entry["cut"])}
