"""A sample of a split's clips, probed once so that any settings can be tried on it."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from vg_assets.errors import Reason, Rejection
from vg_assets.extract.readers import ReaderPool
from vg_assets.extract.tasks import ClipJob
from vg_assets.media.requests import Probe, Sound
from vg_assets.recipes.dataset import MAIN_SPLIT, DatasetConfig
from vg_assets.sources.locations import is_remote
from vg_assets.stages.probe.already_cut import examine_cuts
from vg_assets.stages.probe.stage import fit_to_recipe
from vg_assets.stages.split import Split
from vg_assets.stages.table import PROBE_FIELDS, RowTable, cut_of

FEWEST_ROWS, MOST_ROWS = 24, 200
LOCAL_BYTES, REMOTE_BYTES = 2e9, 2e8
"""Each sampled file is read whole, so past the fewest rows the sample ends at this size."""
LONGEST_HEARD_SECONDS = 120
_LISTEN = Sound(16_000, 160, normalize=True, slack_samples=160)


@dataclass(frozen=True, eq=False)
class Sample:
    table: RowTable
    """Every row of the split, as read."""
    split: Split

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Some of the good rows, with the fields of their probes."""
        good = self.table.rows[self.table.good]
        rows = good.sample(min(MOST_ROWS, len(good)), random_state=0)
        most = REMOTE_BYTES if is_remote(self.split.dataset.media) else LOCAL_BYTES
        sizes = rows["size"].mask(rows["path"].duplicated(), 0).cumsum()
        rows = rows.head(max(FEWEST_ROWS, int((sizes <= most).sum()))).sort_index().reset_index(drop=True)
        return rows.assign(**examine_cuts(rows, self.table, self.split)[0].drop(columns="cut"))

    @cached_property
    def clips(self) -> list[Probe]:
        """Of the sampled rows whose files can be read."""
        readable = self.rows.loc[self.rows["reason"] == "", PROBE_FIELDS]
        return [Probe(*values) for values in readable.itertuples(index=False)]

    @cached_property
    def is_silent(self) -> pd.Series:
        """For each sampled row, whether it has a sound track with nothing on it, as much stock footage has."""
        rows, silent = self.rows, pd.Series(False, self.rows.index)
        heard = rows[(rows["sample_rate"] > 0) & (rows["audio_seconds"] <= LONGEST_HEARD_SECONDS)]
        pool = ReaderPool(1, self.split.store.downloads, self.split.compute.decode_timeout_seconds)
        with closing(pool):
            for number, row in heard.to_dict("index").items():
                source = self.table.source(row["path"], row["stamp"], row["size"])
                probe = Probe(*(row[name] for name in PROBE_FIELDS))
                try:
                    pool.decode(
                        [ClipJob(b"", source, cut_of(row["start"], row["end"]), 0, probe)], [_LISTEN]
                    )(0)
                except Rejection as rejection:
                    silent[number] = rejection.reason == Reason.SILENT_AUDIO
        return silent

    def rejected(self, dataset: DatasetConfig) -> pd.DataFrame:
        """`id`, `reason` and `detail` of the rows that these settings reject, and the `rows` that each stands for."""
        rows = fit_to_recipe(self.rows, dataset).drop_duplicates("input_row").reset_index(drop=True)
        if self.split.name == MAIN_SPLIT and _needs_signal(dataset):
            silent = self.is_silent & (rows["reason"] == "")
            rows.loc[silent, ["reason", "detail"]] = Reason.SILENT_AUDIO.value, "the sound track is silent"
        sampled = rows[rows["reason"] != ""].assign(rows=self.table.good.sum() / max(1, len(rows)))
        unread = self.table.rejected[self.table.rejected["reason"] != Reason.DUPLICATE_ROW].assign(rows=1.0)
        return pd.concat([each[["id", "file", "reason", "detail", "rows"]] for each in (unread, sampled)])

    @property
    def total(self) -> int:
        """The rows that count toward `max_rejected`."""
        return int((self.table.rows["reason"] != Reason.DUPLICATE_ROW).sum())

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.table.good.sum()


def _needs_signal(dataset: DatasetConfig) -> bool:
    return any(isinstance(request, Sound) and request.normalize for request in dataset.requests(""))
