"""What the formats of Wan's trainers share."""

from vg_assets.errors import VgAssetsError
from vg_assets.exports.rows import ExportRows

IMAGE_STATES = "image_features_original"
"""CLIP's states of the first frame, shrunk as in Wan's own code, which the trainers follow."""
TEXT_LENGTH = 512
"""The trainers pad every caption to this many tokens."""


def require_wan_sizes(rows: ExportRows) -> None:
    """Earlier releases allowed sides that only the VAE takes."""
    for shape in rows.shapes:
        if shape.height % 16 or shape.width % 16:
            raise VgAssetsError(
                f"{rows} has clips of {shape.height} x {shape.width}, and Wan's transformer takes sides in "
                "multiples of 16. Change the size, and build again."
            )
    if (length := rows.settings["text_length"]) > TEXT_LENGTH:
        raise VgAssetsError(
            f"{rows} has text_length: {length}, and Wan's trainers take at most {TEXT_LENGTH}. "
            "Lower it, and build again."
        )
