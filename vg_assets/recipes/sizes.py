"""The sizes for a model that takes many aspect ratios, and what a crop to one of them costs."""

import math

OTHER_ASPECTS = (1 / 3, 9 / 16, 3 / 4, 1.0, 3.0)
"""Width over height. Landscape clips from 5:4 to 2.4:1 go to a recipe's usual size."""
ENOUGH_KEPT = 0.7
"""A clip stays at the usual size if the crop keeps this much of its picture."""


def kept_share(height: int, width: int, clip_height: int, clip_width: int) -> float:
    """How much of a clip's picture is left when it is cropped to the aspect ratio of this size."""
    ours, theirs = width * clip_height, height * clip_width
    return min(ours, theirs) / max(ours, theirs)


def other_sizes(height: int, width: int, multiple: int) -> list[tuple[int, int]]:
    """This size turned upright, and one for each other aspect ratio with no more than its area."""
    sizes = [(width, height)]
    for aspect in OTHER_ASPECTS:
        sides = math.sqrt(height * width / aspect), math.sqrt(height * width * aspect)
        tall, wide = (max(1, int(side / multiple + 1e-9)) * multiple for side in sides)
        if all(kept_share(tall, wide, *size) < 0.92 for size in [(height, width), *sizes]):
            sizes.append((tall, wide))
    return sizes
