"""How two versions of a split differ, and why."""

from dataclasses import dataclass, field

import numpy as np

from vg_assets.stages.encode.features import changes
from vg_assets.store.published import PublishedRows, pair_lines
from vg_assets.store.version import Version


@dataclass
class Difference:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    recomputed: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By asset and then by cause, the ids whose row of that feature is another."""
    other: list[str] = field(default_factory=list)

    def lines(self) -> list[tuple[str, list[str]]]:
        found = [("added", self.added), ("removed", self.removed)]
        for asset, causes in self.recomputed.items():
            found += [(f"{asset} recomputed ({cause})", ids) for cause, ids in causes.items()]
        return [(what, ids) for what, ids in found if ids] + [(what, []) for what in self.other]


def compare_versions(old: Version, new: Version) -> Difference:
    if PublishedRows(old).is_damaged or PublishedRows(new).is_damaged:
        return Difference(other=["one of the two is damaged, so their rows cannot be compared"])
    before, after = PublishedRows(old).lines, (published := PublishedRows(new)).lines
    places = pair_lines(before, after, ["id", "caption"], ["id"])
    paired = places >= 0
    difference = Difference(after["id"][~paired].tolist(), before["id"].drop(places[paired]).tolist())
    pairs, earlier = after[paired], before.iloc[places[paired]].set_axis(after.index[paired])
    edited, replaced = (pairs[name] != earlier[name] for name in ("caption", "clip_key"))

    for entry in new.manifest.features:
        asset, bucket = entry.asset, entry.bucket
        own = (published.block_rows(entry) >= 0)[paired]
        if not (old_entry := old.manifest.entry(asset, bucket)):
            causes = {f"new bucket {bucket}" if bucket else "new feature": pairs["id"][own]}
        elif settings := changes(old_entry.identity, entry.identity):
            causes = {"; ".join(settings): pairs["id"][own]}
        else:
            causes = {
                "caption changed": pairs["id"][own & edited & (entry.inputs != "clip")],
                "file or cut changed": pairs["id"][own & replaced & (entry.inputs != "caption")],
            }
        for cause, ids in causes.items():
            if len(ids):
                difference.recomputed.setdefault(asset, {}).setdefault(cause, []).extend(ids)

    if (np.diff(places[paired]) < 0).any():
        difference.other.append("the rows are in another order")
    if (counts := (old.manifest.rejected, new.manifest.rejected))[0] != counts[1]:
        difference.other.append(f"rejected rows: {counts[0]} -> {counts[1]}")
    if not difference.lines() and old.name != new.name:
        repaired = old.manifest.digest == new.manifest.digest
        difference.other.append(
            "the same rows, repaired" if repaired else "only other columns, settings or sources differ"
        )
    return difference
