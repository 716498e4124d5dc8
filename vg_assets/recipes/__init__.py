"""A recipe is a dataset's settings, the encoders they call for, and the layout of its output.

Each model family is one folder here.
"""

from vg_assets.errors import VgAssetsError, nearest
from vg_assets.plugins import import_class
from vg_assets.recipes.cogvideox.recipe import CogVideoX
from vg_assets.recipes.cogvideox.scepter import Scepter
from vg_assets.recipes.dataset import Content, DatasetConfig
from vg_assets.recipes.ltx.recipe import Ltx2
from vg_assets.recipes.mmaudio.recipe import MMAudio, MMAudioSound
from vg_assets.recipes.opensora.recipe import OpenSoraText
from vg_assets.recipes.wan.recipe import Wan
from vg_assets.recipes.wan_5b.recipe import Wan5b

RECIPES: dict[str, type[DatasetConfig]] = {
    "mmaudio-16k": MMAudio,
    "mmaudio-44k": MMAudio,
    "mmaudio-audio-16k": MMAudioSound,
    "mmaudio-audio-44k": MMAudioSound,
    "scepter": Scepter,
    "cogvideox": CogVideoX,
    "wan": Wan,
    "wan-5b": Wan5b,
    "ltx-2": Ltx2,
    "opensora-text": OpenSoraText,
}


def first_choice(content: Content) -> str:
    return next(name for name, recipe in RECIPES.items() if recipe.first_choice_for == content)


def find_recipe(name: str) -> type[DatasetConfig]:
    """One of RECIPES, or a user's own class, named as `module:Class`."""
    if name in RECIPES:
        return RECIPES[name]
    if ":" not in name:
        problem = f"unknown recipe {name!r}" if name else "no `recipe` is given"
        raise VgAssetsError(f"{problem}. {nearest(name, RECIPES)}")
    return import_class(name, DatasetConfig, "recipe")
