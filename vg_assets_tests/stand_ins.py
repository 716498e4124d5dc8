"""Each family's stand-in checkpoints, by name."""

from importlib import import_module


def write_pipeline(folder, family, seed=0):
    return import_module(f"vg_assets.recipes.{family}.stand_ins").write_pipeline(folder, seed)
