"""CogVideoX's VAE as scepter's training configs set it up: tiled, and for version 1.5 with the scale inverted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vg_assets.recipes.cogvideox import vae

if TYPE_CHECKING:
    from torch import Tensor

TILE_1_5 = (384, 680)
"""Half of the 768 x 1360 in scepter's configs for 1.5. The VAE's own config still says 480 x 720."""


@dataclass(frozen=True, kw_only=True)
class CogVideoXVae(vae.CogVideoXVae):
    """It has its base's name, which is part of a feature's version, so that rows that are the same are shared."""

    tiling: bool | None = None  # type: ignore[assignment]
    """None tiles the frames that are larger than one tile."""

    def encode(self, model: Any, batch: Tensor) -> dict[str, Tensor]:
        tiled = self._is_larger_than(self._tile()) and self.tiling is not False
        posterior = model.encode_tiles(batch, self._tile()) if tiled else model.encode(batch, tiling=False)
        return {"mean": posterior.mean, "std": posterior.std}

    def settings(self) -> dict[str, Any]:
        tile, own = self._tile(), self._own_tile()
        settings = super().settings()
        if self.tiling is None:
            settings["tiling"] = self._is_larger_than(tile)
        if settings["tiling"] and tile != own and (self._is_larger_than(tile) or self._is_larger_than(own)):
            settings["tile"] = tile
        return settings

    def reader_info(self) -> dict[str, Any]:
        info: dict[str, Any] = super().reader_info() | {"trainer": "scepter"}
        return info | {"scale": [1 / scale for scale in info["scale"]]} if self._is_1_5() else info

    def _own_tile(self) -> tuple[int, int]:
        config = self._config()
        return config.get("sample_height", 480) // 2, config.get("sample_width", 720) // 2

    def _tile(self) -> tuple[int, int]:
        return TILE_1_5 if self._is_1_5() else self._own_tile()

    def _is_larger_than(self, tile: tuple[int, int]) -> bool:
        return self.frames.resize.height > tile[0] or self.frames.resize.width > tile[1]
