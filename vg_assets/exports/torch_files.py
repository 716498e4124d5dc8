"""Files for `torch.load`. torch is imported only when one is written."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def tensor(array: np.ndarray) -> "Tensor":
    import torch

    return torch.from_numpy(array)


def bfloat16(array: np.ndarray) -> "Tensor":
    return tensor(array).bfloat16()


def save(value: Any, path: Path) -> None:
    import torch

    with path.open("wb") as file:
        torch.save(value, file)
