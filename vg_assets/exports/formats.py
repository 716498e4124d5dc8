"""The formats by name, and which of them suit a recipe."""

from vg_assets.errors import VgAssetsError, nearest
from vg_assets.exports.clips import Clips
from vg_assets.exports.diffsynth import DiffSynth, DiffSynthHighNoise, DiffSynthLowNoise
from vg_assets.exports.format import Format
from vg_assets.exports.ltx import Ltx
from vg_assets.exports.musubi import Musubi
from vg_assets.exports.webdataset import WebDataset
from vg_assets.recipes import RECIPES

FORMATS: dict[str, type[Format]] = {
    "musubi": Musubi,
    "diffsynth": DiffSynth,
    "diffsynth-high-noise": DiffSynthHighNoise,
    "diffsynth-low-noise": DiffSynthLowNoise,
    "ltx": Ltx,
    "webdataset": WebDataset,
    "clips": Clips,
}


def find_format(name: str, recipe: str) -> type[Format]:
    if name not in FORMATS:
        raise VgAssetsError(f"There is no export format {name!r}. {nearest(name, FORMATS)}")
    if not (found := FORMATS[name]).suits(recipe):
        takes = " or ".join(each for each in RECIPES if found.suits(each))
        others = ", ".join(other for other, each in FORMATS.items() if each.suits(recipe))
        raise VgAssetsError(
            f"The format {name} does not suit the recipe {recipe}: it takes {takes}. "
            f"A {recipe} set can be exported as: {others}."
        )
    return found
