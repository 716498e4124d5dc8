"""Writes a whole small project: clips, captions, stand-in checkpoints and a config."""

from pathlib import Path

import yaml

from vg_assets.config import FILE_NAME
from vg_assets.demo.clips import write_clip, write_sound
from vg_assets.errors import VgAssetsError, nearest
from vg_assets.recipes import RECIPES

HEADING = "# The vg_assets demo. Its checkpoints are stand-ins with random weights: the output is not for training.\n"
CAPTIONS = {
    "train": [
        "a ball bounces over drifting stripes",
        "a tune of fading notes over a low drone",
        "stripes slide past while a melody plays",
        "a ball bounces over drifting stripes",
    ],
    "val": ["short bright notes and a rolling ball", "a slow ball crosses soft bands of colour"],
}


def write_demo(folder: Path, recipe: str) -> Path:
    """Returns the config's path. A demo that is there already is left as it is, edits and all."""
    if recipe not in RECIPES:
        raise VgAssetsError(f"There is no recipe {recipe!r}. {nearest(recipe, RECIPES)}")
    config = folder / FILE_NAME
    if config.exists() and (text := config.read_text(encoding="utf-8")).startswith(HEADING):
        if f"recipe: {recipe}\n" not in text:
            raise VgAssetsError(f"{folder} contains the demo of another recipe. Name a new folder.")
        return config
    ours = [FILE_NAME, "media", "models", *(f"{split}.tsv" for split in CAPTIONS)]
    if taken := [name for name in ours if (folder / name).exists()]:
        raise VgAssetsError(f"The demo would write over {folder / taken[0]}. Name a new folder.")

    (folder / "media").mkdir(parents=True)
    suffix = ".flac" if RECIPES[recipe].media_kind == "sound" else ".mp4"
    seed = 0
    for split, captions in CAPTIONS.items():
        lines = ["id\tlabel"]
        for caption in captions:
            seed += 1
            write = write_sound if suffix == ".flac" else write_clip
            write(folder / "media" / f"clip_{seed}{suffix}", seed, seconds=8.5)
            lines.append(f"clip_{seed}\t{caption}")
        if split == "train":
            (folder / "media" / f"broken{suffix}").write_text(
                "A download that failed, to show a rejected row.\n"
            )
            lines.insert(3, "broken\tthis clip cannot be read")
        (folder / f"{split}.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")

    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    settings = RECIPES[recipe].demo_settings(recipe, folder / "models")
    settings["models"] = {name: f"./{path.relative_to(folder)}" for name, path in settings["models"].items()}
    splits = {split: f"{split}.tsv" for split in CAPTIONS}
    dataset = {"recipe": recipe, "media": "media", "splits": splits, "max_rejected": 0.25, **settings}
    document = {"output": "features", "datasets": {"vgg": dataset}}
    config.write_text(HEADING + yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
    return config
