"""Says what `init` found, which rows a build would reject, and what to do about them."""

import re
from dataclasses import dataclass, field, replace
from statistics import median
from typing import get_args

import pandas as pd

from vg_assets.captions.lookup import SUFFIXES
from vg_assets.captions.read import describe
from vg_assets.errors import Reason, VgAssetsError, listed
from vg_assets.pipeline.survey.proposal import READ_WITH, Proposal
from vg_assets.pipeline.survey.sample import Sample
from vg_assets.recipes import first_choice
from vg_assets.recipes.dataset import Content
from vg_assets.sources.suffixes import IMAGE, MEDIA, split_media_suffix

OTHER_KIND = "of another kind"
"""In place of `missing_file`, where the file is there and the recipe does not look for its kind."""
_NAMED = "name them in {exclude}, one id a line (`vg-assets status --json` lists them)"
REMEDIES: dict[str, str] = {
    Reason.MISSING_FILE: 'Add the files, delete their captions, or leave them out with `filter: "clip.size > 0"`.',
    OTHER_KIND: 'Give them a dataset of their own, and leave them out with `filter: "clip.size > 0"`.',
    Reason.NO_CAPTION: (
        "Write their captions, set `default_caption` or `captioner`, or leave them out with `filter: \"label != ''\"`."
    ),
    Reason.NO_AUDIO: 'Leave them out with `filter: "clip.sample_rate > 0"`.',
    Reason.NO_VIDEO: 'Leave them out with `filter: "clip.frames > 0"`.',
    Reason.TOO_SHORT: 'Leave them out with `filter: "clip.duration >= {seconds}"`.',
    Reason.WRONG_SHAPE: f"To leave them out, {_NAMED}.",
    Reason.SILENT_AUDIO: "Remove them, or name them in {exclude}, one id a line.",
}
_OTHERWISE = f"Correct them, or {_NAMED}."


@dataclass
class Findings:
    lines: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Why a build would stop, and what to do."""
    is_usable: bool = False
    """Whether any row can be built."""


def findings(proposal: Proposal) -> Findings:
    dataset, samples = proposal.dataset(), proposal.samples()
    found = Findings()
    if dataset.splits or dataset.captions:
        files = dict.fromkeys(dataset.captions_of(sample.split.name) for sample in samples)
        found.lines += [describe(each, dataset, dataset.media_kind) for each in files]
    unit = "rows" if dataset.clips == "start" else "files"
    for sample in samples:
        rejected = _with_other_kinds(sample.rejected(dataset), proposal)
        count, about = round(rejected["rows"].sum()), "" if sample.is_whole else "about "
        found.is_usable |= count < sample.total
        found.lines.append(
            f"{sample.split.name}: {about}{sample.total - count:,} of {sample.total:,} {unit} can be used."
        )
        is_too_many = count / max(1, sample.total) > dataset.max_rejected
        if is_too_many:
            found.faults.append(
                f"In {sample.split.name}, {about}{count / sample.total:.0%} of the rows cannot be used, "
                f"and a build stops above {dataset.max_rejected:.0%}."
            )
        for reason, rows in sorted(rejected.groupby("reason"), key=lambda pair: -pair[1]["rows"].sum()):
            first, counted = rows.iloc[0], f"{round(rows['rows'].sum()):,} {reason}"
            found.lines.append(f"  {counted} (such as {first['id']}: {first['detail']})")
            if is_too_many:
                found.faults.append(f"  {counted}: {_remedy(str(reason), rows, sample)}")
    if not found.is_usable:  # leaving rows out would not help
        found.faults = _other_recipes(proposal)
    elif found.faults:
        if sum("`filter:" in fault for fault in found.faults) > 1:
            found.faults.append("A dataset has one `filter`: join its conditions with `and`.")
        found.faults += _other_recipes(proposal)
    found.lines += _clip_facts(proposal) + _unused_files(proposal) + proposal.notes
    return found


def _clip_facts(proposal: Proposal) -> list[str]:
    if not (clips := proposal.clips()):
        return []
    stills, heard = sum(clip.is_still for clip in clips), sum(bool(clip.sample_rate) for clip in clips)
    line = f"Of {len(clips)} sampled clips, {heard} have sound and {stills} are still images."
    if seconds := [clip.video_seconds or clip.audio_seconds for clip in clips if not clip.is_still]:
        line += (
            f" They last {min(seconds):.1f} to {max(seconds):.1f} s; the median is {median(seconds):.1f} s."
        )
    return [line]


def _unused_files(proposal: Proposal) -> list[str]:
    """Not those that go with a row's file, as a thumbnail or a sound track does."""
    if not (others := _other_kinds(proposal)):
        return []
    named = {_stem(path) for sample in proposal.samples() for path in sample.table.rows["path"].tolist()}
    if not (unused := [name for stem, name in others.items() if stem not in named]):
        return []
    return [f"{proposal.settings['recipe']} uses no files of these kinds: {listed(sorted(unused), 3)}."]


def _other_kinds(proposal: Proposal) -> dict[str, str]:
    """By their stems, the media files that the recipe does not look for."""
    unsought = MEDIA.difference(*SUFFIXES[proposal.dataset().media_kind])
    return {_stem(name): name for name in proposal.files if split_media_suffix(name)[1] in unsought}


def _remedy(reason: str, rows: pd.DataFrame, sample: Sample) -> str:
    needed = rows["detail"].str.extract(r"needs? ([0-9.]+) s")[0].astype(float).max()
    remedy = (
        _OTHERWISE if reason == Reason.TOO_SHORT and pd.isna(needed) else REMEDIES.get(reason, _OTHERWISE)
    )
    return remedy.format(exclude=sample.split.exclude_file.name, seconds=f"{needed:g}")


def _with_other_kinds(rejected: pd.DataFrame, proposal: Proposal) -> pd.DataFrame:
    rejected = rejected.reset_index(drop=True)
    if (missing := rejected[rejected["reason"] == Reason.MISSING_FILE]).empty:
        return rejected
    files = _other_kinds(proposal)
    there = missing["file"].where(missing["file"] != "", missing["id"]).map(_stem).map(files).dropna()
    rejected.loc[there.index, "reason"] = OTHER_KIND
    rejected.loc[there.index, "detail"] = [
        f"{name} is {'a still image' if split_media_suffix(name)[1] in IMAGE else 'a sound file'}, "
        f"which {proposal.settings['recipe']} cannot use"
        for name in there
    ]
    return rejected


def _stem(name: str) -> str:
    return split_media_suffix(re.split(r"[/\\]", name)[-1])[0]


def _other_recipes(proposal: Proposal) -> list[str]:
    """The first choices that would build these rows, with the settings that fit."""
    lines, given = [], {name: value for name, value in proposal.settings.items() if name in READ_WITH}
    for recipe in map(first_choice, get_args(Content)):
        other = replace(proposal, settings=given | {"recipe": recipe})
        if recipe == proposal.settings["recipe"] or other.dataset().media_kind == "sound":
            continue
        try:
            dataset = other.dataset(**other.dataset().settings_to_fit(other.clips()))
        except VgAssetsError:  # it finds none of the files
            continue
        if all(
            each.rejected(dataset)["rows"].sum() <= each.total * dataset.max_rejected
            for each in other.samples()
        ):
            lines.append(f"With --recipe {recipe}, enough of the rows can be used.")
    return lines
