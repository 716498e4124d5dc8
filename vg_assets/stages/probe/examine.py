"""Hashes and probes a split's files, except those that the store remembers."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS
from vg_assets.extract.backlog import Backlog
from vg_assets.extract.dispatch import working
from vg_assets.extract.index_worker import IndexWorker
from vg_assets.extract.progress import Progress
from vg_assets.extract.tasks import Cut, IndexJob
from vg_assets.media.requests import PROBE_VERSION, Probe
from vg_assets.sources.locations import redact
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable, cut_of

FILES_A_WORKER = 1000
_NOTHING = vars(Probe()) | dict.fromkeys(("reason", "detail", "content", "cut"), "")


def cut_text(cut: Cut) -> str:
    """Part of a row's key, so it never changes. A whole file adds nothing to its hash."""
    return "" if cut == (None, None) else f"[{cut[0] or 0.0!r},{cut[1]!r}]"


def cut_texts(rows: pd.DataFrame) -> pd.Series:
    is_cut, texts = (rows["start"] > 0) | rows["end"].notna(), pd.Series("", rows.index, str)
    texts[is_cut] = [cut_text(cut_of(*cut)) for cut in rows.loc[is_cut, ["start", "end"]].to_numpy()]
    return texts


def examine(clips: pd.DataFrame, table: RowTable, split: Split) -> tuple[pd.DataFrame, bool]:
    """For each of these rows: `content`, `stamp`, `size`, its Probe's fields, and `reason` and `detail`.

    Also whether every file was old enough for its stamp to stand for its content.
    """
    hashes = split.store.ledger("files", "path")
    probes = split.store.ledger(f"probes-{PROBE_VERSION}", "content", "cut")
    clips = _with_known_content(
        clips[["path", "stamp", "size", "start", "end", "reason", "detail"]], hashes.read()
    )
    clips["cut"] = cut_texts(clips)
    known = pd.concat([probes.read(), pd.DataFrame([_NOTHING])], ignore_index=True)[list(_NOTHING)]
    # By position and not by a join, whose gaps would turn 64-bit timestamps into floats. -1 is the blank row.
    places = pd.Index(known["content"] + known["cut"])[:-1].get_indexer(clips["content"] + clips["cut"])
    is_unreached = (places < 0) & (clips["reason"] != "").to_numpy()
    is_new, is_settled = (places < 0) & ~is_unreached, True
    if is_new.any():
        unknown = clips[is_new].drop_duplicates(["path", "cut"])
        files = unknown["path"].nunique()
        batches, progress = [], Progress(f"{split} clip_index", files, "files")
        backlog = Backlog([((), _jobs(unknown, table))], files)
        most = 1 + files // FILES_A_WORKER
        with working(IndexWorker, backlog, split.compute, split.store, most_workers=most) as done:
            for task, result in done:
                entries = result.probes + [
                    {"source": job.source, "cut": cut, "reason": reason.value, "detail": detail}
                    for job, reason, detail, _ in result.failures
                    for cut in job.cuts
                ]
                batches.append(batch := pd.DataFrame(map(_flat, entries)))
                settled = batch[batch["settled"] & (batch["content"] != "")]
                hashes.append(settled[["path", "stamp", "content"]].drop_duplicates("path"))
                probes.append(batch.loc[~batch["reason"].isin(TRANSIENT_REASONS), list(_NOTHING)])
                progress.advance(len(task.jobs))
        fresh = pd.concat(batches, ignore_index=True)
        names = pd.Index(fresh["path"] + "\0" + fresh["cut"])
        places[is_new] = names.get_indexer((clips["path"] + "\0" + clips["cut"])[is_new])
        places[~is_new & (places >= 0)] += len(fresh)
        known, is_settled = pd.concat([fresh[list(_NOTHING)], known]), bool(fresh["settled"].all())
    found = known.iloc[places].set_axis(clips.index).assign(stamp=clips["stamp"], size=clips["size"])
    found.loc[is_unreached, ["reason", "detail"]] = clips.loc[is_unreached, ["reason", "detail"]]
    return found, is_settled


def _with_known_content(clips: pd.DataFrame, hashes: pd.DataFrame | None) -> pd.DataFrame:
    """A file that cannot be reached now has no stamp, and is taken to be as it was last seen."""
    if hashes is None:
        return clips.assign(content="")
    last = hashes.set_index("path").reindex(clips["path"]).set_axis(clips.index).fillna("")
    stamps = clips["stamp"].where(clips["stamp"] != "", last["stamp"])
    return clips.assign(stamp=stamps, content=last["content"].where(last["stamp"] == stamps, ""))


def _jobs(clips: pd.DataFrame, table: RowTable) -> Iterator[IndexJob]:
    """One job a file, so that a long video with many cuts is hashed once."""
    job, last = None, None
    columns = ["path", "stamp", "size", "content", "start", "end"]
    for path, stamp, size, content, start, end in clips.sort_values("path")[columns].itertuples(index=False):
        if job is None or path != last:
            if job:
                yield job
            job, last = IndexJob(table.source(path, stamp, size), content, []), path
        job.cuts.append(cut_of(start, end))
    if job:
        yield job


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    source = entry.pop("source")
    where = {"path": redact(source.location), "stamp": source.stamp, "cut": cut_text(entry["cut"])}
    return _NOTHING | {"settled": False} | entry | where
