"""Passes a split's row table through the stages. A stored table serves for as long as its inputs are the same."""

import inspect
from functools import cache, cached_property
from pathlib import Path

from vg_assets.extract.ray_actor import package_version
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages import read
from vg_assets.stages.footage.captioner import CaptionStage
from vg_assets.stages.footage.cuts import CutStage
from vg_assets.stages.footage.scores import ScoreStage
from vg_assets.stages.probe.stage import ProbeStage
from vg_assets.stages.select.stage import SelectStage, excluded_ids
from vg_assets.stages.split import Split
from vg_assets.stages.stage import Stage, TableNote, open_table, save_table, table_file
from vg_assets.stages.table import CAPTION_COLUMNS, RowTable, release_memory
from vg_assets.store.disk import file_sha256, unique_name
from vg_assets.store.keys import digest

STAGES: tuple[Stage, ...] = (ProbeStage(), CutStage(), ScoreStage(), CaptionStage(), SelectStage())
"""In order, between `read` and `encode`."""


def stages_of(dataset: DatasetConfig) -> list[Stage]:
    return [stage for stage in STAGES if stage.applies(dataset)]


@cache
def _code(recipe: type[DatasetConfig]) -> list[str]:
    """A user's recipe may lie outside the package."""
    return [package_version(), file_sha256(Path(inspect.getfile(recipe)))]


class Tables:
    """The tables of one run. Only `read` looks at the caption files, once."""

    def __init__(self, split: Split, run_id: str = "") -> None:
        self._split, self._run = split, run_id or unique_name()
        self._stages = stages_of(split.dataset)
        self._last: tuple[Stage, RowTable] | None = None

    @cached_property
    def source(self) -> RowTable:
        table = read.read_rows(self._split)
        release_memory()
        return table

    @property
    def sources_digest(self) -> str:
        """Changes when the split's captions do, a file that they name, or the `exclude` file."""
        return digest(self.source.digest, sorted(excluded_ids(self._split)))

    @property
    def selected(self) -> RowTable:
        """What is encoded and published."""
        return self._output(len(self._stages) - 1)

    def of(self, asset: str) -> RowTable:
        if asset != read.ASSET:
            return self._output([stage.asset for stage in self._stages].index(asset))
        file, content = table_file(self._split, asset), self.source.digest
        if not open_table(file, content, ""):
            save_table(file, self.source, TableNote(content, content, ""))
        return self.source

    def _key(self, number: int) -> str:
        stage, dataset = self._stages[number], self._split.dataset
        inputs = stage.settings(dataset), stage.other_inputs(self._split), self._digest(number - 1)
        return digest(_code(type(dataset)), stage.asset, *inputs)

    def _digest(self, number: int) -> str:
        """Of a stage's output, which is not loaded for this."""
        if number < 0:
            return self.source.digest
        stored = open_table(table_file(self._split, self._stages[number].asset), self._key(number), self._run)
        return stored[1].digest if stored else self._output(number).digest

    def _output(self, number: int) -> RowTable:
        if number < 0:
            return self.source
        stage = self._stages[number]
        if self._last and self._last[0] is stage:
            return self._last[1]
        file, key = table_file(self._split, stage.asset), self._key(number)
        if stored := open_table(file, key, self._run):
            self._last, columns = None, dict(CAPTION_COLUMNS)
            for each in self._stages[: number + 1]:
                columns |= each.columns(self._split.dataset)
            table = RowTable(
                stored[0].read(use_threads=False).to_pandas(split_blocks=True, self_destruct=True),
                columns,
                self.source.addresses,
            )
            vars(table)["digest"] = stored[1].digest
        else:
            table = stage.run(self._output(number - 1), self._split)
            save_table(file, table, TableNote(key, table.digest, self._run if table.provisional else ""))
        self._last = stage, table
        release_memory()
        return table
