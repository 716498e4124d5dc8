"""The definitions as a component, for a project that Dagster's `dg` lays out."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from vg_assets.config import FILE_NAME
from vg_assets.defs import build_definitions


class VgAssetsComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, jobs and sensors of one vg_assets config."""

    config: str = Field(
        FILE_NAME, description="The config file. A relative path counts from this component's folder."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folder = context.path if context.path.is_dir() else context.path.parent
        return build_definitions(folder / Path(self.config).expanduser())
