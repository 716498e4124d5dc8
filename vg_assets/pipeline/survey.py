"""Looks at a user's files, and works out a config that builds them."""

import math
import re
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from vg_assets.captions.discover import find_captions
from vg_assets.captions.read import describe
from vg_assets.config import parse_config
from vg_assets.errors import VgAssetsError
from vg_assets.extract.compute import Compute
from vg_assets.recipes.dataset import MAIN_SPLIT, DatasetConfig
from vg_assets.sources.files import Folder
from vg_assets.sources.locations import base_name, redact
from vg_assets.sources.suffixes import SOUND, split_media_suffix
from vg_assets.stages.probe.stage import ProbeStage
from vg_assets.stages.read import read_rows, split_names
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable
from vg_assets.store.store import Store

SAMPLED_CLIPS = 24
SPLIT_WORDS = ("train", "val", "valid", "validation", "test", "eval", "evaluation", "dev", "development")


def survey(
    name: str, settings: dict[str, Any], captions: list[str], path: Path
) -> tuple[dict[str, Any], list[str]]:
    """The config to write at `path`, and lines that say what was found. A `recipe` of None is chosen here."""
    chosen, settings = settings["recipe"], dict(settings)
    document = {"output": "features", "datasets": {name: settings}}

    def dataset() -> DatasetConfig:
        return parse_config(document, path).datasets[name]

    settings.update(recipe=chosen or "mmaudio-16k", captions=settings["media"])
    media = dataset().media
    if not captions:
        if not (found := find_captions(media)):
            raise VgAssetsError(f"{redact(media)} holds no captions. Name the caption file after the folder.")
        captions = [settings["media"] + found.removeprefix(media)]
    if len(captions) == 1:
        settings["captions"] = captions[0]
    suffixes = {split_media_suffix(file)[1] for file in Folder(media).names()} - {""}
    if not chosen and suffixes and suffixes <= SOUND:
        settings["recipe"] = "mmaudio-audio-16k"

    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        if len(captions) > 1 or split_names(dataset(), store) == [MAIN_SPLIT]:
            del settings["captions"]
            settings["splits"] = _name_splits(captions)
        parsed = dataset()

        def split(split_name: str) -> Split:
            return Split(path, name, dataset(), split_name, store, Compute())

        tables = {each: read_rows(split(each)) for each in split_names(parsed, store)}
        findings = [
            describe(each, parsed, parsed.media_kind)
            for each in dict.fromkeys(map(parsed.captions_of, tables))
        ]
        findings += [f"{each}: {_matches(table.rows)}" for each, table in tables.items()]

        def probed() -> list[RowTable]:
            return [ProbeStage().run(_sample(table), split(each)) for each, table in tables.items()]

        clips = pd.concat([sample.rows for sample in probed()])
        findings += _suit_recipe(
            settings, clips[(clips["frames"] > 0) | (clips["sample_rate"] > 0)], chosen=bool(chosen)
        )
        pairs = zip(tables.values(), probed(), strict=True)
        kept = [(1 - table.rejected_share) * (1 - sample.rejected_share) for table, sample in pairs]

    share = 1 - min(kept)
    if share > parsed.max_rejected:
        settings["max_rejected"] = min(
            1.0, math.ceil((share + (1 - share) * parsed.max_rejected) * 100) / 100
        )
        findings.append(
            f"About {share:.0%} of a split's rows cannot be used, so max_rejected is {settings['max_rejected']}."
        )
    return document, [*findings, f"Recipe: {settings['recipe']}."]


def _sample(table: RowTable) -> RowTable:
    good = table.rows[table.good]
    return table.with_rows(good.sample(min(SAMPLED_CLIPS, len(good)), random_state=0).reset_index(drop=True))


def _name_splits(captions: list[str]) -> dict[str, str]:
    """`vgg-test.tsv` is the split `test`. Where the names do not tell, a lone file is `train`."""
    stems = [base_name(each).rpartition(".")[0] or base_name(each) for each in captions]
    names = [
        next((word for word in re.findall("[a-z]+", stem.lower()) if word in SPLIT_WORDS), "")
        for stem in stems
    ]
    if len(captions) == 1:
        return {names[0] or MAIN_SPLIT: captions[0]}
    if not all(names) or len(set(names)) < len(names):
        names = [re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_") or "split" for stem in stems]
    if len(set(names)) < len(names):
        names = [f"{name}_{number}" for number, name in enumerate(names, 1)]
    return dict(zip(names, captions, strict=True))


def _matches(rows: pd.DataFrame) -> str:
    reasons = rows["reason"][rows["reason"] != ""].value_counts()
    others = "".join(f"; {count:,} {reason}" for reason, count in reasons.items())
    return f"{len(rows) - reasons.sum():,} of {len(rows):,} rows match a file{others}."


def _suit_recipe(settings: dict[str, Any], clips: pd.DataFrame, *, chosen: bool) -> list[str]:
    """MMAudio's default needs 8 s of picture and sound. Other clips get another recipe, or a shorter duration."""
    if clips.empty:
        return ["None of the sampled files can be used by this recipe."]
    with_sound = clips["sample_rate"] > 0
    seconds = clips["video_seconds"].where(clips["frames"] > 0, clips["audio_seconds"])
    findings = [
        f"Of {len(clips)} sampled clips, {with_sound.sum()} have sound; the median is {seconds.median():.1f} s."
    ]
    if not chosen and with_sound.mean() < 0.5:
        settings["recipe"] = "scepter"
        findings.append("Most have no sound, which MMAudio needs. --recipe chooses cogvideox or wan instead.")
    elif settings["recipe"] in ("mmaudio-16k", "mmaudio-44k") and with_sound.any():
        usable = clips.loc[with_sound, ["video_seconds", "audio_seconds"]].min(axis=1) + 0.02
        if usable.median() < 8 and (duration := math.floor(usable.quantile(0.05, "lower"))) >= 1:
            settings["duration"] = duration
            findings.append(
                f"Most are under MMAudio's 8 s, so duration is {duration}. Set the trainer's to match."
            )
    return findings
