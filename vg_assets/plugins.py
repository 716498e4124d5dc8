"""Finds the classes of the user's own that a config names: encoders, recipes and scores."""

from pkgutil import resolve_name
from typing import Any

import vg_assets
from vg_assets.errors import VgAssetsError


def import_class(name: str, base: type, what: str) -> Any:
    """`name` is `module:Class`."""
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise VgAssetsError(f"Cannot import the {what} {name!r}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        is_exported = base.__name__ in vg_assets.__all__
        shown = f"{'vg_assets' if is_exported else base.__module__}.{base.__name__}"
        raise VgAssetsError(f"The {what} {name!r} is not a subclass of {shown}.")
    return found
