"""The choices that `init` makes, in order. Each rule changes the proposal's settings, and notes why."""

import re
from collections.abc import Callable
from typing import get_args

import pandas as pd

from vg_assets.captions.discover import find_captions
from vg_assets.captions.lookup import SUFFIXES
from vg_assets.errors import VgAssetsError, listed
from vg_assets.pipeline.survey.footage import add_captioner, cut_long_files, is_long
from vg_assets.pipeline.survey.proposal import Proposal
from vg_assets.recipes import find_recipe, first_choice
from vg_assets.recipes.dataset import MAIN_SPLIT, Content
from vg_assets.sources.locations import base_name, redact
from vg_assets.sources.suffixes import IMAGE, SOUND, VIDEO, split_media_suffix
from vg_assets.stages.read import split_names

SPLIT_WORDS = ("train", "val", "valid", "validation", "test", "eval", "evaluation", "dev", "development")
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")


def locate_captions(proposal: Proposal) -> None:
    """Those that the user named, or that lie with the clips. With none, every clip gets one caption."""
    settings, files, media = proposal.settings, proposal.caption_files, proposal.media
    if not files and (found := find_captions(media)):
        files = [settings["media"] + found.removeprefix(media)]
    if len(files) > 1:
        settings["splits"] = _name_splits(files)
    elif files:
        settings["captions"] = files[0]
    elif not _suffixes(proposal):
        raise VgAssetsError(f"{redact(media)} has no captions, and no video, image or sound files.")
    elif "default_caption" not in settings:
        if tables := [name for name in proposal.files if name.lower().endswith(TABLE_SUFFIXES)]:
            raise VgAssetsError(
                f"{redact(media)} contains {listed(tables, 3)}. If the captions are there, name that file after "
                "the folder. If not, give every clip one caption with --default-caption TEXT."
            )
        proposal.lacks_captions = True
        settings["default_caption"] = " ".join(re.findall(r"[^\W_]+", base_name(media))) or "a clip"
        proposal.notes.append(
            f"No caption file was found, so a clip that gets no other caption gets the folder's name, "
            f"{settings['default_caption']!r}. Change `default_caption`, or put NAME.txt beside each clip."
        )


def choose_recipe(proposal: Proposal) -> None:
    """The one that goes with a dataset of the config, or else the first choice for such files."""
    settings, suffixes = proposal.settings, _suffixes(proposal)
    if settings["recipe"]:
        kind = find_recipe(settings["recipe"]).media_kind
        if suffixes and all(map(suffixes.isdisjoint, SUFFIXES[kind])):
            what = "sound files" if suffixes <= SOUND else "still images"
            raise VgAssetsError(
                f"{redact(proposal.media)} has {what}, which {settings['recipe']} cannot use. "
                f"Try --recipe {first_choice('sound' if suffixes <= SOUND else 'picture')}."
            )
        return
    content = _content(proposal)
    if (
        content == "picture_and_sound"
        and proposal.lacks_captions
        and is_long(proposal, proposal.clips(recipe=first_choice("picture")))
    ):
        settings["recipe"] = first_choice("picture")  # the captioner cannot describe a sound
        proposal.notes.append(f"To train on the sound too, give --recipe {first_choice(content)}.")
        return
    companions = (other.companion(content) for other, _ in proposal.others)
    settings["recipe"] = next(filter(None, companions), first_choice(content))
    if content == "picture" and any(clip.sample_rate for clip in proposal.clips()):
        proposal.notes.append(
            f"Too many clips are silent for {first_choice('picture_and_sound')}. To use it anyway, give --recipe."
        )


def match_other_datasets(proposal: Proposal) -> None:
    """Sets that are trained on together need the same models and lengths."""
    recipe = find_recipe(proposal.settings["recipe"])
    for other, written in proposal.others:
        if proposal.settings["recipe"] in map(other.companion, get_args(Content)):
            proposal.kept = {name for name in other.shared_settings if name in recipe.model_fields}
            same = {name: value for name, value in written.items() if name in proposal.kept}
            models = written.get("models", {})
            if models := {name: source for name, source in models.items() if name in recipe.default_models}:
                same["models"] = models
            proposal.settings |= same
            if same:
                proposal.notes.append(f"It takes {listed(same)} from the config's {other.recipe} dataset.")
            return


def name_lone_split(proposal: Proposal) -> None:
    """A caption file without a split column is one split."""
    settings = proposal.settings
    if "captions" in settings and split_names(proposal.dataset(), proposal.scratch) == [MAIN_SPLIT]:
        settings["splits"] = _name_splits([settings.pop("captions")])


def fit_to_clips(proposal: Proposal) -> None:
    wanted = proposal.dataset().settings_to_fit(proposal.clips())
    for name in sorted(wanted.keys() & proposal.kept):
        proposal.notes.append(
            f"`{name}: {wanted[name]}` would fit these clips, but sets that are trained on together need "
            "the same. Change it in both datasets, or in neither."
        )
    if changes := {name: value for name, value in wanted.items() if name not in proposal.kept}:
        proposal.settings |= changes
        chosen = ", ".join(f"`{name}`" for name in changes)
        proposal.notes.append(
            f"Set {chosen}, since the recipe's defaults do not fit these clips. The trainer must match."
        )


RULES: tuple[Callable[[Proposal], None], ...] = (
    locate_captions,
    choose_recipe,
    match_other_datasets,
    name_lone_split,
    fit_to_clips,
    cut_long_files,
    add_captioner,
)


def _suffixes(proposal: Proposal) -> set[str]:
    return {split_media_suffix(name)[1] for name in proposal.files} - {""}


def _content(proposal: Proposal) -> Content:
    """What the files that the captions name contain. The folder may have others too."""
    suffixes = _suffixes(proposal)
    if suffixes and suffixes <= SOUND:
        return "sound"
    if suffixes & SOUND or not suffixes:
        sounds, pictures = _matched(proposal, "sound"), _matched(proposal, "picture")
        # An image with the name of a sound file is its cover, and a sound file with a video's is its track.
        if pictures.isin(VIDEO).sum() < sounds.isin(SOUND).sum() >= pictures.isin(IMAGE).sum():
            return "sound"
    samples = proposal.samples(recipe=first_choice("picture"))
    readable = sum(len(sample.clips) for sample in samples)
    enough = max(1, readable * (1 - proposal.dataset(recipe=first_choice("picture")).max_rejected))
    heard = sum(bool(clip.sample_rate) for sample in samples for clip in sample.clips)
    if heard >= enough and heard - sum(sample.is_silent.sum() for sample in samples) >= enough:
        return "picture_and_sound"
    return "picture"


def _matched(proposal: Proposal, content: Content) -> pd.Series:
    """The suffix of each file that a recipe for this content finds."""
    try:
        samples = proposal.samples(recipe=first_choice(content))
    except VgAssetsError:  # none matches; a fault of the captions is met again, and shown then
        samples = []
    paths = [path for sample in samples for path in sample.table.rows["path"].tolist()]
    return pd.Series([split_media_suffix(path)[1] for path in paths], dtype=str)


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
