"""Writes a new dataset's settings to a config, or adds them to one."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vg_assets.config import DEFAULT_OUTPUT, load_config, read_document
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.survey.config_text import as_yaml, with_dataset
from vg_assets.pipeline.survey.findings import Findings, findings
from vg_assets.pipeline.survey.names import choose_name
from vg_assets.pipeline.survey.proposal import Proposal
from vg_assets.pipeline.survey.rules import RULES
from vg_assets.store.disk import is_writable, replacing
from vg_assets.store.store import Store


@dataclass(frozen=True)
class NewDataset:
    name: str
    settings: dict[str, Any]
    findings: Findings


def survey(config_file: Path, name: str | None, settings: dict[str, Any], captions: list[str]) -> NewDataset:
    """A `recipe` or a `name` of None is chosen here. Nothing is written."""
    output, others = (config_file.parent / DEFAULT_OUTPUT).resolve(), {}
    if config_file.exists():
        config, written = load_config(config_file), read_document(config_file.read_bytes())["datasets"]
        output, others = config.output, {key: (each, written[key]) for key, each in config.datasets.items()}
    with tempfile.TemporaryDirectory() as scratch:
        proposal = Proposal(
            config_file, "", dict(settings), captions, list(others.values()), Store(Path(scratch))
        )
        for key, (other, written) in others.items() if name is None else ():
            is_same = other.media == proposal.media and settings["recipe"] in (None, other.recipe)
            files = [written.get("captions"), *written.get("splits", {}).values()]
            if is_same and all(each in files for each in captions):
                raise VgAssetsError(
                    f"A dataset of these clips exists already in {config_file}: {key}. "
                    "Edit it, or add another with --name."
                )
        proposal.name = choose_name(name, proposal.media, config_file, output)
        for rule in RULES:
            rule(proposal)
        return NewDataset(proposal.name, proposal.settings, findings(proposal))


def write(config_file: Path, new: NewDataset) -> None:
    if not config_file.exists():
        config_file.parent.mkdir(parents=True, exist_ok=True)
        document = {"output": DEFAULT_OUTPUT, "datasets": {new.name: new.settings}}
        config_file.write_text(as_yaml(document), encoding="utf-8")
        return
    if not is_writable(config_file) or not (
        content := with_dataset(config_file.read_bytes(), new.name, new.settings)
    ):
        raise VgAssetsError(
            f"Cannot add to {config_file}. Put the lines above under its `datasets:` yourself."
        )
    with replacing(config_file.resolve()) as temporary:
        temporary.write_bytes(content)
        shutil.copymode(config_file, temporary)
