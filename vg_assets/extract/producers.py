"""Which path, on which card, computed each stored row."""

from collections import Counter

import numpy as np
import pandas as pd

from vg_assets.extract.choice import PathMemory
from vg_assets.extract.tasks import Producer
from vg_assets.store.blocks import RECORD, identities, is_used
from vg_assets.store.features import FeatureStore
from vg_assets.store.ledger import Ledger
from vg_assets.store.packing import stored_records


def _ledger(stored: FeatureStore) -> Ledger:
    return Ledger(stored.folder / "producers", ("origin",))


def record_producer(stored: FeatureStore, records: np.ndarray, producer: Producer) -> None:
    """For a shard, before it is committed. Its rows keep their `origin` wherever they are copied."""
    _ledger(stored).append(pd.DataFrame([{"origin": records["origin"][0].decode(), **producer._asdict()}]))


def read_producers(stored: FeatureStore) -> dict[bytes, Producer]:
    """By origin. Rows that an earlier release computed have no entry."""
    table = _ledger(stored).read()
    rows = () if table is None else table[["origin", *Producer._fields]].to_numpy()
    return {origin.encode(): Producer(*producer) for origin, *producer in rows}


def count_paths(stored: FeatureStore, records: np.ndarray) -> dict[str, int]:
    """How many of these rows each path computed, such as `{"fused on NVIDIA L4": 900}`."""
    producers = read_producers(stored)
    counts: Counter[str] = Counter()
    for origin, count in zip(
        *np.unique(records["origin"][is_used(records)], return_counts=True), strict=True
    ):
        producer = producers.get(origin)
        counts[f"{producer.path} on {producer.card}" if producer else "not recorded"] += int(count)
    return dict(counts.most_common())


def step_down(stored: FeatureStore, blamed: Producer, why: str) -> None:
    """Bar a path from its card, and invalidate the rows that it computed, or may have. Other rows stay."""
    PathMemory(stored.store, blamed.setup).bar(blamed.path, why)
    others = [origin for origin, producer in read_producers(stored).items() if producer != blamed]
    versions = stored.store.versions()
    packed = [
        stored_records(version, entry)
        for version in versions
        for entry in version.manifest.features
        if entry.fingerprint == stored.fingerprint and version.state == "packed" and not version.damage()
    ]
    blocks = [*stored.published(versions), *stored.shards()]
    records = np.unique(np.concatenate([np.zeros(0, RECORD), *(block.records() for block in blocks)]))
    records = records[is_used(records) & ~np.isin(records["origin"], np.array(others, RECORD["origin"]))]
    is_needed = np.isin(identities(records), identities(np.concatenate([np.zeros(0, RECORD), *packed])))
    stored.retire(records[is_needed])
    stored.revoke(records[~is_needed])
